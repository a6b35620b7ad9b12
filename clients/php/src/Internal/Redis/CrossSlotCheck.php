<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\FailurePolicy;
use Ratewell\OnFailure;
use Ratewell\UnavailableException;

/**
 * A check whose keys no one call can reach. It cannot be atomic, so it peeks everywhere, charges everywhere, and
 * refunds if it has lost a race in between. When failing open, a key on a live node is still decided there.
 *
 * @internal
 */
final class CrossSlotCheck
{
    /** @var array<int, Result> What each item is told if the request is denied, by its place. */
    private array $ifDenied = [];
    /** @var array<int, array<int, Result>> The results of the groups that have been charged, by shard. */
    private array $charges = [];

    /** @param array<int, non-empty-array<int, Item>> $groups By shard, and then by their places in the request. */
    public function __construct(
        private readonly Script $script,
        private array $groups,
        private readonly FailurePolicy $policy,
    ) {
    }

    /**
     * @param array<string, int> $times
     * @return array<int, Result>
     */
    public function run(string $operation, array $times): array
    {
        // A turn must be booked under all of its limits at once, so a waiter here books none.
        $waiting = isset($times['wait']) ? ['wait' => 0] : [];
        $denying = $this->peek($waiting);
        // A charge that is about to be refunded must not fill a limit that has lock-outs, so those come last.
        $locking = array_keys(array_filter($this->groups, self::canLockOut(...)));
        $others = array_diff(array_keys($this->groups), $locking);
        // Only a check starts a lock-out or moves a quota's window, so such a group is checked though it has denied.
        $changing = [...$locking, ...array_keys(array_filter($this->groups, self::hasQuota(...)))];
        try {
            foreach ($denying === [] ? [...$others, ...$locking] : array_intersect($denying, $changing) as $shard) {
                if (!$this->charge($operation, $shard, $waiting + $times) && $denying === []) {
                    break;
                }
            }
        } finally {
            $isAllowed = count($this->charges) === count($this->groups);
            if (!$isAllowed) {
                $this->refund();
            }
        }
        return $isAllowed ? array_replace($this->ifDenied, ...$this->charges) : $this->ifDenied;
    }

    /**
     * @param array<string, int> $times
     * @return list<int> The shards that deny.
     */
    private function peek(array $times): array
    {
        $denying = [];
        foreach ($this->groups as $shard => $group) {
            /** @var non-empty-array<int, Item> $looks */
            $looks = array_map(static fn (Item $item): Item => $item->plain($item->cost), $group);
            $results = $this->ask('peek', $shard, $looks, $times);
            $this->ifDenied += $results;
            $denying = self::allAllow($group, $results) ? $denying : [...$denying, $shard];
        }
        return $denying;
    }

    /** @param array<string, int> $times */
    private function charge(string $operation, int $shard, array $times): bool
    {
        $group = $this->groups[$shard];
        $results = $this->ask($operation, $shard, $group, $times);
        if (isset($this->groups[$shard]) && self::allAllow($group, $results)) {
            $this->charges[$shard] = $results;
        } else {
            $this->ifDenied = $results + $this->ifDenied;
        }
        return self::allAllow($group, $results);
    }

    private function refund(): void
    {
        foreach ($this->charges as $shard => $results) {
            $items = [];
            foreach ($this->groups[$shard] as $place => $item) {
                // A shadow that had no room was not charged.
                $item = $results[$place]->allowed === 1 || $item->hold !== null ? $item : $item->plain(0);
                $items[] = $item->with($item->hold === null ? " at={$results[$place]->at}" : ' actual=0');
            }
            try {
                $this->script->run($items[0]->hold === null ? 'refund' : 'settle', $items);
            } catch (UnavailableException) {
                // A lost refund leaves the charge, which admits nobody wrongly.
            }
        }
    }

    /**
     * When failing open, a group that gets no answer is left out from then on, unless it is the last.
     *
     * @param non-empty-array<int, Item> $items
     * @param array<string, int> $times
     * @return array<int, Result>
     */
    private function ask(string $operation, int $shard, array $items, array $times): array
    {
        try {
            $results = $this->script->run($operation, array_values($items), $times)->results;
            return array_combine(array_keys($items), $results);
        } catch (UnavailableException $error) {
            $choice = $this->policy->chooseFor($error, $items);
            if ($choice !== OnFailure::Allow || count($this->groups) === 1) {
                throw $error;
            }
            $this->policy->carryOut($choice, $error);
            unset($this->groups[$shard]);
            return array_fill_keys(array_keys($items), Result::unanswered($error->getMessage()));
        }
    }

    /** @param array<int, Item> $group */
    private static function canLockOut(array $group): bool
    {
        return array_filter($group, static fn (Item $item): bool => $item->limit->lockout !== []) !== [];
    }

    /** @param array<int, Item> $group */
    private static function hasQuota(array $group): bool
    {
        return array_filter($group, static fn (Item $item): bool => $item->limit->calendar !== null) !== [];
    }

    /**
     * @param array<int, Item> $group
     * @param array<int, Result> $results
     */
    private static function allAllow(array $group, array $results): bool
    {
        $enforced = array_filter($group, static fn (Item $item): bool => !$item->isShadow);
        return !in_array(0, array_column(array_intersect_key($results, $enforced), 'allowed'), true);
    }
}
