<?php

declare(strict_types=1);

namespace Ratewell\Laravel;

use Ratewell\Decision;

/** The event for each decision of the application's client, on a limit or a rule. */
final class Decided
{
    /**
     * @param string $name The rule's or the limit's name, or else the rate.
     * @param list<string|int|list<string|int>> $keys The key of each check, as your code gave it.
     */
    public function __construct(
        public readonly Decision $decision,
        public readonly string $name,
        public readonly array $keys,
    ) {
    }
}
