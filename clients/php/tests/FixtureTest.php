<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Limit;
use Ratewell\OnFailure;

/** What an earlier release stored in Redis opens with its usage. */
final class FixtureTest extends TestCase
{
    private const ROOT = __DIR__ . '/../../..';

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testEveryLimitReservationAndOverrideOfFormat1Opens(string $kind): void
    {
        $fixture = json_decode(file_get_contents(self::ROOT . '/spec/fixtures/format-1.json'), true);
        $redis = self::redisWith($fixture);
        file_put_contents($rules = ($folder = Process::folder()) . '/rules.yaml', $fixture['rules']);
        $connection = Backend::connect($kind, [$redis->port]);
        $client = Client::redis($connection, OnFailure::Throw, spool: $folder, rules: $rules);
        $compared = 0;
        foreach ($fixture['calls'] as ['route' => $route, 'body' => $body, 'answer' => $answer]) {
            if (isset($body['preflight']) || $route === 'renew') {
                continue;
            }
            $decision = self::call($client, $route, $body);
            $compared++;
            // That release showed a blocked key's limit as 0.
            if (($answer['reason'] ?? null) === 'blocked') {
                $this->assertSame('blocked', $decision->reason, json_encode($body));
                continue;
            }
            $this->assertSame(
                [$answer['allowed'], $answer['used'], $answer['remaining'], $answer['settled'] ?? false],
                [$decision->allowed, $decision->used, $decision->remaining, $decision->settled],
                json_encode($body),
            );
        }
        $this->assertGreaterThan(50, $compared);
    }

    /** A Redis that holds the fixture's keys, and whose clock stands at its time. */
    private static function redisWith(array $fixture): Process
    {
        $library = Process::folder() . '/frozen_clock.so';
        $source = self::ROOT . '/crates/testkit/src/frozen_clock.c';
        exec('cc -shared -fPIC -o ' . escapeshellarg($library) . ' ' . escapeshellarg($source));
        $redis = Process::redis(env: ['LD_PRELOAD' => $library, 'FROZEN_AT' => (string) $fixture['read_at']]);
        $loader = Backend::connect('phpredis', [$redis->port]);
        foreach ($fixture['keys'] as $key) {
            $loader->rawCommand($key['command'], $key['name'], ...array_map(hex2bin(...), $key['hex']));
        }
        return $redis;
    }

    private static function call(Client $client, string $route, array $body): Decision
    {
        if ($route === 'settle') {
            return $client->reservation($body['reservation'])->settle($body['cost']);
        }
        if (isset($body['rule'])) {
            $rule = $client->rule($body['rule'], $body['plan'] ?? null, anchor: $body['anchor'] ?? null);
            return $rule->{$route === 'check' ? 'allow' : 'peek'}($body['key'], $body['cost'] ?? null);
        }
        $fields = is_string($body['limit']) ? ['rate' => $body['limit']] : $body['limit'];
        $fields['rate'] ??= "$fields[concurrent] concurrent";
        $fields['alignToClock'] = isset($fields['align']);
        unset($fields['concurrent'], $fields['align']);
        $limiter = $client->limiter(new Limit(...$fields));
        return match (true) {
            isset($body['wait']) => $limiter->wait($body['key'], 0),
            $route === 'peek' => $limiter->peek($body['key'], $body['cost'] ?? 1),
            default => $limiter->allow($body['key'], $body['cost'] ?? 1),
        };
    }
}
