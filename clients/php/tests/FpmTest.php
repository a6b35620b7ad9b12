<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;

/**
 * @group fpm
 * @group frameworks
 */
final class FpmTest extends TestCase
{
    public function testThePlainExampleKeepsOneConnectionAcrossRequests(): void
    {
        $server = Process::ratewell();
        $fpm = self::fpm(1, ['RATEWELL_URL' => $server->url]);
        $request = fn () => stream_get_contents(self::send($fpm, '../examples/plain.php', ['REMOTE_ADDR' => '::1']));

        $this->assertStringContainsString('You have 9 left', $request());
        $first = self::connectionsTo($server);
        array_map($request, range(2, 10));
        $this->assertMatchesRegularExpression('/Status: 429.*Retry-After: \d+/s', $request());
        $this->assertCount(1, $first);
        $this->assertSame($first, self::connectionsTo($server));
    }

    /**
     * Sixteen workers go to Redis themselves, and four more through the Rust server.
     *
     * @testWith [""]
     *           ["-cluster"]
     */
    public function testSixteenWorkersAndAServerAdmitExactlyTheCount(string $topology): void
    {
        $client = Backend::fresh("phpredis$topology");
        $kinds = [...array_fill(0, 8, "phpredis$topology"), ...array_fill(0, 8, "predis$topology")];
        $kinds = [...$kinds, ...array_fill(0, 4, 'http')];
        $fpm = self::fpm(count($kinds));
        $shared = [
            'URL' => Backend::server($kinds[0])->url,
            'PORTS' => json_encode(array_column(Backend::nodes($kinds[0]), 'port')),
            'FOLDER' => Process::folder(),
            'RACERS' => (string) count($kinds),
        ];
        $sockets = array_map(fn ($kind) => self::send($fpm, 'apps/racer.php', ['KIND' => $kind] + $shared), $kinds);
        $reports = [];
        foreach (array_map('stream_get_contents', $sockets) as $response) {
            $this->assertSame(1, preg_match('/\[\d+,\d+,\d+]/', $response, $report), $response);
            $reports[] = json_decode($report[0]);
        }
        $this->assertCount(count($kinds), array_unique(array_column($reports, 0)));
        $this->assertSame([1000, 300], [array_sum(array_column($reports, 1)), array_sum(array_column($reports, 2))]);
        // On Cluster, whoever lost the race for the team's limit has given the user's back.
        $this->assertSame(300, $client->limiter('5000/366d')->peek('alice')->used);
    }

    public function testAnApplicationRidesOutAnOutageOfTwentySeconds(): void
    {
        $redis = Process::redis($flags = ['--appendonly', 'yes', '--dir', Process::folder()]);
        $fpm = self::fpm(4, ['REDIS_PORT' => (string) $redis->port, 'TMPDIR' => Process::folder()]);
        $used = [];
        $callFor = function (float $seconds) use ($fpm, &$used): void {
            for ($end = microtime(true) + $seconds; microtime(true) < $end; usleep(20_000)) {
                $send = function () use ($fpm, &$used) {
                    return self::send($fpm, 'apps/billed.php', ['TOKENS' => (string) $used[] = count($used) % 700]);
                };
                foreach (array_map($send, range(1, 4)) as $socket) {
                    $this->assertStringContainsString('done', stream_get_contents($socket));
                }
            }
        };
        $callFor(0.5);
        $redis->stop();
        $callFor(20);
        $redis = Process::redis($flags, $redis->port);
        $callFor(2);

        $connection = new \Redis();
        $connection->connect('127.0.0.1', $redis->port);
        $client = Client::redis($connection);
        $this->assertSame(count($used), $client->limiter('100000/month')->peek('requests')->used);
        $this->assertSame(array_sum($used), $client->limiter('10000000/month')->peek('tokens')->used);
    }

    private static function fpm(int $workers, array $env = []): Process
    {
        [$config, $port] = [Process::folder() . '/fpm.conf', Process::freePort()];
        file_put_contents($config, "[global]\nerror_log = /dev/null\n[www]\nlisten = 127.0.0.1:$port\n"
            . "pm = static\npm.max_children = $workers\nclear_env = no\n");
        $program = 'php-fpm' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        return new Process([$program, '-F', '-R', '-y', $config], $port, $env, SIGTERM);
    }

    /** The least FastCGI that runs a script. Gives the socket, from which to read the response. */
    private static function send(Process $fpm, string $script, array $variables)
    {
        $record = fn (int $type, string $content) => pack('CCnnxx', 1, $type, 1, strlen($content)) . $content;
        $variables += ['SCRIPT_FILENAME' => realpath(__DIR__ . "/$script"), 'REQUEST_METHOD' => 'GET'];
        $params = '';
        foreach ($variables as $name => $value) {
            $params .= pack('CN', strlen($name), strlen($value) | 1 << 31) . $name . $value;
        }
        $socket = stream_socket_client("tcp://127.0.0.1:$fpm->port");
        fwrite($socket, $record(1, pack('nx6', 1)) . $record(4, $params) . $record(4, '') . $record(5, ''));
        return $socket;
    }

    /** The local ends of the established connections. */
    private static function connectionsTo(Process $server): array
    {
        preg_match_all(sprintf('/ (\S+) 0100007F:%04X 01 /', $server->port), file_get_contents('/proc/net/tcp'), $ends);
        return array_values(array_unique($ends[1]));
    }
}
