<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Limit;
use Ratewell\OnFailure;

/** What holds however the client gets its decisions. */
final class ClientTest extends TestCase
{
    use Misuse;

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testTheFiveOperations(string $kind): void
    {
        $client = Backend::fresh($kind);
        $limiter = $client->limiter(new Limit('10/h', 'sliding-log', name: 'api'));
        $charge = $limiter->allow('alice', 4);
        $this->assertSame([true, 10, 6], [$charge->allowed, $charge->limit, $charge->remaining]);
        $this->assertSame('"api";q=10;w=3600', $charge->headers()['RateLimit-Policy']);
        $this->assertFalse($limiter->peek('alice', 7)->allowed);
        $this->assertSame(8, $limiter->refund('alice', 2, $charge->at)->remaining);
        $this->assertSame(0, $limiter->record('alice', 9)->remaining);

        $denial = $limiter->allow('alice');
        $this->assertSame([false, false], [$denial->allowed, $denial->degraded]);
        $this->assertEqualsWithDelta(3600, $denial->retryAfter, 60);
        $this->assertEquals(ceil($denial->retryAfter), $denial->headers()['Retry-After']);
        $this->assertNull($limiter->allow('alice', 11)->retryAfter);
        $this->assertSame(10, $limiter->reset('alice')->remaining);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testACalendarQuotaEndsAtItsAnchorAndShowsDebt(string $kind): void
    {
        $client = Backend::fresh($kind);
        $renewal = new \DateTimeImmutable('+2 days');
        $quota = $client->limiter(new Limit('1000/month', timezone: 'Asia/Tokyo', anchor: $renewal));
        $this->assertSame([5000, null], [$quota->record('acme', 5000)->used, $quota->peek('other')->reason]);
        $denial = $quota->allow('acme');
        $this->assertSame([5000, 'limit'], [$denial->used, $denial->reason]);
        $this->assertEqualsWithDelta($renewal->getTimestamp(), $denial->at / 1e6 + $denial->retryAfter, 0.01);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testALockOut(string $kind): void
    {
        $client = Backend::fresh($kind);
        foreach (['3h', ['3h', '1d']] as $lockout) {
            $logins = $client->limiter(new Limit('1/h', lockout: $lockout));
            $this->assertTrue($logins->allow('alice')->allowed);
            $denial = $logins->allow('alice');
            $this->assertSame(['lockout', 10800.0], [$denial->reason, $denial->retryAfter]);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAKeyFromAHostileRequestIsStillLimited(string $kind): void
    {
        $client = Backend::fresh($kind);
        $limiter = $client->limiter('1/h');
        foreach (["\xff", "\xfe", str_repeat('k', 100_000), "a\r\nb\0"] as $key) {
            $this->assertSame([true, false], [$limiter->allow($key)->allowed, $limiter->allow($key)->allowed]);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testSeveralLimitsAreChargedAllOrNone(string $kind): void
    {
        $client = Backend::fresh($kind);
        $bucket = $client->tokenBucket(capacity: 3, refillRate: 0.5, refillInterval: 100);
        $this->assertSame('"default";q=3;w=600', $bucket->allow(7)->headers()['RateLimit-Policy']);
        $daily = $client->limiter('5/d');
        $both = $client->allowAll($daily->on('alice'), $bucket->on('7', 3));
        $this->assertSame([false, [true, false]], [$both->allowed, array_column($both->results, 'allowed')]);
        $this->assertSame(['5/d', '0.5/100s'], array_column($both->results, 'name'));
        $this->assertSame(4, $daily->allow('alice')->remaining);

        $many = $client->allowAll(...array_map($daily->on(...), range(1, 64)));
        $this->assertSame(array_fill(0, 64, 4), array_column($many->results, 'remaining'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testADenialAmongSeveralKeysLocksOutOnlyItsOwn(string $kind): void
    {
        $client = Backend::fresh($kind);
        $logins = $client->limiter(new Limit('1/h', lockout: '3h'));
        $logins->allow('alice');
        $denial = $client->allowAll($logins->on('bob'), $logins->on('alice'));
        $this->assertSame(['lockout', 10800.0], [$denial->reason, $denial->retryAfter]);
        $this->assertSame(['lockout', true], [$logins->peek('alice')->reason, $logins->allow('bob')->allowed]);
        $this->assertTrue($logins->reset('alice')->allowed && $logins->allow('alice')->allowed);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testMisuseThrowsEvenWhenFailingOpen(string $kind): void
    {
        $client = Backend::fresh($kind, onFailure: OnFailure::Allow);
        $under = fn (...$fields) => fn () => $client->limiter(new Limit(...$fields))->allow('a');
        $limiter = $client->limiter('1/h');
        $this->assertMisuse([
            'min or month' => $under('10/M'),
            'IANA' => $under('1/d', timezone: 'Tokio'),
            'is unknown' => $under('1/d', timezone: 'PST'),
            'real date' => $under('1/month', anchor: '2026-02-30'),
            'year first' => $under('1/month', anchor: '01/02/2026'),
            'whole days' => $under('1/h', timezone: 'UTC'),
            'is a fixed-window' => $under('1/month', 'sliding-log'),
            'algorithm "bucket"' => $under('1/s', 'bucket'),
            'burst is for' => $under('1/s', 'fixed-window', burst: 2),
            'burst' => $under('1/s', burst: -1),
            'slices is for' => $under('1/s', burst: 2, slices: 2),
            'align is for' => $under('1/s', 'sliding-log', alignToClock: true),
            'whole count' => $under('1.5/s', 'fixed-window'),
            'printable' => $under('1/s', name: "a\nb"),
            'lockout' => $under('1/s', lockout: '15'),
            'only a name' => $under('1 concurrent', lockout: '1h'),
            'use reserve' => $under('1 concurrent'),
            'key must be' => fn () => $limiter->allow(''),
            'whole number' => fn () => $limiter->allow(['a', 'b']),
            'cost' => fn () => $limiter->allow('a', -1),
            'at is in the wrong unit' => fn () => $limiter->refund('a', 1, time()),
            'pass the `at`' => fn () => $limiter->refund('a', 1, time() * 1000),
            'checks' => fn () => $client->allowAll(),
            '1 to 64' => fn () => $client->allowAll(...array_fill(0, 65, $limiter->on('a'))),
            'ttl must be' => fn () => $limiter->reserve('a', ttl: 0.01),
            '60s' => fn () => $limiter->wait('a', 61),
            '24h' => fn () => $limiter->pause('a', 90_000),
            'no reservation' => fn () => $client->reservation('rw1_nonsense')->settle(),
            'one entry for each' => fn () => $limiter->reserve('b')->reservation->settle([1, 2]),
        ]);
        $this->assertSame(0, $limiter->peek('a')->used);
    }
}
