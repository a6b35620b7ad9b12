<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Log;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Spool;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;

/**
 * What Redis has yet to hear of: the usage of quotas, and settlements. An entry in the spool is an item's shard, the
 * ending of its name, its limit, its cost, its hold, its other options and its time.
 *
 * @internal
 * @psalm-type Entry = array{int, string, string, int, ?string, string, int}
 */
final class Backlog
{
    public function __construct(
        private readonly Spool $spool,
        private readonly Connector $redis,
        private readonly Script $script,
        private readonly Log $log,
    ) {
    }

    /**
     * Keeps the quotas among these items that Redis surely has not got.
     *
     * @param string $operation check, reserve, record or refund.
     * @param list<Item> $items
     * @param array<string, int> $times
     */
    public function keepUsage(string $operation, array $items, array $times): void
    {
        $entries = [];
        foreach ($items as $item) {
            if ($item->limit->calendar === null || $item->origin?->isLookOnly || $this->script->mayHaveApplied($item)) {
                continue;
            }
            $isRefund = $operation === 'refund';
            $at = $isRefund && $item->options !== '' ? (int) substr($item->options, strlen(' at=')) : self::now();
            // A quota that stored format 1 named otherwise must still be carried over first.
            $former = [];
            $options = preg_match('/ was=\S+/', $item->limit->argument, $former) === 1 ? $former[0] : '';
            $options .= $operation === 'reserve' ? ' until=' . ($at + $times['ttl']) : '';
            $entries[] = self::entry($item, $isRefund ? -$item->cost : $item->cost, $options, $at);
        }
        $this->spool->append($entries);
    }

    /** @param list<Item> $items Each with its actual cost. */
    public function keepSettlement(array $items): void
    {
        $entry = static fn (Item $item): array => self::entry($item, $item->cost, $item->options, self::now());
        $this->spool->append(array_map($entry, $items));
    }

    /** It throws only if the one Redis gave no reply, so that the request waits for it just once. */
    public function send(): void
    {
        $this->spool->drain($this->sendSegment(...));
    }

    /**
     * A call's id follows from the segment and the shard, so a second try has the same.
     *
     * @param list<list<mixed>> $entries
     * @return list<list<mixed>>
     */
    private function sendSegment(array $entries, string $segment): array
    {
        [$isSharded, $byShard, $left] = [$this->redis->isSharded(), [], []];
        /** @var Entry $entry */
        foreach ($entries as $entry) {
            $byShard[$entry[0]][] = $entry;
        }
        $failures = 0;
        foreach ($byShard as $shard => $own) {
            try {
                // A node that is down may cost a time-out for each of its shards.
                if ($failures < 2 && $this->spool->hasTime()) {
                    $this->sendShard($own, "$segment $shard");
                } else {
                    array_push($left, ...$own);
                }
            } catch (MisuseException $error) {
                $this->log->finding('usage in the spool cannot be read, and is dropped: ' . $error->getMessage());
            } catch (UnavailableException $error) {
                if (!$isSharded && $error->reply === null) {
                    throw $error->beforeSending();
                }
                $failures += $error->mayHaveRun ? 1 : 0;
                array_push($left, ...$own);
            }
        }
        return $left;
    }

    /** @param list<Entry> $entries */
    private function sendShard(array $entries, string $name): void
    {
        /** @var non-empty-list<Item> $items */
        foreach (array_chunk(self::addedUp($entries), Request::MAX_ITEMS) as $place => $items) {
            $this->script->writeBack($items, substr(hash('sha256', "$name $place"), 0, 32));
        }
    }

    /**
     * Charges to one key and window become one item. Holds stay apart, and in order.
     *
     * @param list<Entry> $entries
     * @return list<Item>
     */
    private static function addedUp(array $entries): array
    {
        [$limits, $sums] = [[], []];
        foreach ($entries as $place => [$shard, $ending, $text, $cost, $hold, $options, $at]) {
            $limit = $limits[$text] ??= StoredLimit::fromSpelledOut($text) ?? throw new MisuseException('no limit');
            $name = $hold === null ? "$ending $text " . (string) $limit->calendar?->windowAt($at)[1] : "$place";
            $before = $sums[$name] ?? null;
            if ($before !== null && abs($before['cost'] + $cost) > Rate::MAX_COUNT) {
                [$name, $before] = ["$place", null];
            }
            $sums[$name] = [
                'item' => new Item($limit, $shard, $ending, 0, $options, $hold),
                'cost' => $cost + ($before['cost'] ?? 0),
                'first' => min($at, $before['first'] ?? $at),
                'last' => max($at, $before['last'] ?? $at),
            ];
        }
        $items = [];
        foreach ($sums as ['item' => $item, 'cost' => $cost, 'first' => $first, 'last' => $last]) {
            $options = $item->options . ($cost < 0 ? " back=1 at=$last" : " at=$first");
            $items[] = new Item($item->limit, $item->shard, $item->ending, abs($cost), $options, $item->hold);
        }
        return $items;
    }

    /** @return Entry */
    private static function entry(Item $item, int $cost, string $options, int $at): array
    {
        return [$item->shard, $item->ending, $item->limit->spelledOut(), $cost, $item->hold, $options, $at];
    }

    private static function now(): int
    {
        return (int) (microtime(true) * 1e6);
    }
}
