<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Check;
use Ratewell\Decision;
use Ratewell\Internal\Api;
use Ratewell\Internal\FailurePolicy;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Spool;
use Ratewell\Limit;
use Ratewell\MisuseException;
use Ratewell\OnFailure;
use Ratewell\Reservation;
use Ratewell\UnavailableException;

/**
 * Does on Redis what the server's API does: turns checks into the script's items, and its replies into decisions.
 *
 * @internal
 */
final class RedisApi extends Api
{
    public const MAX_CHECKS = 64;

    /** The least and the most seconds of each time, as the server has them. Api checks a wait. */
    private const TIMES = [
        'ttl' => [0.1, 86_400, 'ttl must be 100ms to 24h'],
        'for' => [0, 86_400, 'a pause must be 0 to 24h'],
    ];

    private readonly Script $script;
    private readonly Router $router;

    public function __construct(
        private readonly Connector $redis,
        private readonly KeyNames $names,
        FailurePolicy $policy,
        private readonly Spool $spool,
    ) {
        parent::__construct($policy);
        $this->script = new Script($redis, $names);
        $this->router = new Router($redis, $this->script, $policy);
    }

    public static function cost(mixed $cost): int
    {
        return \is_int($cost) && $cost >= 0 && $cost <= Rate::MAX_COUNT
            ? $cost
            : throw new MisuseException('cost must be a whole number from 0 to ' . Rate::MAX_COUNT);
    }

    protected function tryCall(string $operation, Check|array $checks, array $times): Decision
    {
        if ($operation === 'admit' && $checks instanceof Check) {
            [$operation, $times] = $this->limit($checks)->isConcurrent ? ['reserve', $times] : ['check', []];
        }
        if ($operation === 'check' && $times === [] && $checks instanceof Check) {
            $limit = $this->limit($checks);
            if ($limit->lockout === [] && $limit->calendar === null) {
                $cost = $checks->cost === null ? 1 : self::cost($checks->cost);
                [$key, $isSecret] = [self::key($checks), $checks->isSecret()];
                return $this->withHousekeeping(
                    fn (): Decision => PlainCheck::run($this->script, $this->names, $limit, $key, $isSecret, $cost),
                );
            }
        }
        $items = \is_array($checks) ? $this->items($checks, isset($times['wait'])) : [$this->item($checks)];
        $limits = array_map(static fn (Item $item): StoredLimit => $item->limit, $items);
        $labels = StoredLimit::labels($limits);
        $times = self::inMicroseconds($times);
        $ticket = $operation === 'reserve' ? Ticket::issue($items, $labels) : null;
        $items = $ticket->items ?? $items;
        try {
            $reply = $this->withHousekeeping(fn (): Reply => isset($times['wait'])
                ? (new Waiter($this->router, $items, $times['wait']))->run($operation, $times)
                : $this->router->run($operation, $items, $times));
        } catch (UnavailableException $error) {
            $choice = $this->choose($error, $operation, $checks);
            return $this->withoutRedis($error, $choice, $operation, $items, $times, $ticket);
        }
        // On Cluster, a node that is down has been left out.
        if ($reply->failure !== null && $reply->isAllowed()) {
            $this->backlog()->keepUsage($operation, $items, $times);
            $ticket = $ticket?->degraded();
        }
        return self::decision(
            $reply->verdict,
            $reply->failure,
            \is_array($checks) ? self::listed($reply->results, $labels) : [],
            $operation === 'check' || $ticket !== null ? new Headers($reply, $limits) : null,
            $ticket !== null && $reply->isAllowed() ? new Reservation($this, $ticket->token()) : null,
        );
    }

