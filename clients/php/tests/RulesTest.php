<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Limiter;

/** Client::redis() with rules, beside the server and the command line. */
final class RulesTest extends TestCase
{
    use Misuse;
    use SameDecision;

    private array $spec;
    private string $file;

    protected function setUp(): void
    {
        $this->spec = json_decode(file_get_contents(__DIR__ . '/../../../spec/rules.json'), true);
        file_put_contents($this->file = Process::folder() . '/rules.json', json_encode($this->spec['file']));
    }

    private function fresh(string $kind, mixed ...$options): Client
    {
        return Backend::fresh($kind, ...$options + ['rules' => $this->file, 'spool' => Process::folder()]);
    }

    private function command(string $url, string ...$words): void
    {
        $command = [Process::binary(), ...$words, '--store', $url, '--rules', $this->file];
        $this->assertMatchesRegularExpression('/^(Set|Removed|Reset)/', Process::script($command)->finalOutput());
    }

    private static function post(Process $server, string $path, array $body): void
    {
        $header = ['Authorization: Bearer ' . Backend::TOKEN, 'Content-Type: application/json'];
        $request = ['method' => 'POST', 'header' => $header, 'content' => json_encode($body)];
        file_get_contents($server->url . $path, context: stream_context_create(['http' => $request]));
    }

    private function setOverrides(Process $server): void
    {
        array_map(fn ($it) => self::post($server, '/v1/overrides', $it), $this->spec['overrides']);
    }

    private static function rule(Client $client, array $check): Limiter
    {
        $options = array_intersect_key($check, array_flip(['plan', 'timezone', 'anchor']));
        return $client->rule($check['rule'], ...$options);
    }

