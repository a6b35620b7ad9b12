<?php

declare(strict_types=1);

namespace Ratewell;

use Ratewell\Internal\Fields;
use Ratewell\Internal\Redis\LimitReader;
use Ratewell\Internal\Redis\StoredLimit;

/** A rate, and the algorithm that enforces it. It is checked on first use. */
final class Limit implements \JsonSerializable
{
    private ?StoredLimit $stored = null;

    /**
     * @param string $rate Such as "100/min", or "3 concurrent".
     * @param ?string $algorithm Such as "sliding-log"; by default sliding slices, which never exceed the rate.
     * @param ?int $burst A bucket's size. With no algorithm, it makes the limit a leaky bucket.
     * @param ?string $name Shown in headers. A named limit keeps its usage when its count changes.
     * @param string|\DateTimeZone|null $timezone For a calendar quota, such as "10000/month"; by default UTC.
     * @param string|\DateTimeInterface|null $anchor For a calendar quota: when one of its windows starts.
     * @param string|list<string>|null $lockout How long a denied key is locked out; with a list, longer each time.
     * @param int|string|null $overage For a calendar quota: how many more units each window allows, or "unlimited".
     * @param ?int $keep For a calendar quota: how many closed windows it keeps; by default 1.
     */
    public function __construct(
        private readonly string $rate,
        private readonly ?string $algorithm = null,
        private readonly ?int $burst = null,
        private readonly ?string $name = null,
        private readonly bool $alignToClock = false,
        private readonly ?int $slices = null,
        private readonly string|\DateTimeZone|null $timezone = null,
        private readonly string|\DateTimeInterface|null $anchor = null,
        private readonly string|array|null $lockout = null,
        private readonly int|string|null $overage = null,
        private readonly ?int $keep = null,
    ) {
    }

    /** Holds up to $capacity tokens, and gains $refillRate at the end of every $refillInterval seconds. */
    public static function tokenBucket(
        int $capacity,
        float $refillRate,
        float $refillInterval = 1.0,
        ?string $name = null,
    ): self {
        $rate = Fields::decimal($refillRate) . '/' . Fields::decimal($refillInterval) . 's';
        return new self($rate, 'token-bucket', $capacity, $name);
    }

    /** At most $count reservations at once on each key. */
    public static function concurrent(int $count, ?string $name = null): self
    {
        return new self("$count concurrent", name: $name);
    }

    /** @internal Null for a rate. */
    public function slots(): ?int
    {
        return preg_match('/^\s*\d+\s*concurrent\s*$/iD', $this->rate) === 1 ? (int) $this->rate : null;
    }

    /** @internal */
    public function label(): string
    {
        return $this->name ?? $this->rate;
    }

    /** @internal */
    public function hasLockout(): bool
    {
        return $this->lockout !== null;
    }

    /** @internal */
    public function stored(): StoredLimit
    {
        return $this->stored ??= LimitReader::read($this->jsonSerialize());
    }

    /** @return array<string, mixed> */
    public function jsonSerialize(): array
    {
        $slots = $this->slots();
        return [
            ($slots === null ? 'rate' : 'concurrent') => $slots ?? $this->rate,
            'algorithm' => $this->algorithm,
            'burst' => $this->burst,
            'name' => $this->name,
            'align' => $this->alignToClock ? 'clock' : null,
            'slices' => $this->slices,
            'lockout' => $this->lockout,
            'overage' => $this->overage,
            'keep' => $this->keep,
        ] + Fields::calendar($this->timezone, $this->anchor);
    }
}
