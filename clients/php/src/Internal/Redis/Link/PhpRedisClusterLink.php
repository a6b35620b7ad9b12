<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Ratewell\MisuseException;

/**
 * phpredis, to a Cluster. It follows redirections by itself.
 *
 * @internal
 */
final class PhpRedisClusterLink implements Link
{
    public function __construct(private readonly \RedisCluster $cluster)
    {
    }

    public function isCluster(): bool
    {
        return true;
    }

    /** phpredis connects only with a command, and does not say whether one that failed was sent. */
    public function connect(int $slot, ?string $key): void
    {
        if ($key !== null) {
            $this->evaluate('EVAL', 'return 1', [$key], [], $slot);
        }
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments, int $slot): mixed
    {
        $cluster = $this->cluster;
        if ($cluster->getMode() !== \Redis::ATOMIC) {
            throw new MisuseException('the connection is in a transaction; call exec() first');
        }
        // rawCommand() would leave the prefix out, but follows no redirection.
        $prefix = (string) $cluster->getOption(\Redis::OPT_PREFIX);
        $cluster->setOption(\Redis::OPT_PREFIX, '');
        try {
            $reply = $command === 'EVAL'
                ? $cluster->eval($script, [...$keys, ...$arguments], \count($keys))
                : $cluster->evalsha($script, [...$keys, ...$arguments], \count($keys));
        } finally {
            $cluster->setOption(\Redis::OPT_PREFIX, $prefix);
        }
        return $reply === false ? throw new ErrorReply(rtrim((string) $cluster->getLastError(), "\0")) : $reply;
    }

    public function close(): void
    {
        $this->cluster->close();
    }
}
