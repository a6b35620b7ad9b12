<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * How the application connected with phpredis, so that we can do the same. phpredis tells this only while it is
 * connected, and never tells its TLS options.
 *
 * @internal
 */
final class PhpRedisSettings
{
    public int $database;
    private readonly string $host;
    private readonly int $port;
    private readonly mixed $login;
    private readonly float $readTimeout;

    /** @param \Redis $redis */
    public function __construct(object $redis)
    {
        $this->host = $redis->getHost();
        $this->port = $redis->getPort();
        $this->login = $redis->getAuth();
        $this->readTimeout = $redis->getReadTimeout();
        $this->database = (int) $redis->getDbNum();
    }

    public function connect(Timeout $timeout): \Redis
    {
        $seconds = $timeout->replaces($this->readTimeout) ? $timeout->seconds : $this->readTimeout;
        $redis = new \Redis();
        $redis->connect($this->host, $this->port, $seconds, null, 0, $seconds);
        if ($this->login !== null && $this->login !== false) {
            // If the port wants TLS, this fails before the password is sent in the clear.
            try {
                RawCommand::evaluate($redis, 'EVAL', 'return 1', [], []);
            } catch (ErrorReply) {
                // Redis has answered that it wants the login.
            }
            $redis->auth($this->login);
        }
        return $this->selectOn($redis);
    }

    /** Gives null for a failure that comes at once, as when the application's connection has TLS options. */
    public function connectUnlessRefused(Timeout $timeout): ?\Redis
    {
        $start = hrtime(true);
        try {
            return $this->connect($timeout);
        } catch (\RedisException $error) {
            return $timeout->hasRunOutSince($start) ? throw $error : null;
        }
    }

    /**
     * @template T of \Redis
     * @param T $redis
     * @return T
     */
    public function selectOn(object $redis): object
    {
        if ($this->database !== 0 && $redis->select($this->database) !== true) {
            throw new \RedisException("cannot select database $this->database: " . RawCommand::lastError($redis));
        }
        return $redis;
    }
}
