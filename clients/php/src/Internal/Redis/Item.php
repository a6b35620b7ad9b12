<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\MisuseException;

/**
 * One limit on one key, as the script takes it.
 *
 * @internal
 */
final class Item
{
    /**
     * @param string $ending From KeyNames::ending().
     * @param string $options Others for the script, each with a space before it.
     * @param ?string $hold In a reservation, 32 hex digits.
     * @param ?Origin $origin If it is a rule's.
     * @param ?string $handle By which a list of accounts shows a key that Redis has only a hash of.
     */
    public function __construct(
        public readonly StoredLimit $limit,
        public readonly int $shard,
        public readonly string $ending,
        public readonly int $cost,
        public readonly string $options = '',
        public readonly ?string $hold = null,
        public readonly bool $isShadow = false,
        public readonly ?Origin $origin = null,
        public readonly ?string $handle = null,
    ) {
    }

    public static function cost(mixed $cost): int
    {
        return \is_int($cost) && $cost >= 0 && $cost <= Rate::MAX_COUNT
            ? $cost
            : throw new MisuseException('cost must be a whole number from 0 to ' . Rate::MAX_COUNT);
    }

    public function with(string $options): self
    {
        return $this->copy($this->cost, $options, $this->hold);
    }

    public function heldAs(string $hold): self
    {
        return $this->copy($this->cost, $this->options, $hold);
    }

    /** With no hold, and at this cost. */
    public function plain(int $cost): self
    {
        return $this->copy($cost, '', null);
    }

    private function copy(int $cost, string $options, ?string $hold): self
    {
        [$shard, $isShadow, $origin, $handle] = [$this->shard, $this->isShadow, $this->origin, $this->handle];
        return new self($this->limit, $shard, $this->ending, $cost, $options, $hold, $isShadow, $origin, $handle);
    }
}
