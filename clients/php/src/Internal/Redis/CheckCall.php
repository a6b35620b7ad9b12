<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * A call of check.lua, which costs Redis a fraction of the same check in the portable script.
 *
 * @internal
 * @psalm-import-type Row from Result
 */
final class CheckCall
{
    public const FILE = 'check.lua';
    /** scripts/assemble-script writes it. */
    public const SHA = 'f9509710fccc70d05f0e290192456cf4a31028f0';

    /** @var list<string> */
    public array $keys = [];
    /** @var non-empty-list<string> */
    public array $arguments;
    public bool $hasQuota = false;
    /** @var list<array{CheckStep, int, list<int>}> Each key's step, cost and calendar edges. */
    private array $steps = [];

    /**
     * Null if the items need the portable script.
     *
     * @param non-empty-list<Item> $items
     * @param int $time In place of Redis's, or 0.
     * @param int $edgesAt The time for calendar quotas' edges.
     */
    public static function of(array $items, KeyNames $names, int $time, int $edgesAt): ?self
    {
        $call = new self();
        $call->arguments = ['', \pack('e2', $time, $names->shards)];
        foreach ($items as $item) {
            $step = $item->limit->checkStep($item->cost);
            $key = $names->head($item->shard) . $item->limit->identity . $item->ending;
            if ($step === null || $item->isShadow || $item->options !== '' || \in_array($key, $call->keys, true)) {
                return null;
            }
            $edges = $item->limit->calendar?->edgesNear($edgesAt) ?? [];
            $call->keys[] = $key;
            $call->arguments[1] .= $step->arguments($item->cost, $edges);
            $call->arguments[] = $item->handle ?? '';
            $call->hasQuota = $call->hasQuota || $edges !== [];
            $call->steps[] = [$step, $item->cost, $edges];
        }
        return $call;
    }

    /** @return ?non-empty-list<Row> Each item's, or null if this is not the script's reply. */
    public function rows(mixed $reply): ?array
    {
        $count = \count($this->steps);
        $results = \is_string($reply) ? \strlen($reply) / CheckStep::RESULT_BYTES : 0;
        if ($results !== $count && $results !== 2 * $count - 1) {
            return null;
        }
        $rows = [];
        foreach ($this->steps as $place => [$step, $cost, $edges]) {
            // A key that was tried and then charged has two results, and the later one counts.
            $number = $place + $count < $results ? $place + $count : $place;
            $rows[] = $step->row((string) $reply, $number * CheckStep::RESULT_BYTES, $cost, $edges);
        }
        /** @var non-empty-list<Row> */
        return $rows;
    }
}
