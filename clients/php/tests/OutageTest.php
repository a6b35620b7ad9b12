<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\OnFailure;

/** Each client here stands for one request, and shares only the spool with the others. */
final class OutageTest extends TestCase
{
    private const QUOTA = '100000/month';

    private string $spool;
    private array $flags;
    private Process $redis;

    protected function setUp(): void
    {
        $this->spool = Process::folder();
        $this->flags = ['--appendonly', 'yes', '--dir', Process::folder()];
        $this->redis = Process::redis($this->flags);
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testWhatWasGrantedRecordedRefundedAndSettledReachesRedis(string $kind): void
    {
        $quota = fn (OnFailure $policy = OnFailure::Allow) => $this->request($kind, $policy)->limiter(self::QUOTA);
        $early = $quota()->allow('acme', 100);
        $token = $quota()->reserve('acme', 8_000)->reservation->intoToken();
        $this->redis->stop();

        array_map(fn () => $this->assertTrue($quota()->allow('acme', 100)->degraded), range(1, 9));
        $this->assertFalse($quota(OnFailure::Deny)->allow('acme', 5_000)->allowed);
        $quota()->record('acme', 7);
        $quota()->refund('acme', 30, $early->at);
        $this->request($kind)->reservation($token)->settle(50);
        $quota()->reserve('acme', 4_000)->reservation->settle(700);
        $open = $quota()->reserve('acme', 2_000)->reservation->intoToken();
        $this->restart();

        $this->assertSame(100 + 900 + 7 - 30 + 50 + 700 + 2_000, $quota()->peek('acme')->used);
        $this->assertSame(1_732, $this->request($kind)->reservation($open)->settle(5)->used);
        $this->assertSame([], glob("$this->spool/*/{open,segment-*}", GLOB_BRACE));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testOfTheCallsDuringAFreezeOnlyTheFirstIsInDoubt(string $kind): void
    {
        // Selecting a database would show that Redis is frozen, before any call is sent.
        $connect = function (float $timeout) use ($kind) {
            if ($kind === 'predis') {
                return new \Predis\Client(['port' => $this->redis->port, 'read_write_timeout' => $timeout]);
            }
            $redis = new \Redis();
            $redis->connect('127.0.0.1', $this->redis->port, 30, null, 0, $timeout);
            return $redis;
        };
        $quota = fn (OnFailure $policy, float $timeout = 0.3)
            => Client::redis($connect($timeout), $policy, spool: $this->spool)->limiter(self::QUOTA);
        $quota(OnFailure::Throw, 30)->allow('acme', 1_000);
        $this->redis->freeze();
        try {
            $quota(OnFailure::Allow)->allow('acme', 1);
            array_map(fn () => $this->assertFalse($quota(OnFailure::Deny)->allow('acme', 100)->allowed), range(1, 3));
            array_map(fn () => $this->assertTrue($quota(OnFailure::Allow)->allow('acme', 10)->allowed), range(1, 3));
        } finally {
            $this->redis->thaw();
        }
        $this->assertContains($quota(OnFailure::Throw, 30)->peek('acme')->used, [1_030, 1_031]);
    }

    public function testAnotherMachineCanSettleBeforeTheSpoolIsSent(): void
    {
        $this->redis->stop();
        $reserve = fn () => $this->request()->limiter(self::QUOTA)->reserve('acme', 8_000)->reservation->intoToken();
        [$first, $second] = [$reserve(), $reserve()];
        $this->restart();
        $worker = Client::redis(Backend::connect('phpredis', [$this->redis->port]), spool: Process::folder());
        $worker->reservation($first)->settle(50);
        $server = Process::ratewell(['--store', "redis://127.0.0.1:{$this->redis->port}/" . Backend::DATABASE]);
        (new Client($server->url, timeout: 30))->reservation($second)->settle(7);
        $this->assertSame(57, $this->usedBy('acme'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testARedisThatIsOutOfMemoryIsStillSwept(string $kind): void
    {
        $this->request($kind)->limiter(new Limit('5/d', anchor: gmdate('c', time() + 2), keep: 0))->allow('ends soon');
        $this->redis->command('CONFIG', 'SET', 'maxmemory', 1);
        $this->assertNotSame([], array_filter(self::counts($this->redis)));
        Process::until('it is gone', function () use ($kind): bool {
            $this->request($kind)->limiter(self::QUOTA)->allow('acme');
            return array_filter(self::counts($this->redis)) === [];
        });
    }

    public function testASegmentThatIsSentAgainCountsOnce(): void
    {
        $this->redis->stop();
        $keys = range(1, 300);
        array_map(fn ($key) => $this->request()->limiter(self::QUOTA)->allow($key, 3), [...$keys, ...$keys]);
        $segments = glob("$this->spool/*/segment-*");
        $texts = array_map('file_get_contents', $segments);
        $this->assertCount(1, $segments);
        $this->restart();
        $used = fn () => array_unique(array_map($this->usedBy(...), $keys));
        $this->assertSame([6], $used());

        // The request that sent it died before it could remove it.
        array_map('file_put_contents', $segments, $texts);
        $this->makeHousekeepingDue();
        $this->assertSame([6], $used());
        $this->assertSame([], glob("$this->spool/*/segment-*"));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testAReserveWhoseReplyWasLostIsSettledAtItsCost(string $kind): void
    {
        $client = $this->request($kind, timeout: 0.3);
        $checks = [$client->limiter(self::QUOTA)->on('acme', 8_000), $client->limiter('3 concurrent')->on('acme')];
        $client->limiter(self::QUOTA)->peek('acme');
        $this->redis->freeze();
        try {
            $client->reserveAll($checks)->reservation->settle([50, null]);
        } finally {
            $this->redis->thaw();
        }
        $hasRun = fn () => str_contains($this->redis->command('INFO', 'commandstats'), 'cmdstat_zadd');
        Process::until('Redis has run it', $hasRun);
        $this->assertSame(50, $this->usedBy('acme'));
        $this->assertSame(0, $this->request()->limiter('3 concurrent')->peek('acme')->used);
    }

    /** @dataProvider \Ratewell\Tests\Backend::clusters */
    public function testTheQuotasOfAFullMasterWaitAndThoseOfTheOthersDoNot(string $kind): void
    {
        $cluster = new Cluster();
        $ports = array_column($cluster->nodes, 'port');
        $request = fn () => Client::redis(fn () => Backend::connect($kind, $ports), spool: $this->spool);
        $cluster->nodes[2]->command('CONFIG', 'SET', 'maxmemory', 1);
        $degraded = 0;
        foreach (range(1, 30) as $key) {
            $quota = ($client = $request())->limiter(self::QUOTA);
            $degraded += (int) $client->allowAll($quota->on($key, 2), $quota->on('all', 2))->degraded;
        }
        $this->assertGreaterThan(0, $degraded);
        $cluster->nodes[2]->command('CONFIG', 'SET', 'maxmemory', 0);
        $this->makeHousekeepingDue();
        $used = fn ($key) => $request()->limiter(self::QUOTA)->peek($key)->used;
        $this->assertSame([60, [2]], [$used('all'), array_unique(array_map($used, range(1, 30)))]);
    }

    public function testASettlementThatNoServerTookIsSentByALaterRequest(): void
    {
        $flags = ['--store', "redis://127.0.0.1:{$this->redis->port}"];
        $server = Process::ratewell($flags);
        $request = fn () => (new Client($server->url, timeout: 30, spool: $this->spool))->limiter(self::QUOTA);
        $reservation = $request()->reserve('acme', 8_000)->reservation;
        $server->stop();
        $this->assertTrue($reservation->settle(50)->degraded);
        $again = Process::ratewell($flags, $server->port);
        $request()->peek('another');
        $this->assertSame(50, $request()->peek('acme')->used);
        $again->stop();
    }

    public function testOnlyItsUserCanReadTheSpoolAndNoOtherFolderIsUsed(): void
    {
        $this->redis->stop();
        $this->request()->limiter(self::QUOTA)->allow('acme');
        [$folder] = glob("$this->spool/*");
        $this->assertSame([0o700, 0o600], [fileperms($folder) & 0o777, fileperms("$folder/open") & 0o777]);

        chmod($folder, 0o777);
        $log = $this->logOf(fn () => $this->request()->limiter(self::QUOTA)->allow('acme'));
        $this->assertStringContainsString('usage is lost', $log);
        $this->restart();
        $this->assertSame(0, $this->usedBy('acme'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testOrdinaryTrafficRemovesTheQuotasThatHaveEnded(string $kind): void
    {
        $client = Backend::fresh($kind, spool: $this->spool);
        $quota = $client->limiter(new Limit('5/d', anchor: gmdate('c', time() + 2), keep: 0));
        array_map($quota->allow(...), range(1, 600));
        $lasting = fn (Process $node) => array_filter(self::counts($node));
        $this->assertNotSame([], array_merge(...array_map($lasting, Backend::nodes($kind))));
        Process::until('none is left', function () use ($client, $lasting, $kind): bool {
            $client->limiter('9/s')->allow('one key');
            return array_merge(...array_map($lasting, Backend::nodes($kind))) === [];
        });
    }

    public function testAFullCacheTakesNoQuotaAndAFlushIsLogged(): void
    {
        $this->request()->limiter(self::QUOTA)->allow('acme', 100_000);
        $this->redis->command('CONFIG', 'SET', 'maxmemory', '8mb', 'maxmemory-policy', 'volatile-lru');
        $cache = Backend::connect('predis', [$this->redis->port]);
        array_map(fn ($key) => $cache->setex("$key", 3_600, str_repeat('x', 20_000)), range(1, 2_000));
        $this->makeHousekeepingDue();
        $this->assertSame(100_000, $this->usedBy('acme'));

        $this->redis->command('FLUSHALL');
        $this->makeHousekeepingDue();
        $this->assertStringContainsString('Redis has lost data', $this->logOf(fn () => $this->usedBy('acme')));
    }

    /** For each database, how many of its keys have no expiry. */
    private static function counts(Process $node): array
    {
        preg_match_all('/keys=(\d+),expires=(\d+)/', $node->command('INFO', 'keyspace'), $counts);
        return array_map(fn ($all, $expiring) => $all - $expiring, $counts[1], $counts[2]);
    }

    private function request(
        string $kind = 'phpredis',
        OnFailure $policy = OnFailure::Allow,
        float $timeout = 30,
    ): Client {
        $port = $this->redis->port;
        return Client::redis(fn () => Backend::connect($kind, [$port], $timeout), $policy, spool: $this->spool);
    }

    private function usedBy(string|int $key): int
    {
        return $this->request(policy: OnFailure::Throw)->limiter(self::QUOTA)->peek($key)->used;
    }

    private function restart(): void
    {
        $this->redis = Process::redis($this->flags, $this->redis->port);
        Process::until('it has loaded', fn () => str_contains($this->redis->command('INFO'), "\nloading:0"));
    }

    private function makeHousekeepingDue(): void
    {
        array_map(fn ($file) => touch($file, 1), glob("$this->spool/*/due"));
    }

    private function logOf(\Closure $work): string
    {
        $before = ini_set('error_log', $path = Process::folder() . '/log');
        $work();
        ini_set('error_log', $before);
        return (string) @file_get_contents($path);
    }
}
