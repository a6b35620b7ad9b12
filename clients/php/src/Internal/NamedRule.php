<?php

declare(strict_types=1);

namespace Ratewell\Internal;

/**
 * A rule that a caller names, with what the caller says of one customer.
 *
 * @internal
 */
final class NamedRule
{
    public function __construct(
        public readonly string $name,
        public readonly ?string $plan,
        private readonly string|\DateTimeZone|null $timezone,
        private readonly string|\DateTimeInterface|null $anchor,
    ) {
    }

    /** @return array{timezone?: string, anchor?: string} */
    public function calendar(): array
    {
        return array_filter(Fields::calendar($this->timezone, $this->anchor), is_string(...));
    }

    /** @return array<string, ?string> */
    public function fields(): array
    {
        return ['rule' => $this->name, 'plan' => $this->plan] + Fields::calendar($this->timezone, $this->anchor);
    }
}
