<?php

declare(strict_types=1);

namespace Ratewell\Internal\Laravel;

use Ratewell\Client;
use Ratewell\Decision;

/**
 * Laravel's counters through a Ratewell server, as fixed windows. Those cannot be found by their keys alone, so they
 * serve the middleware and not the facade.
 *
 * @internal
 */
final class ServerCounters implements Counters
{
    public function __construct(private readonly Client $client)
    {
    }

    public function hit(string $site, array $counters): Decision
    {
        $checks = [];
        foreach ($counters as $counter) {
            $limiter = $this->client->limiter($counter->asLimit());
            // One that is to get no hit must still have room.
            $isFull = $counter->hits === 0 && !$limiter->peek($counter->key)->allowed;
            $checks[] = $limiter->on($counter->key, $isFull ? 1 : (int) $counter->hits);
        }
        $decision = $this->client->allowAll(...$checks);
        foreach ($decision->results as $place => $result) {
            [$counters[$place]->count, $counters[$place]->secondsLeft] = [$result->used, $result->resetAfter];
        }
        return $decision;
    }
}
