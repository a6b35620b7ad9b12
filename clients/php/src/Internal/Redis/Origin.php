<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\OnFailure;

/**
 * What a rule says about one of its items, beside the limit and the key. Times are microseconds from now.
 *
 * @internal
 */
final class Origin
{
    /**
     * @param string $label What headers and results call it.
     * @param list<string> $headers The families of headers that it shows in.
     * @param ?OnFailure $onFailure The rule's own answer to an outage.
     * @param bool $isLookOnly The key is unlimited or exempt, so nothing is ever charged.
     * @param ?int $blockedFor If the key is blocked, for how long, or Result::NEVER.
     * @param ?int $changesIn If the key has temporary overrides, when the first of them ends.
     */
    public function __construct(
        public readonly string $label,
        public readonly array $headers,
        public readonly ?OnFailure $onFailure,
        public readonly bool $isLookOnly = false,
        public readonly ?int $blockedFor = null,
        public readonly ?int $changesIn = null,
    ) {
    }
}