    private static function limits(Decision $decision): array
    {
        return array_column($decision->results ?: [$decision], 'limit');
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testEachVectorHasItsLimitsAndTheServersCounters(string $kind): void
    {
        $direct = $this->fresh($kind);
        $this->setOverrides(Backend::server($kind, '--rules', $this->file));
        foreach ($this->spec['checks'] as $check) {
            [$ours, $theirs] = [self::rule($direct, $check), self::rule(Backend::throughServer($kind), $check)];
            [$key, $case] = [$check['key'], json_encode($check)];
            $decisions = [$ours->reserve($key, 1), $theirs->reserve($key, 1)];
            foreach ($decisions as $decision) {
                $got = [self::limits($decision), $decision->reason];
                $this->assertSame([$check['limits'], $check['reason'] ?? null], $got, $case);
            }
            $this->assertSameDecision($theirs->peek($key), $ours->peek($key), $case);
            $used = isset($check['reason']) || isset($check['free']) ? 0 : min(2, $check['limits'][0]);
            $this->assertSame($used, ($ours->peek($key)->results[0] ?? $ours->peek($key))->used, $case);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testSeededRequestsGetTheServersDecisionsAndHeaders(string $kind): void
    {
        $direct = $this->fresh($kind, keyPrefix: 'apart');
        $this->setOverrides(Process::ratewell([
            '--store', Backend::url($kind), '--rules', $this->file, '--key-prefix', 'apart',
        ]));
        $this->setOverrides(Backend::server($kind, '--rules', $this->file));
        [$clients, $held] = [[$direct, Backend::throughServer($kind)], []];
        mt_srand(31);
        for ($round = 0; $round < 400; $round++) {
            $ask = fn () => $this->spec['checks'][mt_rand(0, count($this->spec['checks']) - 1)]
                + ['cost' => [null, null, 0, 3, 7][mt_rand(0, 4)]];
            $asks = array_map($ask, range(1, [1, 1, 1, 2, 3][mt_rand(0, 4)]));
            $call = ['allow', 'allow', 'reserve', 'reserve', 'peek', 'record', 'reset'][mt_rand(0, 6)];
            $call = $call === 'reserve' || !in_array('all', array_column($asks, 'rule'), true) ? $call : 'reserve';
            [$ours, $theirs] = $held[] = array_map(fn ($client) => self::ask($client, $call, $asks), $clients);
            $this->assertSameDecision($theirs, $ours, "$round: $call " . json_encode($asks));
        }
    }

    private static function ask(Client $client, string $call, array $asks): Decision
    {
        $checks = array_map(fn ($it) => self::rule($client, $it)->on($it['key'], $it['cost']), $asks);
        return match (true) {
            count($asks) > 1 => $call === 'reserve' ? $client->reserveAll($checks) : $client->allowAll(...$checks),
            $call === 'reset' => self::rule($client, $asks[0])->reset($asks[0]['key']),
            default => self::rule($client, $asks[0])->$call($asks[0]['key'], $asks[0]['cost']),
        };
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testOverridesEndAndCanBeRemoved(string $kind): void
    {
        [$api, $url] = [$this->fresh($kind)->rule('api'), Backend::url($kind)];
        $until = fn (array $state) => Process::until(json_encode($state), fn () => $state === [
            $api->peek('acme')->reason, self::limits($api->peek('acme')),
        ]);
        $api->allow('acme');
        $this->command($url, 'override', 'api', 'acme', '--plan', 'pro');
        $this->command($url, 'block', 'api', 'acme');
        $until(['blocked', [50, 900]]);
        $this->command($url, 'unblock', 'api', 'acme');
        $this->command($url, 'override', 'api', 'acme', '--limit', '77/200d', '--for', '4s');
        $until([null, [77, 900]]);
        $until([null, [50, 900]]);
        $this->command($url, 'override', 'api', 'acme', '--remove');
        $until([null, [9, 90]]);
        $this->assertSame(1, $api->peek('acme')->used);
    }

    public function testABlockHoldsWhileRedisIsDown(): void
    {
        [$redis, $spool] = [Process::redis(), Process::folder()];
        $open = fn () => Backend::plain('phpredis', $redis->port);
        $request = fn () => Client::redis($open, spool: $spool, logger: new Logger(), rules: $this->file);
        $this->command("redis://127.0.0.1:$redis->port", 'block', 'api', 'abuser');
        $request()->rule('api')->allow('acme');
        $redis->stop();
        $this->assertSame('blocked', $request()->rule('api')->allow('abuser')->reason);
        $this->assertTrue($request()->rule('api')->allow('acme')->allowed);
        $this->assertFalse($request()->rule('login')->allow(['198.51.100.7', 'bob'])->allowed);
    }

    public function testACheckIsOneCallOfTheSameWorkWith100000Overrides(): void
    {
        [$redis, $spool] = [Process::redis(), Process::folder()];
        $connection = Backend::plain('phpredis', $redis->port);
        $request = fn () => Client::redis($connection, spool: $spool, timeout: 30, rules: $this->file)->rule('address');
        // The upkeep comes every two seconds, so of several requests the one that did least had none.
        $commands = fn () => min(array_map(function (int $nth) use ($connection, $request): array {
            $request()->allow("host $nth");
            $connection->rawCommand('CONFIG', 'RESETSTAT');
            $request()->allow("host $nth");
            $calls = array_map(fn ($it) => (int) substr($it, strlen('calls=')), $connection->info('commandstats'));
            ksort($calls);
            return ['all' => array_sum($calls)] + $calls;
        }, range(1, 3)));
        $server = Process::ratewell(['--store', "redis://127.0.0.1:$redis->port", '--rules', $this->file]);
        $block = fn (int $nth) => ['rule' => 'address', 'key' => long2ip($nth << 8), 'blocked' => true];
        self::post($server, '/v1/overrides', $block(0));
        $server->freeze();
        $withOne = $commands();
        $server->thaw();
        foreach (array_chunk(range(1, 99_999), 1_000) as $some) {
            self::post($server, '/v1/overrides', ['overrides' => array_map($block, $some)]);
        }
        $server->stop();

        $this->assertSame('blocked', $request()->allow(long2ip(77_777 << 8))->reason);
        $this->assertSame($withOne, $commands());
        $this->assertSame([1, 0], [$withOne['cmdstat_evalsha'], $withOne['cmdstat_eval'] ?? 0]);
    }

    public function testTheHookHearsEachDecision(): void
    {
        $heard = [];
        $client = $this->fresh('phpredis', onDecision: function (Decision $it, $name, $keys) use (&$heard): void {
            $heard[] = [$name, $it->allowed, $keys];
        });
        $client->rule('api')->allow('acme', 9);
        $client->rule('api')->peek('acme');
        $client->rule('api')->reserve('acme');
        $client->allowAll($client->limiter('1/d')->on('bob'), $client->limiter('2/d')->on(18));
        $this->assertSame([['api', true, ['acme']], ['api', false, ['acme']], ['1/d, 2/d', true, ['bob', 18]]], $heard);
    }

    public function testMisuse(): void
    {
        $client = $this->fresh('phpredis');
        $this->assertMisuse([
            'no rule is named "../api"' => fn () => $client->rule('../api')->allow('acme'),
            'gold' => fn () => $client->rule('api', plan: 'gold')->allow('acme'),
            'one value for each' => fn () => $client->rule('login')->allow('bob'),
            'concurrent' => fn () => $client->rule('all')->allow([]),
        ]);
    }
}
