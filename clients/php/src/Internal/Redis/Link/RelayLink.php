<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Relay\Relay;

/**
 * Relay, to one node. It connects again by itself.
 *
 * @internal
 */
final class RelayLink implements Link
{
    public function __construct(private readonly Relay $relay, private readonly Timeout $timeout)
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
        RawCommand::requireNoTransaction($this->relay);
        $this->timeout->putOn($this->relay);
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments): mixed
    {
        return RawCommand::evaluate($this->relay, $command, $script, $keys, $arguments);
    }

    /** Relay's connections are persistent by default, and close() leaves those open. */
    public function close(): void
    {
        $this->relay->pclose();
        $this->relay->close();
    }
}
