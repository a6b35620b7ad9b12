<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * phpredis, to a Cluster. It follows redirections by itself.
 *
 * Its sockets keep the time-outs that its constructor was given. If it was given none, ours goes straight on the
 * sockets that our own calls have opened.
 *
 * @internal
 */
final class PhpRedisClusterLink implements Link
{
    /** @var array<int, resource> Those that our calls have opened, by id. */
    private array $sockets = [];

    /** @param \RedisCluster $cluster */
    public function __construct(private readonly object $cluster, private readonly Timeout $timeout)
    {
    }

    public function isCluster(): bool
    {
        return true;
    }

    /** phpredis does not say which node has a slot. */
    public function node(int $slot): string
    {
        return "slot $slot";
    }

    public function connect(int $slot, ?string $key): void
    {
        RawCommand::requireNoTransaction($this->cluster);
        $own = Timeout::of($this->cluster);
        if ($this->timeout->replaces($own)) {
            $this->limitSockets($own ?: $this->timeout->phpDefault);
        }
        // phpredis connects only with a command, and does not say whether one that failed was sent.
        if ($key !== null) {
            $this->evaluate('EVAL', 'return 1', [$key], []);
        }
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments): mixed
    {
        $cluster = $this->cluster;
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
        return $reply === false ? throw new ErrorReply(RawCommand::lastError($cluster)) : $reply;
    }

    public function close(): void
    {
        $this->cluster->close();
    }

    private function limitSockets(float $own): void
    {
        $this->sockets = array_filter($this->sockets, is_resource(...));
        foreach ($this->sockets as $socket) {
            $this->timeout->putOnSocket($socket, $own);
        }
        $before = self::streams();
        $this->timeout->atEndOfCall(function () use ($before, $own): void {
            foreach (array_diff_key(self::streams(), $before) as $id => $socket) {
                Timeout::set($socket, $own);
                $this->sockets[$id] = $socket;
            }
        });
    }

    /** @return array<int, resource> */
    private static function streams(): array
    {
        return get_resources('stream') + get_resources('persistent stream');
    }
}
