<?php

declare(strict_types=1);

namespace Ratewell\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit as LaravelLimit;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests as LaravelThrottleRequests;
use Illuminate\Routing\Route;
use Ratewell\Decision;
use Ratewell\Internal\Address;
use Ratewell\Internal\Laravel\Counter;
use Ratewell\Internal\Laravel\Throttling;
use Symfony\Component\HttpFoundation\Response;

/**
 * Stands behind Laravel's own middleware. Laravel still reads the arguments and the named limiters and makes the
 * responses, and Ratewell counts, with no race.
 *
 * @psalm-type Asked = object{
 *     key: string, maxAttempts: int, decayMinutes?: numeric, decaySeconds?: numeric,
 *     responseCallback: ?callable(Request, array<string, string>): Response, afterCallback?: ?callable(Response): bool,
 * }
 */
class ThrottleRequests extends LaravelThrottleRequests
{
    private readonly Throttling $throttling;
    private ?string $limiterName = null;
    /** The wait of the denial that is being answered. */
    private ?int $wait = null;

    public function __construct(RateLimiter $limiter, Application $app)
    {
        // An application that names this class need not have discovered the provider.
        $app->register(RatewellServiceProvider::class);
        /** @var Throttling $throttling */
        $throttling = $app->make(Throttling::class);
        $throttling->isAskedFor = true;
        $this->throttling = $throttling;
        parent::__construct($limiter);
    }

    /**
     * @param Request $request
     * @param string $limiterName
     */
    protected function handleRequestUsingNamedLimiter($request, \Closure $next, $limiterName, \Closure $limiter): mixed
    {
        $this->limiterName = $limiterName;
        try {
            $byNetwork = fn (Request $request): mixed => $this->byNetwork($limiter($request), $request);
            return parent::handleRequestUsingNamedLimiter($request, $next, $limiterName, $byNetwork);
        } finally {
            $this->limiterName = null;
        }
    }

    /** @param Request $request */
    protected function resolveRequestSignature($request): mixed
    {
        $network = $this->networkOf($request);
        if ($network === null || $request->user() !== null) {
            return parent::resolveRequestSignature($request);
        }
        /** @var ?Route $route */
        $route = $request->route();
        return sha1("{$route?->getDomain()}|$network");
    }

    /** @param Request $request */
    protected function handleRequest($request, \Closure $next, array $limits): mixed
    {
        [$name, $this->limiterName] = [$this->limiterName, null];
        if (!$this->throttling->isOurs() || $limits === []) {
            return parent::handleRequest($request, $next, $limits);
        }
        /** @var non-empty-list<Asked> $limits */
        $limits = array_values($limits);
        $counters = $this->counters($limits, $name);
        $decision = $this->throttling->hit(...$counters);
        foreach ($counters as $place => $counter) {
            // A limit of 0 needs no Redis to deny.
            if ($counter->isFull() && (!$decision->allowed || (int) $counter->most <= 0)) {
                $this->deny($request, $limits[$place], $counter->secondsLeft ?: $counter->seconds);
            }
        }
        if (!$decision->allowed) {
            $this->deny($request, $limits[0], 1.0);
        }
        $request->attributes->set(Decision::class, self::summary($decision, $counters));
        /** @var Response $response */
        $response = $next($request);
        foreach ($counters as $place => $counter) {
            $counts = $limits[$place]->afterCallback ?? null;
            if (\is_callable($counts) && $counts($response)) {
                $this->throttling->hit(new Counter($counter->key, 1, $counter->seconds, PHP_INT_MAX, $name));
            }
            $remaining = max(0, (int) $counter->most - $this->throttling->latestCount($counter));
            if (!$decision->degraded) {
                $this->addHeaders($response, (int) $counter->most, $remaining);
            }
        }
        return $response;
    }

    /** @param string $key */
    protected function getTimeUntilNextRetry($key): mixed
    {
        return $this->wait ?? parent::getTimeUntilNextRetry($key);
    }

    /**
     * One that counts only certain responses must have room, and gets its hit later.
     *
     * @param non-empty-list<Asked> $limits
     * @return non-empty-list<Counter>
     */
    private function counters(array $limits, ?string $name): array
    {
        $counters = [];
        foreach ($limits as $limit) {
            // Before Laravel 11 windows are in minutes, and two limits with one key are not told apart.
            $seconds = (float) ($limit->decaySeconds ?? 60 * (float) ($limit->decayMinutes ?? 1));
            $key = $this->limiter->cleanRateLimiterKey($limit->key);
            $key .= \in_array($key, array_column($counters, 'key'), true) ? ":$limit->maxAttempts:$seconds" : '';
            $counters[] = new Counter($key, isset($limit->afterCallback) ? 0 : 1, $seconds, $limit->maxAttempts, $name);
        }
        return $counters;
    }

    /** @param Asked $limit */
    private function deny(Request $request, object $limit, float $seconds): never
    {
        $this->wait = (int) ceil($seconds);
        try {
            throw $this->buildException($request, $limit->key, $limit->maxAttempts, $limit->responseCallback);
        } finally {
            $this->wait = null;
        }
    }

    /** @param non-empty-list<Counter> $counters */
    private static function summary(Decision $decision, array $counters): Decision
    {
        $room = static fn (Counter $counter): int => (int) $counter->most - $counter->count;
        usort($counters, static fn (Counter $a, Counter $b): int => $room($a) <=> $room($b));
        [$most, $count] = [(int) $counters[0]->most, $counters[0]->count];
        return $decision->degraded
            ? $decision
            : new Decision(true, $most, max(0, $most - $count), resetAfter: $counters[0]->secondsLeft, used: $count);
    }

    /** Puts the client's IPv6 network in the place of its address, in the keys of a named limiter's limits. */
    private function byNetwork(mixed $limits, Request $request): mixed
    {
        $network = $this->networkOf($request);
        /** @var list<?object> $each */
        $each = \is_array($limits) ? $limits : [$limits];
        foreach ($network === null ? [] : $each as $limit) {
            if ($limit instanceof LaravelLimit && \is_string($limit->key)) {
                $limit->key = str_replace((string) $request->ip(), (string) $network, $limit->key);
            }
        }
        return $limits;
    }

    /** One IPv6 subscriber has a whole network of addresses. Null if the address stands for itself. */
    private function networkOf(Request $request): ?string
    {
        $address = (string) $request->ip();
        return str_contains($address, ':') && $this->throttling->isOurs() ? Address::keyOf($address) : null;
    }
}
