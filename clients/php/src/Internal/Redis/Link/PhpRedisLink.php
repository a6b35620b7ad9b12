<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * phpredis, to one node.
 *
 * @internal
 */
final class PhpRedisLink implements Link
{
    /** @var ?\Redis The one to use, or null if that must be found out. */
    private ?object $current = null;
    private ?PhpRedisSettings $settings = null;
    /** Whether we keep off the application's connection, and have one of our own. */
    private bool $keepsApart = false;

    /** @param \Redis $given */
    public function __construct(private readonly object $given, private readonly Timeout $timeout)
    {
    }

    public function isCluster(): bool
    {
        return false;
    }

    public function node(int $slot): string
    {
        return '';
    }

    public function connect(int $slot, ?string $key): void
    {
        $redis = $this->current ?? $this->given;
        RawCommand::requireNoTransaction($redis);
        $this->timeout->putOn($redis);
        $this->current ??= $this->settings === null ? $this->firstUse() : $this->afterFailure($this->settings);
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments): mixed
    {
        return RawCommand::evaluate($this->current ?? $this->given, $command, $script, $keys, $arguments);
    }

    /** After a time-out phpredis keeps the socket, and would give the late reply to the next command. */
    public function close(): void
    {
        [$redis, $this->current] = [$this->current, null];
        if ($redis === null || $this->settings === null || !$redis->isConnected()) {
            return;
        }
        $this->settings->database = (int) $redis->getDbNum();
        $redis->close();
        if ($redis === $this->given && $this->wouldLoseDatabase($this->settings)) {
            $redis->select($this->settings->database);
        }
    }

    /** @return \Redis */
    private function firstUse(): object
    {
        if (!$this->openGiven()) {
            $cause = RawCommand::lastError($this->given);
            throw new \RedisException('the connection is not open' . ($cause === '' ? '' : ": $cause"));
        }
        $settings = $this->settings = new PhpRedisSettings($this->given);
        // A time-out of ours must not send the application's own commands to another database.
        $this->keepsApart = $this->wouldLoseDatabase($settings);
        $own = $this->keepsApart ? $settings->connectUnlessRefused($this->timeout) : null;
        $this->keepsApart = $own !== null;
        return $own ?? $this->given;
    }

    /**
     * Once it has failed to connect again, phpredis never tries more. A worker must still recover.
     *
     * @return \Redis
     */
    private function afterFailure(PhpRedisSettings $settings): object
    {
        return !$this->keepsApart && $this->openGiven()
            ? $settings->selectOn($this->given)
            : $settings->connect($this->timeout);
    }

    /**
     * Asking for the host makes phpredis connect and log in, but it does not tell Redis's answer to the login. A Redis
     * that refuses one leaves the socket open, and one with too many clients has closed it by the second try.
     */
    private function openGiven(): bool
    {
        /** @var \Closure(): (string|false) $host */
        $host = fn (): mixed => $this->given->getHost();
        for ($tries = 0; $host() === false; $tries++) {
            if (!$this->given->isConnected()) {
                return false;
            }
            if ($tries === 1) {
                throw new \RedisException(Diagnosis::REFUSED_LOGIN);
            }
        }
        return true;
    }

    /** phpredis 5 opens a closed connection again on database 0. */
    private function wouldLoseDatabase(PhpRedisSettings $settings): bool
    {
        return $settings->database !== 0 && (int) phpversion('redis') < 6;
    }
}
