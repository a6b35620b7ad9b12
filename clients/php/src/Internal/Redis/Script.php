<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Grant;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;

/**
 * One call of the portable script, or of check.lua if that will do. It is sent again only after a refusal that says it
 * has done nothing.
 *
 * @internal
 * @psalm-import-type Row from Result
 */
final class Script
{
    private const FILE = 'ratewell.lua';
    /** scripts/assemble-script writes it. */
    private const SHA = 'd7396c06759fbb461c5573ca9e991069064efeac';

    /** If it is set, the next call runs only if the log of overrides ends with this record. */
    public ?string $overridesSeen = null;
    private bool $mustClaimShards;
    /** @var \WeakMap<Item, bool> The items that Redis has charged or refunded, or may have. */
    private \WeakMap $applied;

    public function __construct(private readonly Connector $redis, private readonly KeyNames $names)
    {
        // A claim is one more call for each request that PHP serves, so the default number makes none.
        $this->mustClaimShards = $names->shards !== KeyNames::DEFAULT_SHARDS;
        $this->applied = new \WeakMap();
    }

    public function mayHaveApplied(Item $item): bool
    {
        return $this->applied[$item] ?? false;
    }

    /**
     * @param non-empty-list<Item> $items On Cluster, all of one shard.
     * @param array<string, int> $times The operation's options.
     */
    public function run(string $operation, array $items, array $times = []): Reply
    {
        $isApplied = false;
        try {
            $reply = $this->call(\count($items), fn (int $now): Reply => $this->ask($operation, $items, $times, $now));
            $isApplied = $reply->isAllowed();
            return $reply;
        } catch (UnavailableException $error) {
            $isApplied = $error->mayHaveRun;
            throw $error;
        } finally {
            foreach ($isApplied && $operation !== 'peek' ? $items : [] as $item) {
                $this->applied[$item] = true;
            }
        }
    }

    /**
     * @param non-empty-list<Item> $items All of one shard.
     * @param string $id A second call with this one does nothing.
     */
    public function writeBack(array $items, string $id): void
    {
        $receipt = $this->names->head($items[0]->shard) . "receipt:$id";
        $send = fn (int $now): mixed => $this->send('write-back', $items, [], $receipt, $now);
        if (!\is_int($this->call(\count($items), $send))) {
            throw $this->redis->wrongReply();
        }
    }

    /** The result's detail says what came of it. */
    public function grant(Item $item, Grant $grant): Result
    {
        $id = substr(hash('sha256', $grant->id, true), 0, 16);
        $hash = substr(hash('sha256', $item->limit->identity . $item->ending . $id), 0, 32);
        $receipt = $this->names->head($item->shard) . "grant:$hash";
        $send = fn (int $now): mixed => $this->send('grant', [$item], ['amount' => $grant->amount], $receipt, $now);
        $rows = $this->rows($this->call(1, $send), 1);
        return Result::fromRow(end($rows));
    }

    /** @return Row */
    public function checkOne(Item $item): array
    {
        return $this->check([$item], 0, 0)[0] ?? throw new \LogicException('the item needs more than check.lua');
    }

    /**
     * @template T
     * @param \Closure(int): T $send Takes the time for calendar quotas' edges.
     * @return T
     */
    private function call(int $itemCount, \Closure $send): mixed
    {
        try {
            return $send(time() * 1_000_000);
        } catch (UnavailableException $error) {
            $time = [];
            if (preg_match('/\bWRONG_TIME (\d+):/', $error->reply ?? '', $time) !== 1) {
                throw self::explain($error, $itemCount);
            }
        }
        // This machine's clock is far from Redis's.
        try {
            return $send((int) $time[1]);
        } catch (UnavailableException $error) {
            throw self::explain($error, $itemCount);
        }
    }

    /**
     * @param non-empty-list<Item> $items
     * @param array<string, int> $times
     */
    private function ask(string $operation, array $items, array $times, int $now): Reply
    {
        $isCheck = $operation === 'check' && !isset($times['wait']);
        $rows = $isCheck ? $this->check($items, $times['now'] ?? 0, $now) : null;
        if ($rows !== null) {
            return Reply::joining($items, array_map(Result::fromRow(...), $rows));
        }
        $rows = $this->rows($this->send($operation, $items, $times, null, $now), \count($items));
        $results = array_map(Result::fromRow(...), $rows);
        return new Reply($results[0], array_slice($results, -\count($items)));
    }

    /**
     * @param non-empty-list<Item> $items
     * @return ?non-empty-list<Row> Null if the items need more than check.lua, and nothing was sent.
     */
    private function check(array $items, int $time, int $now): ?array
    {
        $call = CheckCall::of($items, $this->names, $time, $now);
        if ($call === null) {
            return null;
        }
        [$script, $slot] = [[CheckCall::FILE, CheckCall::SHA], $this->names->slot($items[0]->shard)];
        return $call->rows($this->evaluateUnlessStale($script, $call->keys, $call->arguments, $slot, $call->hasQuota))
            ?? throw $this->redis->wrongReply();
    }

