<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Ratewell\MisuseException;

/**
 * phpredis, to one node.
 *
 * @internal
 */
final class PhpRedisLink implements Link
{
    /** The one to use, or null if that must be found out. */
    private ?\Redis $current = null;
    private int $database = 0;
    /** @var ?\Closure(): \Redis Connects as the application did, but for its TLS options, which phpredis does not tell. */
    private ?\Closure $connectAlike = null;

    public function __construct(private readonly \Redis $given)
    {
    }

    public function isCluster(): bool
    {
        return false;
    }

    public function connect(int $slot, ?string $key): void
    {
        $this->connected();
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments, int $slot): mixed
    {
        $redis = $this->connected();
        if ($redis->getMode() !== \Redis::ATOMIC) {
            throw new MisuseException('the connection is in a transaction or a pipeline; call exec() first');
        }
        $reply = $redis->rawCommand($command, $script, \count($keys), ...$keys, ...$arguments);
        return $reply === false ? throw new ErrorReply(rtrim((string) $redis->getLastError(), "\0")) : $reply;
    }

    /** After a time-out phpredis keeps the socket, and would give the late reply to the next command. */
    public function close(): void
    {
        [$redis, $this->current] = [$this->current, null];
        try {
            $selected = $redis?->getDbNum();
            $this->database = is_int($selected) ? $selected : $this->database;
            $redis?->close();
            // phpredis connects again by itself, but to database 0, and the application's next command would go there.
            if ($redis === $this->given && $this->database !== 0) {
                $redis->select($this->database);
            }
        } catch (\RedisException) {
            // phpredis has closed it.
        }
    }

    private function connected(): \Redis
    {
        return $this->current ??= $this->connectAlike === null ? $this->firstUse() : $this->afterFailure();
    }

    /** The settings are read now, since phpredis tells them only while it is connected. */
    private function firstUse(): \Redis
    {
        $given = $this->given;
        if (!$given->isConnected()) {
            throw new \RedisException('the connection is not open');
        }
        [$host, $port, $login] = [$given->getHost(), $given->getPort(), $given->getAuth()];
        [$timeout, $readTimeout] = [(float) $given->getTimeout(), $given->getReadTimeout()];
        $this->database = (int) $given->getDbNum();
        $this->connectAlike = static function () use ($host, $port, $login, $timeout, $readTimeout): \Redis {
            $redis = new \Redis();
            $redis->connect($host, $port, $timeout, null, 0, $readTimeout);
            if ($login !== null && $login !== false) {
                $redis->auth($login);
            }
            return $redis;
        };
        return $given;
    }

    /** Once it has failed to connect again, phpredis never tries more. A worker must still recover. */
    private function afterFailure(): \Redis
    {
        $redis = $this->connectAlike === null || $this->given->isConnected() ? $this->given : ($this->connectAlike)();
        if ($this->database !== 0 && $redis->select($this->database) !== true) {
            throw new \RedisException("cannot select database $this->database");
        }
        return $redis;
    }
}
