<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\OnFailure;
use Ratewell\UnavailableException;

final class RedisFailureTest extends TestCase
{
    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testAStoppedRedisFailsOpenOrClosedOrThrowsAndIsFoundAgain(string $kind): void
    {
        $redis = Process::redis(['--requirepass', 'sesame']);
        $connect = fn () => Backend::connect($kind, [$redis->port], login: 'sesame');
        $open = Client::redis($connect())->limiter('9/h');
        $closed = Client::redis($connect, OnFailure::Deny)->limiter('9/h');
        $throwing = Client::redis($connect, OnFailure::Throw)->limiter('9/h');
        $held = $open->reserve('a')->reservation;
        $closed->allow('a');
        $redis->stop();

        foreach ([$open->allow('a'), $open->allow('a'), $open->wait('a', 30), $held->settle()] as $decision) {
            $this->assertSame([true, true, []], [$decision->allowed, $decision->degraded, $decision->headers()]);
            $this->assertStringContainsString('Redis', $decision->failure);
        }
        $this->assertNull($held->renew());
        $closed->allow('a');
        $denial = $closed->allow('a');
        $this->assertSame(['store', ['Retry-After' => '1']], [$denial->reason, $denial->headers()]);
        $this->assertStringContainsString('refused', $denial->failure);
        try {
            $throwing->allow('a');
            $this->fail('nothing was thrown');
        } catch (UnavailableException $error) {
            $this->assertStringNotContainsString('sesame', $error . print_r($open, true));
        }

        $again = Process::redis(['--requirepass', 'sesame'], $redis->port);
        $this->assertSame([1, 2, 3], array_map(fn ($it) => $it->allow('b')->used, [$open, $closed, $throwing]));
        $again->stop();
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testALateReplyReachesNobodyAndNothingIsSentTwice(string $kind): void
    {
        $patient = Backend::fresh($kind);
        $redis = Backend::connect($kind, array_column(Backend::nodes($kind), 'port'), timeout: 0.5);
        $client = Client::redis($redis);
        $redis->set('own', 'value');
        $client->limiter('5/d')->peek('a');

        array_map(fn ($node) => $node->freeze(), Backend::nodes($kind));
        try {
            $failure = $client->limiter('5/d')->allow('a')->failure;
        } finally {
            array_map(fn ($node) => $node->thaw(), Backend::nodes($kind));
        }
        $this->assertStringContainsString('in time', $failure);
        Process::until('it is asked again', fn () => !$client->limiter('70/d')->peek('a')->degraded);
        $next = $client->limiter('70/d')->allow('a');
        $this->assertSame([70, 69, 'value'], [$next->limit, $next->remaining, $redis->get('own')]);
        $this->assertLessThanOrEqual(1, $patient->limiter('5/d')->peek('a')->used);
        $this->assertSame(1, $patient->limiter('70/d')->peek('a')->used);
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testAChargeWhoseReplyIsLostIsNotRepeated(string $kind): void
    {
        $proxyPort = Process::freePort();
        $redis = str_ends_with($kind, 'cluster')
            ? Process::nodeWithEverySlot('--cluster-announce-ip', '127.0.0.1', '--cluster-announce-port', "$proxyPort")
            : Process::redis();
        $proxy = new Process([PHP_BINARY, __DIR__ . '/apps/lossy-proxy.php', 'PORT', "$redis->port"], $proxyPort);
        $limiter = Client::redis(Backend::connect($kind, [$proxy->port], timeout: 1))->limiter('9/d');
        $this->assertSame(1, $limiter->allow('a')->used);

        $redis->command('CONFIG', 'RESETSTAT');
        $this->assertNotNull($limiter->allow('unanswered')->failure);
        $this->assertStringContainsString('cmdstat_evalsha:calls=1,', $redis->command('INFO', 'commandstats'));
        $this->assertSame(2, $limiter->allow('a')->used);
    }

    public function testKeysThatOutliveTheirUsageAreChargedTogetherWhileTheirSlotMoves(): void
    {
        $cluster = new Cluster();
        [$first, $second] = $cluster->nodes;
        $connection = Backend::connect('predis-cluster', array_column($cluster->nodes, 'port'));
        $client = Client::redis($connection, OnFailure::Throw);
        $checks = [$client->limiter('5/200ms')->on('dave'), $client->limiter('9/d')->on('dave')];
        $slot = 4 * 256 + 128;
        $client->allowAll(...$checks);
        $persist = fn (string $key) => $first->command('PERSIST', $key);
        // On a busy machine the short limit's key can be gone before it is made to last.
        Process::until('both keys last', function () use ($client, $first, $slot, $persist): bool {
            $client->limiter('5/200ms')->allow('dave');
            array_map($persist, $first->command('CLUSTER', 'GETKEYSINSLOT', $slot, 9));
            return $first->command('CLUSTER', 'COUNTKEYSINSLOT', $slot) === 2;
        });
        usleep(250_000);

        $second->command('CLUSTER', 'SETSLOT', $slot, 'IMPORTING', $first->command('CLUSTER', 'MYID'));
        $first->command('CLUSTER', 'SETSLOT', $slot, 'MIGRATING', $second->command('CLUSTER', 'MYID'));
        $this->assertSame([1, 2], array_column($client->allowAll(...$checks)->results, 'used'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testTheLeastAclIsEnough(string $kind): void
    {
        $redis = Process::redis();
        preg_match('/^ACL SETUSER .*/m', file_get_contents(__DIR__ . '/../../../docs/operating/redis.md'), $line);
        $redis->command('ACL', 'SETUSER', 'default', 'reset', ...array_slice(explode(' ', $line[0]), 3));
        $connection = Backend::connect($kind, [$redis->port], login: 'PASSWORD');
        $client = Client::redis($connection, OnFailure::Throw);

        foreach (['9/d', '9/month', '9 concurrent', new Limit('9/d', 'sliding-log', lockout: '1h')] as $limit) {
            $limiter = $client->limiter($limit);
            $reservation = $limiter->reserve('a', 2, wait: 1)->reservation;
            $this->assertTrue($reservation->renew(5));
            $this->assertTrue($reservation->settle(1)->settled);
            $this->assertSame(9, $limiter->reset('a')->remaining);
        }
        $this->assertSame(8, $client->limiter('9/d')->allow('a')->remaining);
    }

    public function testAClosureMayGiveTheSameConnectionAgain(): void
    {
        $redis = Process::redis();
        $shared = Backend::connect('phpredis', [$redis->port], timeout: 0.3);
        $shared->select(5);
        $limiter = Client::redis(fn () => $shared)->limiter('1/d');
        $this->assertTrue($limiter->allow('a')->allowed);

        $redis->freeze();
        $this->assertTrue($limiter->allow('b')->degraded);
        $redis->thaw();
        Process::until('it answers', fn () => !$limiter->peek('a')->degraded);
        $this->assertFalse($limiter->allow('a')->allowed);
    }

    public function testAConnectionThatNeverOpenedOrHasAStrayReplyGivesNoDecision(): void
    {
        $this->assertTrue(Client::redis(new \Redis())->limiter('9/d')->allow('a')->degraded);

        $redis = Backend::connect('predis', array_column(Backend::nodes('predis'), 'port'));
        $limiter = Client::redis($redis)->limiter('9/d');
        $limiter->reset('stray');
        $redis->getConnection()->writeRequest($redis->createCommand('ECHO', ['unread']));
        $this->assertStringContainsString('some other command', $limiter->peek('stray')->failure);
        $this->assertSame(1, $limiter->allow('stray')->used);
    }

    /** @dataProvider \Ratewell\Tests\Backend::clusters */
    public function testAClusterThatMovesASlotLosesANodeAndFailsOver(string $kind): void
    {
        $cluster = new Cluster();
        [$first, $second, $third] = $cluster->nodes;
        $ports = array_column($cluster->nodes, 'port');
        $replica = $cluster->addReplicaOf($second);
        // phpredis looks for a dead master until its time is up.
        $client = Client::redis(Backend::connect($kind, $ports, timeout: 0.5));
        $closed = Client::redis(Backend::connect($kind, $ports, timeout: 0.5), OnFailure::Deny);
        $daily = $client->limiter('3/d');
        // dave's slot is on the first node, and bob's on the third.
        $slot = 4 * 256 + 128;
        [$from, $to] = [$first->command('CLUSTER', 'MYID'), $second->command('CLUSTER', 'MYID')];
        $daily->allow('dave');

        $second->command('CLUSTER', 'SETSLOT', $slot, 'IMPORTING', $from);
        $first->command('CLUSTER', 'SETSLOT', $slot, 'MIGRATING', $to);
        [$key] = $first->command('CLUSTER', 'GETKEYSINSLOT', $slot, 1);
        $first->command('MIGRATE', '127.0.0.1', $second->port, $key, 0, 30_000);
        $this->assertSame(1, $daily->peek('dave')->used);
        array_map(fn ($node) => $node->command('CLUSTER', 'SETSLOT', $slot, 'NODE', $to), [$second, $first, $third]);
        // A replica that has not heard of the move takes over with too old an epoch, and is made a replica again.
        $cluster->waitUntilAgreed();
        $this->assertSame(2, $daily->allow('dave')->used);

        $third->stop();
        $this->assertSame('store', $closed->allowAll($daily->on('dave'), $daily->on('bob'))->reason);
        $last = $client->allowAll($daily->on('bob'), $daily->on('dave'));
        $this->assertSame([true, true, 3], [$last->allowed, $last->degraded, $last->used]);
        $this->assertSame([true, false], array_column($last->results, 'degraded'));
        $this->assertSame('limit', $client->allowAll($daily->on('bob'), $daily->on('dave'))->reason);

        $offset = fn ($node) => preg_replace('/.*master_repl_offset:(\d+).*/s', '$1', $node->command('INFO'));
        Process::until('the replica has it all', fn () => $offset($replica) === $offset($second));
        $second->stop();
        $replica->command('CLUSTER', 'FAILOVER', 'TAKEOVER');
        if ($kind === 'phpredis-cluster') {
            // phpredis 5.3 crashes, whatever the command, when it is sent on to a node that it knows as a replica.
            $daily = Client::redis(fn () => Backend::connect($kind, [$replica->port], timeout: 0.5))->limiter('3/d');
        }
        Process::until('the replica decides', fn () => $daily->peek('dave')->failure === null);
        $this->assertSame(3, $daily->peek('dave')->used);
    }

    public function testPredisFollowsItsSentinelToANewMaster(): void
    {
        [$old, $new, $config] = [Process::redis(), Process::redis(), Process::folder() . '/sentinel.conf'];
        file_put_contents($config, "sentinel monitor main 127.0.0.1 $old->port 1\n");
        $flags = ['--sentinel', '--bind', '127.0.0.1', '--port', 'PORT'];
        $sentinel = new Process([Process::redisProgram(), $config, ...$flags]);
        $options = ['replication' => 'sentinel', 'service' => 'main'];
        $redis = new \Predis\Client(["tcp://127.0.0.1:$sentinel->port"], $options);
        $limiter = Client::redis($redis)->limiter('9/d');
        $this->assertSame(2, $limiter->allow('a', 2)->used);

        $old->stop();
        $sentinel->command('SENTINEL', 'REMOVE', 'main');
        $sentinel->command('SENTINEL', 'MONITOR', 'main', '127.0.0.1', $new->port, 1);
        $this->assertSame([true, 1], [$limiter->allow('a')->degraded, $limiter->allow('a')->used]);
    }
}
