<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Check;
use Ratewell\Internal\Rules\Resolver;
use Ratewell\Limit;
use Ratewell\MisuseException;

/**
 * A caller's checks as the script's items. A limit is one item, and a rule has one for each of its key's limits.
 *
 * @internal
 */
final class Request
{
    public const MAX_ITEMS = 64;

    /** @var non-empty-list<Item> */
    public readonly array $items;
    /** @var list<int> Which of the caller's checks each item is from. */
    public readonly array $numbers;
    /** @var list<string> What headers and results call each item. */
    public readonly array $labels;

    /**
     * @param list<Item|Resolver> $checks
     * @param int $ahead As for Resolver::items().
     */
    public function __construct(private readonly array $checks, string $operation, bool $waits, int $ahead = 0)
    {
        [$items, $numbers] = [[], []];
        foreach ($checks as $number => $check) {
            $own = $check instanceof Item ? [$check] : $check->items($ahead);
            // Units cannot be added to slots or taken from them, so these two are for a rule's rates.
            if ($operation === 'record' || $operation === 'refund') {
                $own = array_filter($own, static fn (Item $item): bool => !$item->limit->isConcurrent) ?: $own;
            }
            array_push($items, ...$own);
            $numbers = array_pad($numbers, \count($items), $number);
        }
        $most = $waits ? intdiv(self::MAX_ITEMS, 2) : self::MAX_ITEMS;
        if ($items === [] || \count($items) > $most) {
            throw new MisuseException("checks must have 1 to $most entries, not " . \count($items));
        }
        $labels = StoredLimit::labels(array_column($items, 'limit'));
        $label = static fn (Item $item, string $usual): string => $item->origin->label ?? $usual;
        /** @var list<int> $numbers */
        [$this->items, $this->numbers, $this->labels] = [$items, $numbers, array_map($label, $items, $labels)];
    }

    public static function item(Check $check, Limit $limit, KeyNames $names): Item
    {
        $key = self::key($check);
        return new Item(
            $check->visitor?->isPreflight ? $limit->stored()->forPreflights() : $limit->stored(),
            $names->shard($key),
            KeyNames::ending($key, $check->isSecret()),
            Item::cost($check->cost ?? 1),
            $check->at === null ? '' : " at=$check->at",
        );
    }

    private static function key(Check $check): string
    {
        $key = $check->key();
        return \is_string($key) && $key !== ''
            ? $key
            : throw new MisuseException('key must be a whole number, or a string that is not empty');
    }

    /** The same checks, once so many microseconds have passed. */
    public function later(int $ahead): self
    {
        return new self($this->checks, 'peek', false, $ahead);
    }

    /** @return list<Item> */
    public function itemsUnderOtherLimits(): array
    {
        $others = static fn (Item|Resolver $it): array => $it instanceof Item ? [] : $it->itemsUnderOtherLimits();
        return array_merge(...array_map($others, $this->checks));
    }

    /** @param \Closure(Item): bool $holds */
    public function hasAny(\Closure $holds): bool
    {
        return array_filter($this->items, $holds) !== [];
    }

    public function isBlocked(): bool
    {
        return $this->hasAny(static fn (Item $item): bool => $item->origin?->blockedFor !== null);
    }

    /** In microseconds from now, when the first of its keys' temporary overrides ends. */
    public function changesIn(): ?int
    {
        $times = array_filter(array_map(static fn (Item $item): ?int => $item->origin?->changesIn, $this->items));
        return $times === [] ? null : min($times);
    }
}
