<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\MisuseException;
use Ratewell\OnFailure;
use Ratewell\UnavailableException;

/** Every way that we know for the set-up or Redis to fail. The connections have no time-outs of their own. */
final class NeverSilentTest extends TestCase
{
    private const PASSWORD = 'sesame-0pen';
    /** Far above our time-outs, and far below PHP's own minute. */
    private const PATIENCE = 15;

    /** @var list<mixed> What must stay alive until the test ends. */
    private array $kept = [];

    protected function tearDown(): void
    {
        $this->kept = [];
    }

    public static function setupFaults(): iterable
    {
        return self::onEveryWay([
            'a wrong password' => 'check the user and the password',
            'no password' => 'needs a password',
            'a password that Redis does not have' => 'check the user and the password',
            'a user without scripts' => 'lacks a permission',
            'a user without writes' => 'lacks a permission',
            'a user with other keys' => 'lacks a permission',
            'no EVALSHA' => "cannot run Ratewell's scripts",
            'no EVAL' => "cannot run Ratewell's scripts",
            'no TIME' => "cannot run Ratewell's scripts",
            'another Lua' => "cannot run Ratewell's scripts",
            'a node of a Cluster' => 'is a Cluster',
            'a web server' => 'check the port',
        ]);
    }

    public static function outages(): iterable
    {
        // Redis 6 lets scripts write however few its replicas are.
        $isRedis6 = str_contains(exec(escapeshellarg(Process::redisProgram()) . ' --version'), ' v=6.');
        return self::onEveryWay([
            'stopped' => 'refused',
            'frozen' => 'in time',
            'frozen before the login' => 'in time',
            'hanging up' => 'Redis failed',
            'full' => 'OOM',
            'demoted' => 'READONLY',
            'cut off from its master' => 'MASTERDOWN|READONLY',
            'loading' => 'LOADING',
            'busy with a script' => 'BUSY',
            'unable to save' => 'MISCONF',
            'out of connections' => 'Redis (failed|answered)',
            'a Cluster that is down' => 'CLUSTERDOWN',
        ] + ($isRedis6 ? [] : ['short of replicas' => 'NOREPLICAS']));
    }

    /** @dataProvider setupFaults */
    public function testAWrongSetUpIsLoggedAndThrowsUnlessToldNotTo(string $way, string $fault, string $says): void
    {
        $connect = $this->connectTo($fault, $way);
        $limiter = fn (?OnFailure $choice, Logger $logger)
            => Client::redis($connect, $choice, spool: Process::folder(), logger: $logger)->limiter('9/d');

        $thrown = [MisuseException::class => null, UnavailableException::class => OnFailure::Throw];
        foreach ($thrown as $class => $choice) {
            $logger = new Logger();
            $error = $this->promptly(fn () => $limiter($choice, $logger)->allow('a'));
            $this->assertInstanceOf($class, $error);
            $this->assertStringContainsString($says, $error->getMessage());
            $this->assertOneLine('/^error: .*' . preg_quote($says) . '/', $logger, "$error");
        }
        foreach ([OnFailure::Allow, OnFailure::Deny] as $choice) {
            $decision = $limiter($choice, $logger = new Logger())->allow('a');
            $this->assertSame([$choice === OnFailure::Allow, true], [$decision->allowed, $decision->degraded]);
            $this->assertOneLine('/^error: /', $logger, $decision->failure);
        }
    }

