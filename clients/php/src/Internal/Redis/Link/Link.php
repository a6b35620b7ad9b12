<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * What Ratewell needs of a Redis library. A link sends a command at most once, and leaves out the connection's prefix,
 * serializer and compression. Each use starts with connect().
 *
 * @internal
 */
interface Link
{
    public function isCluster(): bool;

    /** A name for the node that has this slot, as far as that is known. */
    public function node(int $slot): string;

    /**
     * Puts our time-out on the slot's connection, and opens it if need be. A failure here shows that nothing was sent.
     *
     * @param ?string $key One in the slot, if knowing that is worth a command of its own.
     */
    public function connect(int $slot, ?string $key): void;

    /**
     * @param 'EVAL'|'EVALSHA' $command
     * @param list<string> $keys
     * @param list<string> $arguments
     * @throws ErrorReply Or, if there was no reply, the library's own exception.
     */
    public function evaluate(string $command, string $script, array $keys, array $arguments): mixed;

    /** Makes sure that a reply which is still to come reaches nobody. The next command connects again. */
    public function close(): void;
}