    protected function trySettle(#[\SensitiveParameter] string $token, int|array|null $cost): Decision
    {
        $ticket = Ticket::fromToken($token, $this->names);
        $items = $ticket->toSettle($cost);
        try {
            $reply = $this->withHousekeeping(fn (): Reply => $this->router->run('settle', $items));
        } catch (UnavailableException $error) {
            $this->backlog()->keepSettlement($items);
            throw $error;
        }
        // Its reserve may still be in a backlog, whose process must then learn what is left to charge.
        if ($ticket->isDegraded()) {
            $left = static fn (Item $item, Result $result): Item
                => $result->detail === 1 ? $item->with(' actual=0') : $item;
            $this->backlog()->keepSettlement(array_map($left, $items, $reply->results));
            try {
                $this->backlog()->send();
            } catch (UnavailableException) {
                // A later request sends it.
            }
        }
        $results = self::listed($reply->results, $ticket->labels);
        $isSettled = in_array(1, array_column($reply->results, 'detail'), true);
        return self::decision($reply->verdict, results: count($results) > 1 ? $results : [], settled: $isSettled);
    }

    protected function tryRenew(#[\SensitiveParameter] string $token, float $ttl): bool
    {
        $times = self::inMicroseconds(['ttl' => $ttl]);
        $items = Ticket::fromToken($token, $this->names)->toRenew();
        $results = $items === [] ? [] : $this->router->run('renew', $items, $times)->results;
        return !in_array(0, array_column($results, 'detail'), true);
    }

    /**
     * Sends the spool before the call, so that the call sees that usage, and does the upkeep after it.
     *
     * @template T
     * @param \Closure(): T $call
     * @return T
     */
    private function withHousekeeping(\Closure $call): mixed
    {
        if (!$this->spool->takeTurn()) {
            return $call();
        }
        $this->backlog()->send();
        $isReachable = true;
        try {
            return $call();
        } catch (UnavailableException $error) {
            // A Redis that is out of memory must still be swept.
            $isReachable = $error->reply !== null;
            throw $error;
        } finally {
            if ($isReachable) {
                (new Upkeep($this->redis, $this->names, $this->policy->log))->run($this->spool);
            }
        }
    }

    /**
     * Answers as the user chose, and keeps what Redis must hear of.
     *
     * @param list<Item> $items
     * @param array<string, int> $times
     */
    private function withoutRedis(
        UnavailableException $error,
        OnFailure $choice,
        string $operation,
        array $items,
        array $times,
        ?Ticket $ticket,
    ): Decision {
        $takesEffect = match ($operation) {
            'check', 'reserve' => $choice === OnFailure::Allow,
            'record', 'refund' => $choice !== OnFailure::Throw,
            default => false,
        };
        if ($takesEffect) {
            $this->backlog()->keepUsage($operation, $items, $times);
        }
        $mayBeHeld = fn (Item $item): bool
            => $this->script->mayHaveApplied($item) || ($takesEffect && $item->limit->calendar !== null);
        if ($ticket === null || array_filter($items, $mayBeHeld) === []) {
            return $this->standIn($error, $choice, $operation);
        }
        if (!$takesEffect) {
            $this->backlog()->keepSettlement($ticket->toSettle(array_fill(0, count($items), 0)));
        }
        return $this->standIn($error, $choice, $operation, $ticket->degraded()->token());
    }

    private function backlog(): Backlog
    {
        return new Backlog($this->spool, $this->redis, $this->script, $this->policy->log);
    }

    /**
     * @param array<Check> $checks
     * @return non-empty-list<Item>
     */
    private function items(array $checks, bool $waits): array
    {
        $most = $waits ? intdiv(self::MAX_CHECKS, 2) : self::MAX_CHECKS;
        if ($checks === [] || count($checks) > $most) {
            throw new MisuseException("checks must have 1 to $most entries, not " . count($checks));
        }
        return array_map($this->item(...), array_values($checks));
    }

    private function item(Check $check): Item
    {
        [$limit, $key] = [$this->limit($check), self::key($check)];
        return new Item(
            $limit,
            $this->names->shard($key),
            KeyNames::ending($key, $check->isSecret()),
            $check->cost === null ? 1 : self::cost($check->cost),
            $check->at === null ? '' : " at=$check->at",
        );
    }

    private function limit(Check $check): StoredLimit
    {
        $under = $check->under;
        if (!$under instanceof Limit) {
            throw new MisuseException('rule() needs a Ratewell server; with Client::redis(), use limiter()');
        }
        $limit = $under->stored();
        return $check->visitor?->isPreflight ? $limit->forPreflights() : $limit;
    }

    private static function key(Check $check): string
    {
        $key = $check->key();
        return \is_string($key) && $key !== ''
            ? $key
            : throw new MisuseException('key must be a whole number, or a string that is not empty');
    }

    /**
     * @param array<string, float> $times
     * @return array<string, int>
     */
    private static function inMicroseconds(array $times): array
    {
        $micros = [];
        foreach ($times as $name => $seconds) {
            [$least, $most, $fault] = self::TIMES[$name] ?? [0, INF, ''];
            $isValid = $seconds >= $least && $seconds <= $most;
            $micros[$name] = $isValid ? (int) round($seconds * 1e6) : throw new MisuseException($fault);
        }
        return $micros;
    }

    /**
     * A Rust program's reservation has no labels. Among a rule's, one with none repeats another.
     *
     * @param list<Result> $results
     * @param list<string> $labels
     * @return list<Decision>
     */
    private static function listed(array $results, array $labels): array
    {
        $listed = [];
        $hasLabels = implode($labels) !== '';
        foreach ($results as $place => $result) {
            if (!$hasLabels || $labels[$place] !== '') {
                $listed[] = self::decision($result, $result->failure, name: $hasLabels ? $labels[$place] : null);
            }
        }
        return $listed;
    }

    /** @param list<Decision> $results */
    private static function decision(
        Result $result,
        ?string $failure = null,
        array $results = [],
        ?Headers $headers = null,
        ?Reservation $reservation = null,
        ?string $name = null,
        bool $settled = false,
    ): Decision {
        $isAllowed = $result->allowed === 1;
        return new Decision(
            allowed: $isAllowed,
            limit: $result->limit,
            remaining: $result->remaining,
            retryAfter: $isAllowed ? 0.0 : Result::inSeconds($result->retryAfter),
            resetAfter: (float) Result::inSeconds($result->resetAfter),
            at: $result->failure === null ? $result->at : null,
            degraded: $failure !== null,
            name: $name,
            results: $results,
            failure: $failure,
            headers: $headers ?? [],
            used: $result->used,
            reason: $isAllowed ? null : $result->reason,
            reservation: $reservation,
            settled: $settled,
        );
    }
}
