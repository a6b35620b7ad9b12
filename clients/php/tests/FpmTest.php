<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;

final class FpmTest extends TestCase
{
    public function testThePlainExampleKeepsOneConnectionAcrossRequests(): void
    {
        $server = Process::ratewell();
        [$config, $port] = [tmpfile(), Process::freePort()];
        fwrite($config, "[global]\nerror_log = /dev/null\n[www]\nlisten = 127.0.0.1:$port\n");
        fwrite($config, "pm = static\npm.max_children = 1\nclear_env = no\n");
        $fpm = new Process([
            'php-fpm' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION, '-F', '-R',
            '-y', stream_get_meta_data($config)['uri'], '-d', 'auto_prepend_file=' . __DIR__ . '/autoload.php',
        ], $port, ['RATEWELL_URL' => $server->url], SIGTERM);

        $this->assertStringContainsString('You have 9 left', self::request($fpm));
        $first = self::connectionsTo($server);
        for ($sent = 1; $sent < 10; $sent++) {
            self::request($fpm);
        }
        $this->assertMatchesRegularExpression('/Status: 429.*Retry-After: \d+/s', self::request($fpm));
        $this->assertCount(1, $first);
        $this->assertSame($first, self::connectionsTo($server));
    }

    /** The least FastCGI that runs a script. */
    private static function request(Process $fpm): string
    {
        $record = fn (int $type, string $content) => pack('CCnnxx', 1, $type, 1, strlen($content)) . $content;
        $script = realpath(__DIR__ . '/../examples/plain.php');
        $params = '';
        foreach (['SCRIPT_FILENAME' => $script, 'REQUEST_METHOD' => 'GET', 'REMOTE_ADDR' => '::1'] as $name => $value) {
            $params .= pack('CN', strlen($name), strlen($value) | 1 << 31) . $name . $value;
        }
        $socket = stream_socket_client("tcp://127.0.0.1:$fpm->port");
        fwrite($socket, $record(1, pack('nx6', 1)) . $record(4, $params) . $record(4, '') . $record(5, ''));
        return stream_get_contents($socket);
    }

    /** The local ends of the established connections. */
    private static function connectionsTo(Process $server): array
    {
        preg_match_all(sprintf('/ (\S+) 0100007F:%04X 01 /', $server->port), file_get_contents('/proc/net/tcp'), $ends);
        return array_values(array_unique($ends[1]));
    }
}
