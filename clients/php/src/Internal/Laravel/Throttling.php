<?php

declare(strict_types=1);

namespace Ratewell\Internal\Laravel;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Container\Container;
use Ratewell\Client;
use Ratewell\Decision;

/**
 * Says whether Ratewell does an application's throttling, and keeps its counters if so.
 *
 * @internal
 */
final class Throttling
{
    private const MOST_REMEMBERED = 64;

    /** Whether the application has named our middleware. */
    public bool $isAskedFor = false;
    /** @var array<array-key, Counter> How the keys that were used last stand. */
    private array $latest = [];

    public function __construct(private readonly Container $app)
    {
    }

    /** A test's array store starts empty and follows its clock, which no Redis does. */
    public function isTest(): bool
    {
        return $this->storeDriver() === 'array' && (PHP_SAPI === 'cli' || $this->setting('app.env') === 'testing');
    }

    public function isOurs(): bool
    {
        $hasClient = $this->setting('database.redis.client') === 'predis' || extension_loaded('redis');
        $isWanted = $this->setting('ratewell.throttle') ?? ($this->isAskedFor || $this->storeDriver() === 'redis');
        return $isWanted && !$this->isTest() && ($hasClient || $this->client()->counters() === null);
    }

    /** Through a server, the facade's counters stay in Laravel's cache. */
    public function hasFacade(): bool
    {
        return $this->isOurs() && $this->client()->counters() !== null;
    }

    public function hit(Counter $counter, Counter ...$more): Decision
    {
        [$client, $counters] = [$this->client(), [$counter, ...array_values($more)]];
        $site = (string) $this->setting('database.redis.options.prefix') . (string) $this->setting('cache.prefix');
        $decision = ($client->counters() ?? new ServerCounters($client))->hit($site, $counters);
        $latest = array_column($counters, null, 'key') + $this->latest;
        $this->latest = \array_slice($latest, 0, self::MOST_REMEMBERED, true);
        return $decision;
    }

    /** Laravel's headers show the count after the response, which a handler's clear() may have changed. */
    public function latestCount(Counter $counter): int
    {
        $latest = $this->latest[$counter->key] ?? $counter;
        return $latest->hits === 'clear' ? 0 : $latest->count;
    }

    private function client(): Client
    {
        /** @var Client */
        return $this->app->make(Client::class);
    }

    private function storeDriver(): string
    {
        $store = (string) ($this->setting('cache.limiter') ?? $this->setting('cache.default'));
        return (string) $this->setting("cache.stores.$store.driver");
    }

    private function setting(string $name): string|bool|null
    {
        /** @var Repository $config */
        $config = $this->app->make('config');
        /** @var string|bool|null */
        return $config->get($name);
    }
}
