<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Predis\Connection\StreamConnection;
use Predis\PredisException;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\OnFailure;
use Symfony\Component\Cache\Adapter\RedisAdapter;

/** The connections and the kinds of Redis that people have. */
final class ConnectionsTest extends TestCase
{
    /** @dataProvider \Ratewell\Tests\Backend::ways */
    public function testAConnectionThatHasNotBeenUsedYetLimits(string $way): void
    {
        $redis = Process::redis(['--requirepass', 'sesame']);
        $limiter = Client::redis(Backend::plain($way, $redis->port, 'sesame'), timeout: 30)->limiter('2/d');
        $decisions = [$limiter->allow('a'), $limiter->allow('a'), $limiter->allow('a')];
        $this->assertSame([null, null, 'limit'], array_column($decisions, 'reason'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::ways */
    public function testAFrozenRedisIsWaitedForOnceAndTheConnectionIsLeftAsItWas(string $way): void
    {
        $redis = Process::redis(['--requirepass', 'sesame']);
        $connection = Backend::plain($way, $redis->port, 'sesame', database: 3);
        $connection->set('own', 'value');
        $limiter = Client::redis($connection, spool: Process::folder())->limiter('9/d');
        Process::until('it answers', fn () => !$limiter->peek('a')->degraded);
        $this->assertWaitsLongerThanOurTimeout($connection);

        $redis->freeze();
        [$start, $decisions] = [time(), array_map($limiter->allow(...), array_fill(0, 200, 'a'))];
        $redis->thaw();
        // A wait for each of them would have taken 50 seconds.
        $this->assertLessThan(15, time() - $start);
        $this->assertSame(array_fill(0, 200, true), array_column($decisions, 'degraded'));
        $this->assertSame('value', $connection->get('own'));
        $this->assertWaitsLongerThanOurTimeout($connection);
        Process::until('it is asked again', fn () => !$limiter->peek('a')->degraded);
        $this->assertLessThanOrEqual(1, $limiter->peek('a')->used);
        $this->assertSame('60', ini_get('default_socket_timeout'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testAConnectionsOwnTimeoutStandsUnlessOneIsChosen(string $kind): void
    {
        $redis = Process::redis();
        $isDegraded = function (?float $timeout) use ($kind, $redis): bool {
            $client = Client::redis(Backend::connect($kind, [$redis->port]), timeout: $timeout);
            $client->limiter('9/d')->peek('a');
            $redis->command('CLIENT', 'PAUSE', 1_500);
            return $client->limiter('9/d')->allow('a')->degraded;
        };
        $this->assertSame([false, true], [$isDegraded(null), $isDegraded(0.1)]);
    }

    public function testAPooledSocketGetsItsNewOwnersTimeoutAndAFreezeMovesNoCommandToDatabase0(): void
    {
        foreach ([0, 3] as $database) {
            $redis = Process::redis();
            (new \Redis())->pconnect('127.0.0.1', $redis->port);
            $connection = new \Redis();
            $connection->pconnect('127.0.0.1', $redis->port, 2, null, 0, 2);
            $connection->select($database);
            $connection->set('own', 'value');
            $limiter = Client::redis($connection, spool: Process::folder())->limiter('9/d');
            $limiter->allow('a');

            $redis->freeze();
            [$start, $decision] = [time(), $limiter->allow('a')];
            $redis->thaw();
            $this->assertLessThan(15, time() - $start);
            $this->assertSame([true, 'value'], [$decision->degraded, $connection->get('own')]);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::clusters */
    public function testAFrozenMasterIsNotWaitedForLongAndTheOthersStillDecide(string $kind): void
    {
        Backend::fresh($kind);
        $nodes = Backend::nodes($kind);
        $seeds = array_map(fn ($node) => "127.0.0.1:$node->port", $nodes);
        $cluster = $kind === 'phpredis-cluster'
            ? new \RedisCluster(null, $seeds)
            : new \Predis\Client(preg_replace('/^/', 'tcp://', $seeds), ['cluster' => 'redis']);
        $limiter = Client::redis($cluster, spool: Process::folder())->limiter('9/d');
        // dave's slot is on the first node, and bob's on the third.
        Process::until('it answers', fn () => !$limiter->peek('dave')->degraded && !$limiter->peek('bob')->degraded);
        $this->assertWaitsLongerThanOurTimeout($cluster);

        $nodes[2]->freeze();
        try {
            [$start, $decisions] = [time(), array_map($limiter->allow(...), array_fill(0, 200, 'bob'))];
            $this->assertLessThan(15, time() - $start);
            $this->assertSame(array_fill(0, 200, true), array_column($decisions, 'degraded'));
            Process::until('dave is decided', fn () => !$limiter->peek('dave')->degraded);
        } finally {
            $nodes[2]->thaw();
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::ways */
    public function testOneAddressThatAnswersCrossslotIsChargedSlotBySlot(string $way): void
    {
        $redis = Process::nodeWithEverySlot();
        $client = fn () => Client::redis(Backend::plain($way, $redis->port), OnFailure::Throw, timeout: 30);
        $request = fn (Client $client) => $client->allowAll(
            $client->limiter('2/h')->on('bob'),
            $client->limiter(new Limit('100/month'))->on('dave'),
        );
        $worker = $client();
        $decisions = array_map($request, [$client(), $worker, $worker]);
        $this->assertSame([true, true, false], array_column($decisions, 'allowed'));
        $this->assertSame(2, $client()->limiter('100/month')->peek('dave')->used);
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testBehindAShardingProxyEachCallKeepsToOneTag(string $kind): void
    {
        $redis = Process::redis();
        $client = Client::redis(Backend::connect($kind, [$redis->port]), spool: Process::folder(), sharded: true);
        $client->allowAll($client->limiter('2/h')->on('bob'), $client->limiter('2/h')->on('dave'));
        // Each key is peeked at, and then charged.
        $this->assertStringContainsString('cmdstat_evalsha:calls=4,', $redis->command('INFO', 'commandstats'));
    }

    /** No package of Predis 3 can be had, so this connection fails to connect as its source does. */
    public function testPredisOnAClusterPassesOverADeadSeed(): void
    {
        Backend::fresh('predis-cluster');
        $likeVersion3 = new class (new \Predis\Connection\Parameters()) extends StreamConnection {
            public function connect()
            {
                try {
                    parent::connect();
                } catch (PredisException) {
                    throw new class ('Connection refused') extends PredisException {
                    };
                }
            }
        };
        $ports = [Process::freePort(), ...array_column(Backend::nodes('predis-cluster'), 'port')];
        $seeds = preg_replace('/^/', 'tcp://127.0.0.1:', $ports);
        foreach ([[], ['connections' => ['tcp' => $likeVersion3::class]]] as $options) {
            $cluster = new \Predis\Client($seeds, ['cluster' => 'redis'] + $options);
            $limiter = Client::redis($cluster, OnFailure::Throw, timeout: 30)->limiter('9/d');
            $decisions = array_map($limiter->allow(...), range(1, 90));
            $this->assertSame(array_fill(0, 90, true), array_column($decisions, 'allowed'));
        }
    }

    /** Relay cannot be had either. Its stand-in has the methods that Relay documents, and throws its own exception. */
    public function testRelay(): void
    {
        require_once __DIR__ . '/apps/relay.php';
        $redis = Process::redis();
        $relay = new \Relay\Relay(Backend::plain('phpredis', $redis->port));
        $limiter = Client::redis($relay, timeout: 30)->limiter('1/d');
        $this->assertSame([null, 'limit'], [$limiter->allow('a')->reason, $limiter->allow('a')->reason]);
        $redis->command('CONFIG', 'SET', 'maxmemory', 1);
        $this->assertStringContainsString('Redis answered: OOM', $limiter->allow('a')->failure);
        $redis->stop();
        $this->assertTrue($limiter->allow('a')->degraded);
    }

    /** @group frameworks */
    public function testSymfonysLazyConnection(): void
    {
        require_once 'Symfony/Component/Cache/autoload.php';
        $port = Process::freePort();
        foreach ([\Redis::class, \Predis\Client::class] as $class) {
            $options = ['lazy' => true, 'class' => $class];
            $lazy = RedisAdapter::createConnection("redis://127.0.0.1:$port", $options);
            $limiter = Client::redis($lazy, spool: Process::folder(), logger: $log = new Logger())->limiter('1/d');
            $this->assertTrue($limiter->allow('a')->allowed);
            $this->assertStringContainsString('refused', $log->lines[0]);

            $redis = Process::redis([], $port);
            Process::until('it answers', fn () => !$limiter->peek('a')->degraded);
            $this->assertSame([null, 'limit'], [$limiter->allow('a')->reason, $limiter->allow('a')->reason]);
            $redis->stop();
        }
    }

    /** @group frameworks */
    public function testSymfonysConnectionWithAWrongPasswordThrows(): void
    {
        require_once 'Symfony/Component/Cache/autoload.php';
        $redis = Process::redis(['--requirepass', 'another']);
        $lazy = RedisAdapter::createConnection("redis://sesame@127.0.0.1:$redis->port", ['lazy' => true]);
        $this->expectExceptionMessage('check the user and the password');
        Client::redis($lazy, timeout: 30)->limiter('1/d')->allow('a');
    }

    private function assertWaitsLongerThanOurTimeout(object $connection): void
    {
        // This key is on the first node of a Cluster.
        $this->assertEmpty($connection->blpop(['{b}nothing'], 2));
    }
}