    /**
     * @param non-empty-list<Item> $items
     * @param array<string, int> $times
     */
    private function send(string $operation, array $items, array $times, ?string $receipt, int $now): mixed
    {
        $hasPauses = $operation === 'reset' || $operation === 'pause' || isset($times['wait']);
        $first = $operation;
        foreach ($times as $name => $micros) {
            $first .= " $name=$micros";
        }
        if ($this->names->shards !== KeyNames::DEFAULT_SHARDS) {
            $first .= " shards={$this->names->shards}";
        }
        [$keys, $arguments, $hasQuota] = [[], [$first], false];
        foreach ($items as $item) {
            $limit = $item->limit;
            $head = $this->names->head($item->shard);
            $keys[] = "$head$limit->identity$item->ending";
            $argument = $limit->argument . $item->options . ($item->cost === 1 ? '' : " cost=$item->cost");
            $argument .= $item->isShadow ? ' mode=shadow' : '';
            if ($limit->lockout !== []) {
                $keys[] = "{$head}offences~$limit->identity$item->ending";
            }
            if ($hasPauses) {
                $keys[] = "{$head}paused~$limit->identity$item->ending";
            }
            if ($item->hold !== null) {
                $argument .= " hold=$item->hold";
                $keys = $limit->isConcurrent ? $keys : [...$keys, "{$head}held:$item->hold"];
            }
            if ($limit->calendar !== null) {
                // What is written back may belong to the window before, however long ago that ended.
                $edges = $limit->calendar->edgesNear($now, $operation === 'write-back');
                $argument .= ' edges=' . implode(',', $edges) . ($item->handle === null ? '' : " handle=$item->handle");
                $hasQuota = true;
            }
            $arguments[] = $argument;
        }
        $isCounted = $hasQuota && \in_array($operation, ['check', 'reserve', 'record', 'refund'], true);
        $slot = $this->names->slot($items[0]->shard);
        return $receipt === null
            ? $this->evaluateUnlessStale([self::FILE, self::SHA], $keys, $arguments, $slot, $isCounted)
            : $this->evaluate([self::FILE, self::SHA], [...$keys, $receipt], $arguments, $slot, $isCounted);
    }

    /**
     * @param array{string, string} $script Its file and its SHA-1.
     * @param list<string> $keys
     * @param non-empty-list<string> $arguments
     */
    private function evaluateUnlessStale(
        array $script,
        array $keys,
        array $arguments,
        int $slot,
        bool $isCounted,
    ): mixed {
        if ($this->overridesSeen === null) {
            return $this->evaluate($script, $keys, $arguments, $slot, $isCounted);
        }
        try {
            // The log is then in another slot, so the copy must be kept up to date in another way.
            $this->redis->isSharded() && throw new StaleOverrides();
            $arguments[0] .= " seen=$this->overridesSeen";
            $keys[] = $this->names->common('overrides');
            /** @var list<mixed>|string|int|null $reply */
            $reply = $this->evaluate($script, $keys, $arguments, $slot, $isCounted);
        } catch (UnavailableException $error) {
            throw $error->hasCode('STALE') || $error->hasCode('CROSSSLOT') ? new StaleOverrides() : $error;
        }
        $this->overridesSeen = null;
        return $reply;
    }

    /**
     * @param array{string, string} $script
     * @param list<string> $keys
     * @param list<string> $arguments
     */
    private function evaluate(array $script, array $keys, array $arguments, int $slot, bool $isCounted): mixed
    {
        if ($this->mustClaimShards) {
            try {
                KeyShards::claim($this->redis, $this->names);
            } catch (UnavailableException $error) {
                throw $error->beforeSending();
            }
            $this->mustClaimShards = false;
        }
        return $this->redis->evaluateFile($script[0], $script[1], $keys, $arguments, $slot, $isCounted);
    }

    /** @return non-empty-list<Row> */
    private function rows(mixed $reply, int $itemCount): array
    {
        // One item may come with or without a verdict before it.
        $fits = \is_array($reply) && (\count($reply) === $itemCount + 1 || \count($reply) * $itemCount === 1);
        if ($fits && \is_array($reply[0]) && \is_int($reply[0][6] ?? null) && \is_string($reply[0][8] ?? null)) {
            /** @var non-empty-list<Row> */
            return $reply;
        }
        throw $this->redis->wrongReply();
    }

    /** The script's own errors are about what it was given. */
    private static function explain(UnavailableException $error, int $itemCount): MisuseException|UnavailableException
    {
        $parts = [];
        if (preg_match('/ratewell: (?:item (\d+): )?(.*)/', $error->reply ?? '', $parts) !== 1) {
            return $error;
        }
        $place = $parts[1] !== '' && $itemCount > 1 ? 'checks[' . ((int) $parts[1] - 1) . ']: ' : '';
        return new MisuseException($place . $parts[2]);
    }
}
