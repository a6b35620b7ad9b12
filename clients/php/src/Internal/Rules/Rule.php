<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Fields;
use Ratewell\MisuseException;

/**
 * One rule of a file, with all that a call which names it needs. Its constructor's arguments are what is cached.
 *
 * @internal
 * @psalm-import-type LimitFields from Spec
 * @psalm-type Labelled = list<array{LimitFields, string}>
 */
final class Rule
{
    /** @var array<string, Allowance> */
    private array $allowances = [];

    /**
     * @param list<string> $keyParts Such as "header:x-api-key". A global rule has none.
     * @param Labelled $limits
     * @param array<array-key, Labelled> $plans
     * @param list<string> $headers The file's families of headers.
     * @param list<int> $exemptLengths The lengths of the prefixes among the file's exempt networks.
     */
    public function __construct(
        public readonly string $name,
        public readonly array $keyParts,
        public readonly bool $isCaseSensitive,
        public readonly int $ipv6Prefix,
        public readonly string $onMissingKey,
        public readonly int $cost,
        public readonly bool $isShadow,
        public readonly string $onStoreFailure,
        public readonly array $headers,
        public readonly array $exemptLengths,
        public array $limits = [],
        public array $plans = [],
        public bool $hasOverrides = false,
        public bool $hasConcurrent = false,
    ) {
    }

    public function hasPlan(string $name): bool
    {
        return isset($this->plans[$name]);
    }

    /** A plan's limits or, for null, the rule's own. */
    public function allowance(?string $plan): Allowance
    {
        if ($plan !== null && !$this->hasPlan($plan)) {
            $known = implode(', ', \array_slice(array_keys($this->plans), 0, 20));
            throw new MisuseException($this->plans === []
                ? "the rule $this->name has no plans; add them to it, or leave plan out"
                : 'plan ' . Fields::quoted($plan) . " is unknown; write one of $known, or leave plan out");
        }
        return $this->allowances["$plan"] ??= new Allowance(array_map(
            static fn (array $limit): RuleLimit => new RuleLimit($limit[0], $limit[1]),
            $plan === null ? $this->limits : $this->plans[$plan],
        ));
    }

    /** @return array<array-key, mixed> */
    public function toArguments(): array
    {
        return array_diff_key(get_object_vars($this), ['allowances' => true]);
    }
}
