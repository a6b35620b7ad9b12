<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Check;
use Ratewell\Decision;
use Ratewell\Internal\Api;
use Ratewell\Internal\FailurePolicy;
use Ratewell\Internal\Grant;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Rules\Overrides;
use Ratewell\Internal\Rules\Resolver;
use Ratewell\Internal\Rules\RulesFile;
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
    /** Overrides that change during every try are passed over by the last. */
    private const MOST_TRIES = 4;
    /** The least and the most seconds of each time, as the server has them. Api checks a wait. */
    private const TIMES = [
        'ttl' => [0.1, 86_400, 'ttl must be 100ms to 24h'],
        'for' => [0, 86_400, 'a pause must be 0 to 24h'],
    ];

    private readonly Script $script;
    private readonly Router $router;

    /** @param ?array{RulesFile, Overrides} $rules */
    public function __construct(
        private readonly Connector $redis,
        private readonly KeyNames $names,
        FailurePolicy $policy,
        private readonly Spool $spool,
        private readonly ?array $rules,
    ) {
        parent::__construct($policy);
        $this->script = new Script($redis, $names);
        $this->router = new Router($redis, $this->script, $policy);
    }

    public function usage(Check $check): Decision
    {
        return $this->withRequest([$check], 'peek', false, fn (Request $request): Decision
            => $this->withHousekeeping(fn (): Decision => Billing::usage($this->script, $request)));
    }

    public function grant(Check $check, Grant $grant): Decision
    {
        return $this->withRequest([$check], 'peek', false, fn (Request $request): Decision
            => $this->withHousekeeping(fn (): Decision => Billing::grant($this->script, $request, $grant)));
    }

    protected function tryCall(string $operation, Check|array $checks, array $times): Decision
    {
        $isCheck = $operation === 'admit' || ($operation === 'check' && $times === []);
        if ($isCheck && $checks instanceof Check && $checks->under instanceof Limit) {
            $item = Request::item($checks, $checks->under, $this->names);
            if ($item->limit->calendar === null && $item->limit->checkStep($item->cost) !== null) {
                return $this->withHousekeeping(fn (): Decision => PlainCheck::run($this->script, $item));
            }
        }
        [$all, $times] = [\is_array($checks) ? array_values($checks) : [$checks], self::inMicroseconds($times)];
        return $this->withRequest($all, $operation, isset($times['wait']), fn (Request $request): Decision
            => $this->answer($operation, $request, $times, isList: \is_array($checks)));
    }

    /**
     * Resolves the checks for $answer, and does so again if Redis then says that the overrides have changed.
     *
     * @param list<Check> $all
     * @param \Closure(Request): Decision $answer
     */
    private function withRequest(array $all, string $operation, bool $waits, \Closure $answer): Decision
    {
        $hasRule = array_filter($all, static fn (Check $check): bool => !$check->under instanceof Limit) !== [];
        $overrides = $hasRule ? $this->rules[1] ?? null : null;
        $tries = 1;
        while (true) {
            $seen = $overrides?->prepare();
            $request = new Request(array_map($this->resolve(...), $all), $operation, $waits);
            try {
                $this->script->overridesSeen = $tries++ < self::MOST_TRIES ? $seen : null;
                return $answer($request);
            } catch (StaleOverrides) {
                $overrides?->catchUp(hasChanged: true);
            } finally {
                $this->script->overridesSeen = null;
            }
        }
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
        $results = Decisions::listed($reply->results, $ticket->labels);
        $isSettled = in_array(1, array_column($reply->results, 'detail'), true);
        return Decisions::of($reply->verdict, results: count($results) > 1 ? $results : [], settled: $isSettled);
    }

    protected function tryRenew(#[\SensitiveParameter] string $token, float $ttl): bool
    {
        $times = self::inMicroseconds(['ttl' => $ttl]);
        $items = Ticket::fromToken($token, $this->names)->toRenew();
        $results = $items === [] ? [] : $this->router->run('renew', $items, $times)->results;
        return !in_array(0, array_column($results, 'detail'), true);
    }

    private function resolve(Check $check): Item|Resolver
    {
        if ($check->under instanceof Limit) {
            return Request::item($check, $check->under, $this->names);
        }
        [$file, $overrides] = $this->rules
            ?? throw new MisuseException("rule() needs a rules file; give Client::redis() rules: 'rules.yaml'");
        return new Resolver($check, $check->under, $file, $overrides, $this->names);
    }

    /** @param array<string, int> $times */
    private function answer(string $operation, Request $request, array $times, bool $isList): Decision
    {
        if ($operation === 'admit') {
            $holds = $request->hasAny(static fn (Item $item): bool => $item->limit->isConcurrent);
            [$operation, $times] = $holds ? ['reserve', $times] : ['check', []];
        }
        $ticket = $operation === 'reserve' ? Ticket::issue($request) : null;
        $items = $ticket->items ?? $request->items;
        try {
            $reply = $this->withHousekeeping(fn (): Reply => $this->run($operation, $request, $items, $times));
        } catch (UnavailableException $error) {
            return self::asksToPass($operation) && $request->isBlocked()
                ? $this->blockedWithoutRedis($error, $request)
                : $this->withoutRedis($error, $operation, $items, $times, $ticket);
        }
        // On Cluster, a node that is down has been left out.
        if ($reply->failure !== null && $reply->isAllowed()) {
            $this->backlog()->keepUsage($operation, $items, $times);
            $ticket = $ticket?->degraded();
        }
        // A shadow's own result says what it would have done.
        $isList = $isList || \count($items) > 1 || ($items[0]->isShadow && !$items[0]->origin?->isLookOnly);
        return Decisions::of(
            $reply->verdict,
            $reply->failure,
            $isList ? Decisions::listed($reply->results, $request->labels) : [],
            $operation === 'check' || $ticket !== null ? Headers::of($request, $reply) : null,
            $ticket !== null && $reply->isAllowed() ? new Reservation($this, $ticket->token()) : null,
        );
    }

    /**
     * @param non-empty-list<Item> $items The request's, with their holds if it reserves.
     * @param array<string, int> $times
     */
    private function run(string $operation, Request $request, array $items, array $times): Reply
    {
        $onlyLooks = !$request->hasAny(static fn (Item $item): bool => !$item->origin?->isLookOnly);
        $reply = match (true) {
            self::asksToPass($operation) && $request->isBlocked(), $onlyLooks => Denials::peek($this->router, $request),
            isset($times['wait']) => (new Waiter($this->router, $items, $times['wait']))->run($operation, $times),
            default => $this->router->run($operation, $items, $times),
        };
        $others = $operation === 'reset' || $operation === 'pause' ? $request->itemsUnderOtherLimits() : [];
        /** @var non-empty-list<Item> $some */
        foreach (array_chunk($others, Request::MAX_ITEMS) as $some) {
            $this->router->run($operation, $some, $times);
        }
        return $reply->isAllowed() ? $reply : Denials::withTrueWait($this->router, $request, $reply);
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

    /** No failure lifts a block. */
    private function blockedWithoutRedis(UnavailableException $error, Request $request): Decision
    {
        $this->policy->carryOut($this->policy->choose($error, false, isHopeless: true), $error);
        $unknown = array_fill(0, \count($request->items), Result::unanswered($error->getMessage()));
        $reply = Denials::withBlocks($request, $unknown);
        $headers = new Headers(new Reply($reply->verdict, []), [], [], []);
        return Decisions::of($reply->verdict, $reply->failure, headers: $headers);
    }

    /**
     * Answers as the user chose, and keeps what Redis must hear of.
     *
     * @param list<Item> $items
     * @param array<string, int> $times
     */
    private function withoutRedis(
        UnavailableException $error,
        string $operation,
        array $items,
        array $times,
        ?Ticket $ticket,
    ): Decision {
        $choice = self::asksToPass($operation)
            ? $this->policy->chooseFor($error, $items)
            : $this->policy->choose($error, false);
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
}
