<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Limit;

/** Client::redis() beside the Rust server, on one store. */
final class SharingTest extends TestCase
{
    use Misuse;
    use SameDecision;

    /** So long that nothing comes back during a test. */
    private static function limits(): array
    {
        return [
            new Limit('9 per 200 days'),
            new Limit('4.5/200d', 'Token_Bucket', burst: 9),
            new Limit('9/200d', 'fixed-window', name: 'a "b" ~\\'),
            new Limit('9/366d', 'fixed-window', alignToClock: true),
            new Limit('9/200d', 'sliding-log', lockout: ['90 min', '1.5d']),
            new Limit('9/366d', 'sliding-counter'),
            new Limit('9/200d', 'sliding-slices', slices: 7),
            new Limit('9/year', timezone: 'asia/tokyo', anchor: new \DateTimeImmutable('-3 days')),
            new Limit('9/year', timezone: '-0330', anchor: date('j F Y', time() - 200_000)),
            new Limit('9/6months', anchor: date('Y-m-d\T01:02:03.04', time() - 200_000), name: 'api'),
        ];
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testEveryKindOfLimitHasOneUsage(string $kind): void
    {
        [$direct, $served] = [Backend::fresh($kind), Backend::throughServer($kind)];
        foreach (self::limits() as $limit) {
            foreach (['alice', 7, 'ключ {a} b', str_repeat('k', 65), "\xff"] as $key) {
                $direct->limiter($limit)->allow($key, 2);
                $this->assertSame(5, $served->limiter($limit)->allow($key, 3)->used, json_encode($limit));
                $this->assertSame(6, $direct->limiter($limit)->allow($key)->used, json_encode($limit));
            }
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testAPrefixAndOtherShardsAreSharedToo(string $kind): void
    {
        $direct = Backend::fresh($kind, keyPrefix: 'shop', keyShards: 1000);
        Backend::server($kind, '--key-prefix', 'shop', '--key-shards', '1000');
        foreach (range(1, 20) as $key) {
            $direct->limiter('9/d')->allow($key);
            $this->assertSame(1, Backend::throughServer($kind)->limiter('9/d')->peek($key)->used);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testAnotherNumberOfShardsIsRefused(string $kind): void
    {
        $direct = Backend::fresh($kind, keyShards: 7);
        Backend::throughServer($kind)->limiter('9/d')->allow('alice');
        $this->expectExceptionMessage('keyShards is 7, and others on this Redis have 64');
        $direct->limiter('9/d')->allow('alice');
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAnAnchorWithAnOffsetIsInThatOffsetAsTextAndAsADate(string $kind): void
    {
        $client = Backend::fresh($kind);
        $text = '2026-03-01T00:00:00+09:00';
        foreach ([$text, new \DateTimeImmutable($text)] as $nth => $anchor) {
            $decision = $client->limiter(new Limit('9/year', anchor: $anchor))->allow('alice');
            $renewal = (int) round($decision->at / 1e6 + $decision->resetAfter) + 9 * 3_600;
            $this->assertSame([$nth + 1, '03-01 00:00'], [$decision->used, gmdate('m-d H:i', $renewal)]);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAnAnchorMovesTheEndOfANamedQuotasWindow(string $kind): void
    {
        $client = Backend::fresh($kind);
        $client->limiter(new Limit('10/year', name: 'api'))->allow('alice', 10);
        $paid = new Limit('1000/year', name: 'api', anchor: new \DateTimeImmutable('@' . (time() + 5_000)));
        foreach ([$paid, new Limit('1000/year', name: 'api')] as $nth => $limit) {
            $decision = $client->limiter($limit)->allow('alice');
            $this->assertSame(11 + $nth, $decision->used);
            $this->assertEqualsWithDelta(5_000, $decision->resetAfter, 100);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testEachSettlesTheOthersReservations(string $kind): void
    {
        $clients = [Backend::fresh($kind), Backend::throughServer($kind)];
        $limits = [...self::limits(), Limit::concurrent(1), Limit::concurrent(1, 'jobs')];
        foreach (['ours' => $clients, 'theirs' => array_reverse($clients)] as $key => [$maker, $settler]) {
            $checks = array_map(fn ($limit, $nth) => $maker->limiter($limit)->on("$key$nth", 5), $limits, range(1, 12));
            $checks[] = $maker->limiter('0/s')->on($key, 0);
            $reservation = $settler->reservation($maker->reserveAll($checks)->reservation->intoToken());
            $this->assertTrue($reservation->renew());
            $usage = $reservation->settle(array_fill(0, 13, 2));
            $this->assertSame([...array_fill(0, 10, 2), 0, 0, 0], array_column($usage->results, 'used'), $key);
            $this->assertSame([true, 'jobs'], [$usage->settled, $usage->results[11]->name]);
            $this->assertSame([false, false], [$reservation->settle()->settled, $reservation->renew()]);
        }
        $ofARule = $clients[1]->rule('jobs')->reserve('a', 5)->reservation->intoToken();
        $this->assertSame([2, 0], array_column($clients[0]->reservation($ofARule)->settle(2)->results, 'used'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testAPauseThatBeginsDuringABookedTurnHoldsTheWaiter(string $kind): void
    {
        $vendor = Backend::fresh($kind)->limiter('1/2s');
        $served = Backend::throughServer($kind)->limiter('1/2s');
        $vendor->allow('a');
        pcntl_async_signals(true);
        pcntl_signal(SIGALRM, fn () => $served->pause('a', 3600));
        pcntl_alarm(1);
        $denial = $vendor->wait('a', 30);
        $this->assertFalse($denial->allowed);
        $this->assertEqualsWithDelta(3600, $denial->retryAfter, 60);
        $this->assertTrue($vendor->peek('a')->allowed);
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testSeededRequestsGetTheServersDecisionsAndHeaders(string $kind): void
    {
        $direct = Backend::fresh($kind, keyPrefix: 'apart');
        $limits = [...self::limits(), Limit::concurrent(2), new Limit('0/d'), new Limit('5/100d', name: 'api')];
        [$clients, $held] = [[$direct, Backend::throughServer($kind)], []];
        mt_srand(17);
        for ($round = 0; $round < 150; $round++) {
            $group = intdiv($round, 6);
            $ask = fn () => [mt_rand(0, 12), "$group-" . mt_rand(1, 2), mt_rand(0, 20) ? mt_rand(0, 4) : 10];
            $asks = array_map($ask, range(1, [1, 1, 2, 3, 14][mt_rand(0, 4)]));
            [$ours, $theirs] = $held[] = array_map(fn ($client) => $client->reserveAll(
                array_map(fn ($it) => $client->limiter($limits[$it[0]])->on($it[1], $it[2]), $asks),
            ), $clients);
            $this->assertSameDecision($theirs, $ours, json_encode($asks));
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testTheApplicationsConnectionIsLeftAsItWas(string $kind): void
    {
        $redis = Backend::connect($kind, array_column(Backend::nodes($kind), 'port'));
        $redis->set('own', 'value');
        array_map(fn ($node) => $node->command('SCRIPT', 'FLUSH'), Backend::nodes($kind));
        $this->assertNull(Client::redis($redis)->limiter('9/d')->allow($kind)->failure);
        $this->assertSame('value', $redis->get('own'));
    }

    public function testMisuse(): void
    {
        $redis = Backend::connect('phpredis', array_column(Backend::nodes('phpredis'), 'port'));
        $this->assertMisuse([
            'needs a rules file' => fn () => Client::redis($redis)->rule('api')->allow('a'),
            'not stdClass' => fn () => Client::redis(new \stdClass()),
            'not null' => fn () => Client::redis(fn () => null)->limiter('1/s')->allow('a'),
            'on($key)' => fn () => Client::redis($redis)->reserveAll([Client::redis($redis)->limiter('1/s')]),
            'use Client::redis()' => fn () => new Client('redis://127.0.0.1'),
            'keyPrefix' => fn () => Client::redis($redis, keyPrefix: 'a{b}'),
            'keyShards' => fn () => Client::redis($redis, keyShards: 0),
            'own sharding' => fn () => Client::redis(
                new \Predis\Client(['tcp://127.0.0.1:1', 'tcp://127.0.0.1:2'], ['cluster' => 'predis']),
            ),
            'transaction' => fn () => Client::redis($redis->multi())->limiter('1/s')->allow('a'),
        ]);
        $this->assertSame([], $redis->exec());

        $predis = Backend::connect('predis', array_column(Backend::nodes('predis'), 'port'));
        $predis->multi();
        $predis->echo('mine');
        $this->assertMisuse(['transaction' => fn () => Client::redis($predis)->limiter('1/s')->allow('a')]);
        $this->assertSame('mine', $predis->exec()[0]);
    }

    public function testAnAnchorsAbbreviatedZoneStandsForItsOffset(): void
    {
        $limit = new Limit('5/month', anchor: new \DateTime('2026-01-31 09:00 PST'));
        $this->assertSame('-08:00', $limit->jsonSerialize()['timezone']);
        $this->assertSame(4, Backend::fresh('phpredis')->limiter($limit)->allow('a')->remaining);
    }
}
