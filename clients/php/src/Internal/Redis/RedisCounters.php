<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Decision;
use Ratewell\Internal\FailurePolicy;
use Ratewell\Internal\Laravel\Counter;
use Ratewell\Internal\Laravel\Counters;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\OnFailure;
use Ratewell\UnavailableException;

/**
 * Laravel's counters in Redis.
 *
 * @internal
 */
final class RedisCounters implements Counters
{
    /** Of counters.lua. scripts/assemble-script writes it. */
    private const SHA = '7459634d732ed00b7f69d6e0fdfc9eec0aaa00df';
    /** A longer window would be more microseconds than Lua can count. */
    private const LONGEST_SECONDS = 100 * 366 * 86_400;

    public function __construct(
        private readonly Connector $redis,
        private readonly KeyNames $names,
        private readonly FailurePolicy $policy,
    ) {
    }

    public function hit(string $site, array $counters): Decision
    {
        try {
            return new Decision(allowed: $this->hitInAnySlots($site, $counters));
        } catch (UnavailableException $error) {
            $choice = $this->policy->choose($error, false);
            $this->policy->carryOut($choice, $error);
            $allows = $choice === OnFailure::Allow;
            $reason = $allows ? null : 'store';
            return new Decision($allows, degraded: true, failure: $error->getMessage(), reason: $reason);
        }
    }

    /** @param non-empty-list<Counter> $counters */
    private function hitInAnySlots(string $site, array $counters): bool
    {
        try {
            if (\count($counters) === 1 || !$this->redis->isSharded()) {
                return $this->hitAtOnce($site, $counters);
            }
        } catch (UnavailableException $error) {
            $error->hasCode('CROSSSLOT') || throw $error;
        }
        // No call reaches two slots. So all are looked at first, and hits are taken back only after a lost race.
        foreach ($counters as $counter) {
            if (!$this->hitAtOnce($site, [$counter], 0)) {
                return false;
            }
        }
        foreach ($counters as $place => $counter) {
            if (!$this->hitAtOnce($site, [$counter])) {
                foreach (\array_slice($counters, 0, $place) as $hit) {
                    $this->hitAtOnce($site, [new Counter($hit->key, -(int) $hit->hits, $hit->secondsLeft)]);
                    $hit->count -= (int) $hit->hits;
                }
                return false;
            }
        }
        return true;
    }

    /**
     * @param non-empty-list<Counter> $counters
     * @param ?int $hits In place of the counters' own.
     */
    private function hitAtOnce(string $site, array $counters, ?int $hits = null): bool
    {
        [$keys, $arguments] = [[], []];
        foreach ($counters as $counter) {
            $head = $this->names->head($this->names->shard($counter->key));
            $ending = KeyNames::ending($counter->key);
            $keys[] = "{$head}laravel/" . rawurlencode($site) . $ending;
            $length = (int) (max(0.001, min($counter->seconds, self::LONGEST_SECONDS)) * 1e6);
            $former = $counter->most === null ? '' : $head . $counter->asLimit()->stored()->identity . $ending;
            $most = $counter->most === null ? -1 : max(0, $counter->most);
            array_push($arguments, (string) ($hits ?? $counter->hits), "$length", "$most", $former);
        }
        $slot = $this->names->slot($this->names->shard($counters[0]->key));
        /** @var list<int>|string|int|null $reply */
        $reply = $this->redis->evaluateFile('counters.lua', self::SHA, $keys, $arguments, $slot);
        if (!\is_array($reply) || \count(array_filter($reply, is_int(...))) !== 1 + 2 * \count($counters)) {
            throw $this->redis->wrongReply();
        }
        foreach ($counters as $place => $counter) {
            [$counter->count, $counter->secondsLeft] = [$reply[2 * $place + 1], $reply[2 * $place + 2] / 1e6];
        }
        return $reply[0] === 1;
    }
}
