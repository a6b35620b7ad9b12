<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Log;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Spool;
use Ratewell\UnavailableException;

/**
 * What one request does for Redis every two seconds: it sweeps out quotas and lock-outs that have ended, and notices
 * lost data. Twin of store/redis/upkeep.rs.
 *
 * @internal
 * @psalm-type State array{id: string, count: int, markedAt: int, shard: int}
 */
final class Upkeep
{
    /** The sweep goes on for this many nanoseconds, and the next starts where it stopped. */
    private const BUDGET = 10_000_000;
    private const MARKER_SECONDS = 3_600;

    /** Stores a count, and gives the one that was there. */
    private const MARK = <<<'LUA'
        local before = tonumber(redis.call("MGET", KEYS[1])[1]) or 0
        redis.call("PSETEX", KEYS[1], ARGV[2], ARGV[1])
        return before
        LUA;

    /** @var State */
    private array $state = ['id' => '', 'count' => 0, 'markedAt' => 0, 'shard' => 0];

    public function __construct(
        private readonly Connector $redis,
        private readonly KeyNames $names,
        private readonly Log $log,
    ) {
    }

    public function run(Spool $spool): void
    {
        $hasRun = false;
        $spool->changeNote(function (string $note) use (&$hasRun): string {
            /** @var ?State $noted */
            $noted = json_decode($note, true);
            $this->state = $noted ?? $this->state;
            $this->attempt($this->sweep(...));
            $this->attempt($this->lookForLoss(...));
            $hasRun = true;
            return (string) json_encode($this->state);
        });
        if (!$hasRun) {
            $this->state['shard'] = mt_rand(0, $this->names->shards - 1);
            $this->attempt($this->sweep(...));
        }
    }

    private function attempt(\Closure $work): void
    {
        try {
            $work();
        } catch (UnavailableException) {
            // The next turn tries again, and the requests themselves report an outage.
        }
    }

    private function sweep(): void
    {
        $script = (string) file_get_contents(__DIR__ . '/sweep.lua');
        [$end, $shards] = [hrtime(true) + self::BUDGET, $this->names->shards];
        // Other shards' tags take PHP long to work out.
        $atOnce = $shards === KeyNames::DEFAULT_SHARDS && !$this->redis->isSharded() ? $shards : 1;
        for ($swept = 0; $swept < $shards && hrtime(true) < $end;) {
            $first = $this->state['shard'] % $shards;
            // A node that is down must not keep the sweep from the others.
            $this->state['shard'] = $first + 1;
            try {
                $hasMore = $this->sweepShards($script, $atOnce === 1 ? [$first] : range(0, $shards - 1));
            } catch (UnavailableException $error) {
                $atOnce = $atOnce > 1 && $error->hasCode('CROSSSLOT') ? 1 : throw $error;
                $hasMore = true;
            }
            $this->state['shard'] -= $hasMore ? 1 : 0;
            $swept += $hasMore ? 0 : $atOnce;
        }
    }

    /**
     * Says whether more of their keys may have ended.
     *
     * @param non-empty-list<int> $shards
     */
    private function sweepShards(string $script, array $shards): bool
    {
        $indexes = array_map(fn (int $shard): string => $this->names->head($shard) . 'kept', $shards);
        $arguments = [(string) $this->names->shards];
        /** @var array{int, int, int} $reply */
        $reply = $this->redis->evaluate('EVAL', $script, $indexes, $arguments, $this->names->slot($shards[0]));
        [$hasMore, $isFull, $lostKeys] = $reply;
        if ($isFull === 1) {
            $this->log->finding(
                'Redis has as many quotas and lock-outs as are kept safe from eviction, so new ones get an expiry; '
                . 'you have over a million, or a client is making up keys',
            );
        }
        if ($lostKeys !== 0) {
            $this->log->finding(
                'Redis has lost quotas or lock-outs, which start from zero; an allkeys policy evicts them',
            );
        }
        return $hasMore === 1;
    }

    /** If Redis has less of a count than it once confirmed, it has lost data. */
    private function lookForLoss(): void
    {
        ['count' => $count, 'markedAt' => $markedAt] = $this->state;
        $id = $this->state['id'] = $this->state['id'] ?: bin2hex(random_bytes(16));
        $marker = [$this->names->common("marker:$id")];
        $arguments = [(string) ($count + 1), (string) (self::MARKER_SECONDS * 1_000)];
        $before = (int) $this->redis->evaluate('EVAL', self::MARK, $marker, $arguments, KeyNames::COMMON_SLOT);
        if ($before < $count && time() < $markedAt + self::MARKER_SECONDS) {
            $this->log->finding(
                'Redis has lost data, by a flush, a restart, a failover or eviction; that usage starts from zero',
            );
        }
        $this->state = ['count' => $count + 1, 'markedAt' => time()] + $this->state;
    }
}
