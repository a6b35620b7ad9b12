<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Ratewell\MisuseException;

/**
 * How long our calls wait for Redis. A connection that has a time-out of its own keeps it, unless the user has chosen
 * one for us.
 *
 * @internal
 */
final class Timeout
{
    public const DEFAULT = 0.25;

    private const PHP_SETTING = 'default_socket_timeout';
    /** The number of this option in phpredis and in Relay. */
    private const READ_TIMEOUT = 3;

    public readonly float $seconds;
    /** What a connection with no time-out waits, which is usually a minute. */
    public readonly float $phpDefault;
    /** @var list<\Closure> */
    private array $undo = [];

    public function __construct(private readonly ?float $chosen)
    {
        $this->seconds = $chosen ?? self::DEFAULT;
        if (!($this->seconds > 0 && $this->seconds <= 60)) {
            throw new MisuseException('the timeout must be above 0 and at most 60 seconds');
        }
        $this->phpDefault = (int) ini_get(self::PHP_SETTING);
    }

    /** Whether ours applies to a connection with this read time-out. */
    public function replaces(float $own): bool
    {
        return $this->chosen !== null || $own <= 0 || $own === $this->phpDefault;
    }

    /** @param int|float $start By hrtime(). A socket's timer can end a little early. */
    public function hasRunOutSince(int|float $start): bool
    {
        return (hrtime(true) - $start) / 1e9 >= 0.9 * $this->seconds;
    }

    /**
     * Limits the wait on a socket that the call opens where we cannot reach it, as in the user's closure. PHP takes
     * only whole seconds for that.
     */
    public function beginCall(): void
    {
        $before = \function_exists('ini_set') ? ini_set(self::PHP_SETTING, (int) ceil($this->seconds)) : false;
        if ($before !== false) {
            $this->atEndOfCall(static fn (): mixed => ini_set(self::PHP_SETTING, $before));
        }
    }

    /** Leaves everything as the call found it. */
    public function endCall(): void
    {
        [$steps, $this->undo] = [$this->undo, []];
        foreach ($steps as $step) {
            $step();
        }
    }

    public function atEndOfCall(\Closure $step): void
    {
        $this->undo[] = $step;
    }

    /**
     * Puts ours on a connection of phpredis or Relay for this call, if it applies.
     *
     * @param \Redis $redis
     */
    public function putOn(object $redis): void
    {
        $own = self::of($redis);
        if (!$this->replaces($own)) {
            // A socket from the pool of pconnect() still has the time-out of whoever opened it.
            $redis->setOption(self::READ_TIMEOUT, $own);
            return;
        }
        $redis->setOption(self::READ_TIMEOUT, $this->seconds);
        // A time-out of 0 stands for PHP's default only until it is set. After that it would end every read at once.
        $this->atEndOfCall(fn (): bool => $redis->setOption(self::READ_TIMEOUT, $own ?: $this->phpDefault));
    }

    /** @param resource $socket */
    public function putOnSocket($socket, float $own): void
    {
        self::set($socket, $this->seconds);
        $this->atEndOfCall(static fn (): bool => self::set($socket, $own));
    }

    /** @param \Redis|\RedisCluster $redis */
    public static function of(object $redis): float
    {
        /** @var float */
        return $redis->getOption(self::READ_TIMEOUT);
    }

    /** @param resource $socket It may have been closed. */
    public static function set($socket, float $seconds): bool
    {
        $whole = floor($seconds);
        return \is_resource($socket) && stream_set_timeout($socket, (int) $whole, (int) (($seconds - $whole) * 1e6));
    }
}
