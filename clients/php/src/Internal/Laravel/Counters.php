<?php

declare(strict_types=1);

namespace Ratewell\Internal\Laravel;

use Ratewell\Decision;

/**
 * Where Laravel's counters are kept.
 *
 * @internal
 */
interface Counters
{
    /**
     * Adds the hits to all of the counters, or to none if one is full. Of the decision only `allowed` and the fields of
     * a failure count.
     *
     * @param string $site What tells this application's counters from those of others on the same Redis.
     * @param non-empty-list<Counter> $counters
     */
    public function hit(string $site, array $counters): Decision;
}
