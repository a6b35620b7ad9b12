<?php

declare(strict_types=1);

namespace Ratewell\Internal;

/**
 * A rule of the server's, as it holds for one customer.
 *
 * @internal
 */
final class Rule
{
    public function __construct(
        private readonly string $name,
        private readonly ?string $plan,
        private readonly string|\DateTimeZone|null $timezone,
        private readonly string|\DateTimeInterface|null $anchor,
    ) {
    }

    /** @return array<string, ?string> */
    public function fields(): array
    {
        return ['rule' => $this->name, 'plan' => $this->plan] + Fields::calendar($this->timezone, $this->anchor);
    }
}
