<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\FailurePolicy;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\UnavailableException;

/**
 * Sends a request in one call if it can. On Cluster, keys of different shards need a call each.
 *
 * @internal
 */
final class Router
{
    public function __construct(
        private readonly Connector $redis,
        private readonly Script $script,
        private readonly FailurePolicy $policy,
    ) {
    }

    /**
     * @param non-empty-list<Item> $items
     * @param array<string, int> $times
     */
    public function run(string $operation, array $items, array $times = []): Reply
    {
        $groups = [];
        foreach ($items as $place => $item) {
            $groups[$item->shard][$place] = $item;
        }
        if (\count($groups) === 1) {
            return $this->script->run($operation, $items, $times);
        }
        if (!$this->redis->isSharded()) {
            try {
                return $this->script->run($operation, $items, $times);
            } catch (UnavailableException $error) {
                // Some services are a Cluster behind one address, and say so only now.
                if (!$error->hasCode('CROSSSLOT')) {
                    throw $error;
                }
            }
        }
        $results = $operation === 'check' || $operation === 'reserve'
            ? (new CrossSlotCheck($this->script, $groups, $this->policy))->run($operation, $times)
            : $this->runOnEach($operation, $groups, $times);
        return Reply::joining($items, $results);
    }

    /**
     * A node that is down does not keep the others from their part.
     *
     * @param array<int, non-empty-array<int, Item>> $groups
     * @param array<string, int> $times
     * @return array<int, Result>
     */
    private function runOnEach(string $operation, array $groups, array $times): array
    {
        [$results, $failure] = [[], null];
        foreach ($groups as $group) {
            try {
                $reply = $this->script->run($operation, array_values($group), $times);
                $results += array_combine(array_keys($group), $reply->results);
            } catch (UnavailableException $error) {
                $failure ??= $error;
            }
        }
        return $failure === null ? $results : throw $failure;
    }
}