    /** @dataProvider outages */
    public function testAnOutageAllowsAllButALoginAndIsLoggedOnce(string $way, string $outage, string $says): void
    {
        $client = Client::redis($this->connectTo($outage, $way), spool: Process::folder(), logger: $log = new Logger());
        [$api, $login] = [$client->limiter('9/d'), $client->limiter(new Limit('5/15min', lockout: '1h'))];

        $decision = $this->promptly(fn () => $api->allow('a'));
        $this->assertNotInstanceOf(\Throwable::class, $decision, $log->lines[0] ?? '');
        $this->assertSame([true, true], [$decision->allowed, $decision->degraded]);
        $this->assertMatchesRegularExpression("/$says/", $decision->failure);
        $this->assertOneLine("/^warning: .*($says)/", $log, $decision->failure);
        $denials = [$login->allow('a'), $login->reserve('a'), $client->allowAll($api->on('b'), $login->on('a'))];
        $this->assertSame(['store', 'store', 'store'], array_column($denials, 'reason'));
        $this->assertTrue($login->record('a')->allowed);
        $this->assertFalse($api->allow('a', 10)->allowed || $client->limiter('0/d')->allow('a')->allowed);
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testAFullOrDemotedRedisTakesNoPartOfARequestAndDeniesNothing(string $kind): void
    {
        $redis = Process::redis();
        $client = Client::redis(Backend::connect($kind, [$redis->port]), spool: Process::folder());
        $limits = ['9/month', '9 concurrent', new Limit('9/d', 'sliding-log'), '9/d', new Limit('9/d', 'leaky-bucket')];
        $checks = array_map(fn ($limit) => $client->limiter($limit)->on('a'), $limits);
        $held = $client->reserveAll($checks)->reservation;
        $client->limiter('1/d')->allow('spent');
        $usage = Backend::connect('phpredis', [$redis->port]);
        $dump = function () use ($usage): array {
            $names = preg_grep('/marker/', $usage->rawCommand('KEYS', '*'), PREG_GREP_INVERT);
            sort($names);
            return array_map(fn ($name) => [$name, $usage->rawCommand('DUMP', $name)], $names);
        };
        $before = $dump();

        foreach ([['CONFIG', 'SET', 'maxmemory', 1], ['REPLICAOF', '127.0.0.1', Process::freePort()]] as $fault) {
            $redis->command('CONFIG', 'SET', 'maxmemory', 0);
            $redis->command(...$fault);
            $decisions = [
                $client->reserveAll($checks), $held->settle(array_fill(0, 5, 0)), $client->limiter('9/d')->reset('a'),
                $client->limiter('1/d')->allow('spent'),
            ];
            $this->assertSame([true, true, true, true], array_column($decisions, 'degraded'));
            $this->assertSame($before, $dump());
        }
    }

    public function testAMissingDatabaseAndAnUntrustedCertificateAreWrongSetUps(): void
    {
        [$folder, $port] = [Process::folder(), Process::freePort()];
        exec("openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout $folder/key -out $folder/cert 2>&1");
        $redis = Process::redis([
            '--tls-port', "$port", '--tls-cert-file', "$folder/cert", '--tls-key-file', "$folder/key",
            '--tls-ca-cert-file', "$folder/cert", '--tls-auth-clients', 'no', '--requirepass', self::PASSWORD,
        ]);
        $tls = function (array $options) use ($port): \Redis {
            $redis = new \Redis();
            $redis->connect('tls://localhost', $port, 0, null, 0, 0, ['stream' => $options]);
            $redis->auth(self::PASSWORD);
            $redis->select(3);
            return $redis;
        };
        $faults = [
            ['no such database', Backend::plain('predis', $redis->port, self::PASSWORD, 99)],
            ['certificate is not trusted', new \Predis\Client("tls://localhost:$port")],
            ['certificate is not trusted', fn () => $tls([])],
        ];
        foreach ($faults as [$says, $connection]) {
            $error = $this->promptly(fn () => Client::redis($connection)->limiter('9/d')->allow('a'));
            $this->assertInstanceOf(MisuseException::class, $error, $says);
            $this->assertStringContainsString($says, $error->getMessage());
        }
        $trusting = Client::redis($tls(['cafile' => "$folder/cert"]), timeout: 30);
        $this->assertSame(8, $trusting->limiter('9/d')->allow('a')->remaining);
    }

    public function testAPasswordInAnErrorReachesNoText(): void
    {
        $secret = self::PASSWORD;
        $errors = [
            "Redis connection \"redis://user:$secret@host:1\" failed",
            "Redis connection \"redis:$secret@host\" failed",
            "Redis connection \"redis://host?auth=$secret&timeout=1\" failed",
            "cannot reach tcp://host?username=a&password=$secret\nforged line",
            "ERR unknown command `AUTH`, with args beginning with: `$secret`,",
        ];
        foreach ($errors as $text) {
            $connect = fn () => throw new \InvalidArgumentException($text);
            $client = Client::redis($connect, OnFailure::Throw, spool: Process::folder(), logger: $log = new Logger());
            $error = $this->promptly(fn () => $client->limiter('9/d')->allow('a'));
            $this->assertOneLine('/^[^\n]*$/D', $log, $error . print_r($client, true));
        }
    }

    public function testWithNoLoggerOrABrokenOneEachWorkerWritesToTheErrorLog(): void
    {
        $spool = Process::folder();
        $page = Process::page(__DIR__ . '/apps/predis.php', ['SPOOL' => $spool, 'PORT' => Process::freePort()]);
        $other = Process::page(__DIR__ . '/apps/predis.php', ['SPOOL' => $spool, 'PORT' => Process::freePort()]);
        $start = time();
        array_map($page->get(...), array_fill(0, 30, '/'));
        $lines = preg_match_all('/Ratewell gave no decision.*refused/', $page->output());
        $this->assertContains($lines, range(1, 1 + intdiv(time() - $start, 5)));
        $this->assertSame('allowed', $other->get('/?logger=broken')[2]);
        $this->assertStringContainsString('Ratewell gave no decision', $other->output());
    }

    public function testAServerThatIsDownIsLoggedAndOneThatIsRedisIsAWrongSetUp(): void
    {
        $client = new Client('http://127.0.0.1:' . Process::freePort(), logger: $log = new Logger());
        $this->assertTrue($client->limiter('9/d')->allow('a')->allowed);
        $this->assertOneLine('/^warning: .*cannot connect/', $log, '');
        $this->assertSame('store', $client->limiter(new Limit('5/h', lockout: '1h'))->allow('a')->reason);

        $redis = $this->answering('-ERR wrong number of arguments');
        $this->expectExceptionMessage('for Redis, use Client::redis()');
        (new Client($redis->url, timeout: 30))->limiter('9/d')->allow('a');
    }

    /** Sets the fault up, and gives a closure that connects. */
    private function connectTo(string $fault, string $way): \Closure
    {
        $password = match ($fault) {
            'a wrong password', 'a password that Redis does not have', 'frozen before the login' => self::PASSWORD,
            default => null,
        };
        $user = fn (string ...$rules) => $this->after(['ACL', 'SETUSER', 'default', ...$rules]);
        $without = fn (string $command) => Process::redis(['--rename-command', $command, '']);
        $master = ['--replicaof', '127.0.0.1', (string) Process::freePort()];
        $this->kept[] = $redis = match ($fault) {
            'a wrong password', 'no password' => Process::redis(['--requirepass', 'another']),
            'a user without scripts' => $user('-@scripting'),
            'a user without writes' => $user('-@write'),
            'a user with other keys' => $user('resetkeys', '~app:*'),
            'no EVALSHA', 'no EVAL', 'no TIME' => $without(substr($fault, 3)),
            'another Lua' => $this->answering("-UNSUPPORTED it has Lua 5.4, and they need Redis's Lua 5.1"),
            'a node of a Cluster' => Backend::nodes('predis-cluster')[2],
            'a web server' => $this->answering('HTTP/1.1 400 Bad Request'),
            'hanging up' => $this->answering(''),
            'frozen before the login' => Process::redis(['--requirepass', self::PASSWORD]),
            'full' => $this->after(['CONFIG', 'SET', 'maxmemory', 1]),
            'demoted' => Process::redis($master),
            'cut off from its master' => Process::redis([...$master, '--replica-serve-stale-data', 'no']),
            'loading' => $this->answering('-LOADING Redis is loading the dataset in memory'),
            'busy with a script' => $this->busy(),
            'short of replicas' => Process::redis(['--min-replicas-to-write', '1']),
            'unable to save' => $this->unableToSave(),
            'out of connections' => $this->outOfConnections(),
            'a Cluster that is down' => Process::clusterNode(),
            default => Process::redis(),
        };
        match ($fault) {
            'stopped' => $redis->stop(),
            'frozen', 'frozen before the login' => $redis->freeze(),
            default => null,
        };
        return fn () => Backend::plain($way, $redis->port, $password);
    }

    private function after(array $command): Process
    {
        $redis = Process::redis();
        $redis->command(...$command);
        return $redis;
    }

    /** A server that gives this line in answer to anything, or hangs up for none. */
    private function answering(string $line): Process
    {
        return new Process([PHP_BINARY, __DIR__ . '/apps/one-answer.php', 'PORT', $line]);
    }

    private function busy(): Process
    {
        $redis = Process::redis(['--lua-time-limit', '1']);
        $this->kept[] = $socket = stream_socket_client("tcp://127.0.0.1:$redis->port");
        fwrite($socket, "EVAL 'while true do end' 0\r\n");
        Process::until('it is busy', fn () => $this->promptly(fn () => $redis->command('PING')) instanceof \Throwable);
        return $redis;
    }

    private function unableToSave(): Process
    {
        mkdir($folder = Process::folder() . '/gone');
        $redis = Process::redis(['--dir', $folder]);
        $redis->command('CONFIG', 'SET', 'save', '3600 1');
        rmdir($folder);
        $redis->command('BGSAVE');
        Process::until('it has failed', fn () => str_contains($redis->command('INFO'), 'rdb_last_bgsave_status:err'));
        return $redis;
    }

    private function outOfConnections(): Process
    {
        $redis = Process::redis(['--requirepass', '']);
        $this->kept[] = $only = Backend::plain('phpredis', $redis->port);
        $only->rawCommand('CONFIG', 'SET', 'maxclients', 1);
        return $redis;
    }

    /** Gives the result, or what was thrown. */
    private function promptly(\Closure $call): mixed
    {
        $start = time();
        try {
            return $call();
        } catch (\Exception $error) {
            return $error;
        } finally {
            $this->assertLessThan(self::PATIENCE, time() - $start);
        }
    }

    private function assertOneLine(string $pattern, Logger $logger, string $otherText): void
    {
        $this->assertCount(1, $logger->lines);
        $this->assertMatchesRegularExpression($pattern, $logger->lines[0]);
        $this->assertStringNotContainsString('sesame', $logger->lines[0] . $otherText);
    }

    private static function onEveryWay(array $faults): iterable
    {
        foreach (array_keys(Backend::ways()) as $way) {
            foreach ($faults as $fault => $says) {
                yield "$way, $fault" => [$way, $fault, $says];
            }
        }
    }
}
