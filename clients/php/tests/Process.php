<?php

declare(strict_types=1);

namespace Ratewell\Tests;

/** A real program on a free loopback port, killed when the object goes. */
final class Process
{
    public readonly string $url;
    private $handle;
    private $log;

    /** PORT in the command stands for the port. A port of 0 is for a program that does not listen. */
    public function __construct(
        array $command,
        public ?int $port = null,
        array $env = [],
        private int $signal = SIGKILL,
    ) {
        $this->port ??= self::freePort();
        $this->url = "http://127.0.0.1:$this->port";
        $this->log = tmpfile();
        $command = preg_replace('/\bPORT\b/', (string) $this->port, $command);
        $this->handle = proc_open($command, [1 => $this->log, 2 => $this->log], $pipes, null, $env + [
            'PATH' => getenv('PATH') . ':/usr/sbin',
            'TMPDIR' => sys_get_temp_dir(),
        ]);
        for ($tries = 0; $this->port && !@stream_socket_client("tcp://127.0.0.1:$this->port"); $tries++) {
            if ($tries > 3000 || !proc_get_status($this->handle)['running']) {
                throw new \RuntimeException("$command[0] did not start: " . $this->output());
            }
            usleep(10_000);
        }
    }

    public function __destruct()
    {
        $this->stop();
    }

    /** Below the ports that the system gives to outgoing connections, which could take it meanwhile. */
    public static function freePort(): int
    {
        static $port = null;
        $port ??= random_int(10_000, 18_000);
        do {
            $port++;
        } while (!@stream_socket_server("tcp://127.0.0.1:$port"));
        return $port;
    }

    public static function redis(array $flags = [], ?int $port = null, array $env = []): self
    {
        $command = [self::redisProgram(), '--bind', '127.0.0.1', '--port', 'PORT', '--save', '', ...$flags];
        return new self($command, $port, $env);
    }

    /** TEST_REDIS_SERVER names another build, such as Redis 6's. */
    public static function redisProgram(): string
    {
        return getenv('TEST_REDIS_SERVER') ?: 'redis-server';
    }

    /** A node with no slots. Its bus is 10,000 ports up, since Redis 6 gives no choice. */
    public static function clusterNode(string ...$flags): self
    {
        do {
            $port = self::freePort();
        } while (!@stream_socket_server('tcp://127.0.0.1:' . ($port + 10_000)));
        return self::redis(['--cluster-enabled', 'yes', '--dir', self::folder(), ...$flags], $port);
    }

    /** A Cluster behind one address, as some hosted services are. */
    public static function nodeWithEverySlot(string ...$flags): self
    {
        $node = self::clusterNode(...$flags);
        $node->command('CLUSTER', 'ADDSLOTS', ...range(0, 16_383));
        self::until('it is up', fn () => str_contains($node->command('CLUSTER', 'INFO'), 'state:ok'));
        return $node;
    }

    /** PHP's own web server. */
    public static function page(string $file, array $env): self
    {
        return new self([PHP_BINARY, '-S', '127.0.0.1:PORT', $file], env: $env);
    }

    public static function script(array $command, array $env = []): self
    {
        return new self($command, 0, $env);
    }

    /** An empty folder, which goes when the tests end. */
    public static function folder(): string
    {
        mkdir($folder = sys_get_temp_dir() . '/ratewell-' . bin2hex(random_bytes(8)));
        register_shutdown_function(fn () => exec('rm -r ' . escapeshellarg($folder)));
        return $folder;
    }

    public static function until(string $what, \Closure $holds): void
    {
        for ($tries = 0; !$holds(); $tries++) {
            $tries < 3000 ? usleep(10_000) : throw new \RuntimeException("it never happened that $what");
        }
    }

    /** For a Redis. */
    public function command(string|int ...$words): mixed
    {
        $redis = new \Redis();
        $redis->connect('127.0.0.1', $this->port);
        return $redis->rawCommand(...$words);
    }

    /** For a web server. Gives the status, the headers by their names in lower case, and the body. */
    public function get(string $path, string ...$headerLines): array
    {
        $context = stream_context_create(['http' => ['ignore_errors' => true, 'header' => $headerLines]]);
        $response = fopen($this->url . $path, 'r', context: $context);
        $head = stream_get_meta_data($response)['wrapper_data'];
        preg_match_all('/^([\w-]+): (.*)$/m', implode("\n", $head), $lines);
        $headers = array_change_key_case(array_combine($lines[1], $lines[2]));
        return [(int) substr($head[0], 9, 3), $headers, stream_get_contents($response)];
    }

    public function output(): string
    {
        return file_get_contents(stream_get_meta_data($this->log)['uri']);
    }

    public function finalOutput(): string
    {
        self::until('it ends', fn () => !proc_get_status($this->handle)['running']);
        return $this->output();
    }

    public static function binary(): string
    {
        return getenv('RATEWELL_BINARY') ?: __DIR__ . '/../../../target/debug/ratewell';
    }

    public static function ratewell(array $flags = [], ?int $port = null): self
    {
        $serve = [self::binary(), 'serve', '--listen', '127.0.0.1:PORT', '--store-timeout', '30s'];
        return new self([...$serve, ...$flags], $port);
    }

    /** Returns once every thread has stopped. */
    public function freeze(): void
    {
        $id = proc_get_status($this->handle)['pid'];
        proc_terminate($this->handle, SIGSTOP);
        pcntl_waitpid($id, $status, WUNTRACED);
    }

    public function thaw(): void
    {
        proc_terminate($this->handle, SIGCONT);
    }

    public function stop(): void
    {
        if (is_resource($this->handle)) {
            proc_terminate($this->handle, $this->signal);
            proc_close($this->handle);
        }
    }
}
