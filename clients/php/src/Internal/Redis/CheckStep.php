<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * One limit's part in a call of check.lua: the numbers that it sends, and what those that come back mean.
 *
 * @internal
 * @psalm-import-type Row from Result
 */
final class CheckStep
{
    public const MAX_USED = 1_000_000_000_000_000;
    public const RESULT_BYTES = 64;

    // The kinds of algorithm, as prelude.lua numbers them.
    private const BUCKET = 1;
    private const FIXED_WINDOW = 2;
    private const CALENDAR = 5;
    private const SLIDING_SLICES = 10;

    private function __construct(
        private readonly int $kind,
        private readonly StoredLimit $limit,
        private readonly ?Bucket $bucket = null,
    ) {
    }

    /** Null for a limit that needs the portable script. So does one that is not valid, since that words the errors. */
    public static function of(StoredLimit $limit): ?self
    {
        [$rate, $slices] = [$limit->rate, (int) $limit->slices];
        if ($limit->lockout !== [] || $rate->thousandths === 0 || $limit->capacity > Rate::MAX_COUNT) {
            return null;
        }
        if ($limit->isBucket() && $limit->capacity > 0 && !$limit->isAligned && $limit->slices === null) {
            $bucket = new Bucket($rate, $limit->capacity, $limit->algorithm === 'token-bucket');
            return $bucket->window === null ? null : new self(self::BUCKET, $limit, $bucket);
        }
        $kind = match (true) {
            $limit->burst !== null || $rate->thousandths % 1_000 !== 0 => null,
            $limit->algorithm === 'sliding-slices'
                => !$limit->isAligned && $slices >= 1 && $slices <= 1_000 ? self::SLIDING_SLICES : null,
            $limit->algorithm !== 'fixed-window' || $limit->slices !== null => null,
            $limit->calendar === null => self::FIXED_WINDOW,
            default => $limit->isAligned || $limit->hasFormerIdentity() ? null : self::CALENDAR,
        };
        return $kind === null ? null : new self($kind, $limit);
    }

    /** A cost of 0 only looks, and one above the capacity may never fit. */
    public function takes(int $cost): bool
    {
        return $cost > 0 && $cost <= $this->limit->capacity;
    }

    /** @param list<int> $edges A calendar quota's. */
    public function arguments(int $cost, array $edges): string
    {
        [$limit, $period] = [$this->limit, $this->limit->rate->period];
        $arguments = $this->bucket?->arguments($cost) ?? match ($this->kind) {
            self::FIXED_WINDOW => [$cost, 0, $limit->capacity, $period, $limit->isAligned ? $period : 1],
            self::SLIDING_SLICES
                => [$cost, 0, $limit->capacity, $period, \intdiv($period - 1, (int) $limit->slices) + 1],
            default => $this->quotaArguments($cost, $edges),
        };
        return \pack('e*', $this->kind, ...\array_pad($arguments, 10, 0));
    }

    /**
     * What the portable script would have answered.
     *
     * @param list<int> $edges
     * @return Row
     */
    public function row(string $reply, int $offset, int $cost, array $edges): array
    {
        /** @var array<int, int> $numbers */
        $numbers = \unpack('P8', $reply, $offset);
        [1 => $allowed, 2 => $now, 3 => $at] = $numbers;
        $own = \array_values(\array_slice($numbers, 3));
        $capacity = $this->limit->capacity;
        if ($this->bucket !== null) {
            [$used, $resetAt, $retryAt] = $this->bucket->figures($allowed === 1 ? null : $cost, $at, $own);
        } elseif ($this->kind === self::SLIDING_SLICES) {
            [$used, $retryAfter, $resetAfter] = $own;
            [$resetAt, $retryAt] = [$now + $resetAfter, $now + $retryAfter];
        } elseif ($this->kind === self::FIXED_WINDOW) {
            [$windowEnd, , $used] = $own;
            $resetAt = $retryAt = $windowEnd;
        } else {
            [$windowEnd, $used] = $own;
            $resetAt = $retryAt = $windowEnd;
        }
        $row = [
            $allowed,
            $capacity,
            $used,
            \max($capacity - $used, 0),
            $allowed === 1 ? 0 : $retryAt - $now,
            $used > 0 ? $resetAt - $now : 0,
            $at,
            $this->bucket->window ?? $this->limit->rate->period,
            $allowed === 1 ? '' : 'limit',
        ];
        if ($this->kind === self::CALENDAR) {
            [, , $overage, $creditsUsed, $credits] = $own;
            $row[3] = \max($capacity - ($used - $overage - $creditsUsed), 0) + $credits;
            $row[7] = $now < $edges[1] ? $edges[1] - $edges[0] : $edges[2] - $edges[1];
            \array_push($row, 0, $overage, $credits);
        }
        /** @var Row */
        return $row;
    }

    /**
     * @param list<int> $edges
     * @return list<int> Those of algorithms/calendar_window.lua.
     */
    private function quotaArguments(int $cost, array $edges): array
    {
        [$limit, $rate] = [$this->limit, $this->limit->rate];
        $length = $rate->period + ($rate->months === 12 ? 365 : 30 * $rate->months) * Rate::DAY;
        $overage = \max($limit->overage, $limit->capacity) === Rate::MAX_COUNT ? self::MAX_USED : $limit->overage;
        return [$cost, 0, $limit->capacity, $length, ...$edges, (int) $limit->movesEnd(), $overage, $limit->keep];
    }
}
