<?php

declare(strict_types=1);

namespace Ratewell\Internal\Laravel;

use Illuminate\Cache\ArrayStore;
use Illuminate\Cache\RateLimiter as LaravelRateLimiter;
use Illuminate\Cache\Repository;

/**
 * Stands behind the RateLimiter facade, so that it has the middleware's counts. The methods that are not here are built
 * on these.
 *
 * @internal
 */
final class RateLimiter extends LaravelRateLimiter
{
    public function __construct(LaravelRateLimiter $stock, private readonly Throttling $throttling)
    {
        parent::__construct($stock->cache);
        $this->limiters = $stock->limiters;
    }

    /** Laravel counts after the callback, so that many can run on the last attempt. This counts before it. */
    public function attempt($key, $maxAttempts, \Closure $callback, $decaySeconds = 60): mixed
    {
        if (!$this->throttling->hasFacade()) {
            return parent::attempt($key, $maxAttempts, $callback, $decaySeconds);
        }
        $counter = $this->counter($key, 1, $decaySeconds, (int) $maxAttempts);
        $decision = $this->throttling->hit($counter);
        if (!$decision->allowed) {
            return false;
        }
        try {
            // Each version of Laravel has its own rule for what to make of the callback's result.
            return (new LaravelRateLimiter(new Repository(new ArrayStore())))->attempt('', 1, $callback);
        } catch (\Throwable $error) {
            if (!$decision->degraded) {
                $this->throttling->hit($this->counter($key, -1, $decaySeconds));
            }
            throw $error;
        }
    }

    public function tooManyAttempts($key, $maxAttempts): bool
    {
        if (!$this->throttling->hasFacade()) {
            return parent::tooManyAttempts($key, $maxAttempts);
        }
        $decision = $this->throttling->hit($counter = $this->counter($key));
        return !$decision->allowed || ($counter->count >= $maxAttempts && $counter->secondsLeft > 0);
    }

    public function hit($key, $decaySeconds = 60): int
    {
        return $this->throttling->hasFacade()
            ? $this->increment($key, $decaySeconds)
            : parent::hit($key, $decaySeconds);
    }

    /**
     * @param string $key
     * @param int|\DateTimeInterface|\DateInterval $decaySeconds
     * @param int $amount
     */
    public function increment($key, $decaySeconds = 60, $amount = 1): int
    {
        if (!$this->throttling->hasFacade()) {
            /** @mago-expect analysis:non-existent-method,mixed-return-statement */
            return parent::increment($key, $decaySeconds, $amount);
        }
        $this->throttling->hit($counter = $this->counter($key, (int) $amount, $decaySeconds));
        return $counter->count;
    }

    public function attempts($key): mixed
    {
        if (!$this->throttling->hasFacade()) {
            return parent::attempts($key);
        }
        $this->throttling->hit($counter = $this->counter($key));
        return $counter->count;
    }

    public function availableIn($key): int
    {
        if (!$this->throttling->hasFacade()) {
            return parent::availableIn($key);
        }
        $this->throttling->hit($counter = $this->counter($key));
        return (int) ceil($counter->secondsLeft);
    }

    public function resetAttempts($key): mixed
    {
        if (!$this->throttling->hasFacade()) {
            return parent::resetAttempts($key);
        }
        $this->throttling->hit($counter = $this->counter($key, 'clear'));
        return $counter->secondsLeft > 0;
    }

    public function clear($key): void
    {
        $this->throttling->hasFacade() ? $this->resetAttempts($key) : parent::clear($key);
    }

    /** @param int|'clear' $hits */
    private function counter(mixed $key, int|string $hits = 0, mixed $decay = 60, ?int $most = null): Counter
    {
        /** @var int|\DateTimeInterface|\DateInterval $decay */
        $seconds = is_numeric($decay) ? (float) $decay : (float) $this->secondsUntil($decay);
        return new Counter($this->cleanRateLimiterKey((string) $key), $hits, $seconds, $most);
    }
}
