<?php

declare(strict_types=1);

namespace Ratewell\Tests;

/** A real program on a free loopback port, killed when the object goes. */
final class Process
{
    public readonly string $url;
    private $handle;
    private $log;

    /** PORT in the command stands for the port. */
    public function __construct(
        array $command,
        public ?int $port = null,
        array $env = [],
        private int $signal = SIGKILL,
    ) {
        $this->port ??= self::freePort();
        $this->url = "http://127.0.0.1:$this->port";
        $this->log = tmpfile();
        $command = str_replace('PORT', (string) $this->port, $command);
        $this->handle = proc_open($command, [1 => $this->log, 2 => $this->log], $pipes, null, $env + [
            'PATH' => getenv('PATH') . ':/usr/sbin',
        ]);
        for ($tries = 0; !@stream_socket_client("tcp://127.0.0.1:$this->port"); $tries++) {
            if ($tries > 3000 || !proc_get_status($this->handle)['running']) {
                rewind($this->log);
                throw new \RuntimeException("$command[0] did not start: " . stream_get_contents($this->log));
            }
            usleep(10_000);
        }
    }

    public function __destruct()
    {
        $this->stop();
    }

    public static function freePort(): int
    {
        return (int) explode(':', stream_socket_get_name(stream_socket_server('tcp://127.0.0.1:0'), false))[1];
    }

    public static function redis(): self
    {
        return new self(['redis-server', '--bind', '127.0.0.1', '--port', 'PORT', '--save', '']);
    }

    public static function ratewell(array $flags = [], ?int $port = null): self
    {
        $binary = getenv('RATEWELL_BINARY') ?: __DIR__ . '/../../../target/debug/ratewell';
        return new self([$binary, 'serve', '--listen', '127.0.0.1:PORT', '--store-timeout', '30s', ...$flags], $port);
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
