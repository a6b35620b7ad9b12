<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Ratewell\MisuseException;

/**
 * Calls a script through phpredis or Relay, with no prefix or serializer.
 *
 * @internal
 */
final class RawCommand
{
    /** What getMode() gives outside a transaction and a pipeline. */
    private const ATOMIC = 0;

    /** @param \Redis|\RedisCluster $redis */
    public static function requireNoTransaction(object $redis): void
    {
        if ($redis->getMode() !== self::ATOMIC) {
            throw new MisuseException('the connection is in a transaction or a pipeline; call exec() first');
        }
    }

    /**
     * @param \Redis $redis
     * @param list<string> $keys
     * @param list<string> $arguments
     */
    public static function evaluate(
        object $redis,
        string $command,
        string $script,
        array $keys,
        array $arguments,
    ): mixed {
        try {
            $reply = $redis->rawCommand($command, $script, \count($keys), ...$keys, ...$arguments);
        } catch (\Exception $error) {
            // These libraries throw for some error replies, and give false for the others.
            $isReply = preg_match('/^[A-Z]{3,} /', self::lastError($redis)) === 1
                && str_starts_with($error->getMessage(), self::lastError($redis));
            $reply = $isReply ? false : throw $error;
        }
        return $reply === false ? throw new ErrorReply(self::lastError($redis)) : $reply;
    }

    /** @param \Redis|\RedisCluster $redis */
    public static function lastError(object $redis): string
    {
        return rtrim((string) $redis->getLastError(), "\0");
    }
}
