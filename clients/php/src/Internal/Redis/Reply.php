<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * The verdict on a request, and each item's own result.
 *
 * @internal
 */
final class Reply
{
    /**
     * @param list<Result> $results
     * @param ?string $failure If a node gave no answer, why.
     */
    public function __construct(
        public readonly Result $verdict,
        public readonly array $results,
        public readonly ?string $failure = null,
    ) {
    }

    /**
     * Joins results from several calls as the script does within one: the verdict is the denial with the longest wait,
     * or else the rate with the least that remains.
     *
     * @param list<Item> $items
     * @param array<int, Result> $results By their items' places.
     */
    public static function joining(array $items, array $results): self
    {
        ksort($results);
        $ranks = [];
        $failure = null;
        foreach ($results as $place => $result) {
            $item = $items[$place];
            $failure ??= $result->failure;
            $room = $result->allowed === 1
                ? [$item->limit->isConcurrent, $result->remaining]
                : [$result->slack()[0], 0];
            $isUnknown = $result->failure !== null && $result->allowed === 1;
            $ranks[] = [$item->isShadow, $isUnknown, $result->allowed, ...$room, $place];
        }
        $place = min($ranks)[5];
        $verdict = $items[$place]->isShadow ? $results[$place]->overruled() : $results[$place];
        // A block is the reason even when the longest wait is another limit's.
        if (\in_array('blocked', array_column($results, 'reason'), true)) {
            $verdict = $verdict->denied('blocked', 0, $verdict->retryAfter, $verdict->resetAfter);
        }
        return new self($verdict, array_values($results), $failure);
    }

    public function isAllowed(): bool
    {
        return $this->verdict->allowed === 1;
    }
}
