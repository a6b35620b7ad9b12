<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * What Ratewell needs of a Redis library. A link sends a command at most once, and leaves out the connection's prefix,
 * serializer and compression.
 *
 * @internal
 */
interface Link
{
    public function isCluster(): bool;

    /**
     * Connects to the slot's node if need be. A failure here shows that nothing was sent.
     *
     * @param ?string $key One in the slot, if knowing that is worth a command of its own.
     */
    public function connect(int $slot, ?string $key): void;

    /**
     * @param 'EVAL'|'EVALSHA' $command
     * @param list<string> $keys
     * @param list<string> $arguments
     * @param int $slot The keys' Cluster slot.
     * @throws ErrorReply Or, if there was no reply, the library's own exception.
     */
    public function evaluate(string $command, string $script, array $keys, array $arguments, int $slot): mixed;

    /** Makes sure that a reply which is still to come reaches nobody. The next command connects again. */
    public function close(): void;
}
