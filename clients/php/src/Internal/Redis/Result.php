<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * One row of the script's reply, as spec/README.md describes it. Times are microseconds.
 *
 * @internal
 * @psalm-type History = list<array{int, int, int, int, int}>
 * @psalm-type Row = array{
 *     0: int, 1: int, 2: int, 3: int, 4: int, 5: int, 6: int, 7: int, 8: string, 9?: int, 10?: int, 11?: int,
 *     12?: History,
 * }
 */
final class Result
{
    public const NEVER = -1;

    /**
     * @param ?string $failure If its node gave no answer, why.
     * @param History $history
     */
    public function __construct(
        public readonly int $allowed,
        public readonly int $limit,
        public readonly int $used,
        public readonly int $remaining,
        public readonly int $retryAfter,
        public readonly int $resetAfter,
        public readonly int $at,
        public readonly int $window,
        public readonly string $reason,
        public readonly int $detail = 0,
        public readonly ?string $failure = null,
        public readonly ?int $overage = null,
        public readonly ?int $credits = null,
        public readonly array $history = [],
    ) {
    }

    /** @param Row $row */
    public static function fromRow(array $row): self
    {
        return new self(
            $row[0],
            $row[1],
            $row[2],
            $row[3],
            $row[4],
            $row[5],
            $row[6],
            $row[7],
            $row[8],
            $row[9] ?? 0,
            overage: $row[10] ?? null,
            credits: $row[11] ?? null,
            history: $row[12] ?? [],
        );
    }

    /** What stands in for a node of a Cluster when failing open. */
    public static function unanswered(string $failure): self
    {
        return new self(1, 0, 0, 0, 0, 0, 0, 0, '', failure: $failure);
    }

    public function denied(string $reason, int $remaining, int $retryAfter, int $resetAfter): self
    {
        return $this->with(0, $reason, $remaining, $retryAfter, $resetAfter);
    }

    /** A shadow's result, as the verdict on a request that it cannot deny. */
    public function overruled(): self
    {
        return $this->with(1, '', $this->remaining, 0, $this->resetAfter);
    }

    private function with(int $allowed, string $reason, int $remaining, int $retryAfter, int $resetAfter): self
    {
        return new self(
            $allowed,
            $this->limit,
            $this->used,
            $remaining,
            $retryAfter,
            $resetAfter,
            $this->at,
            $this->window,
            $reason,
            $this->detail,
            $this->failure,
            $this->overage,
            $this->credits,
            $this->history,
        );
    }

    /** Null for never. A wait is rounded up to milliseconds, as the server's are. */
    public static function inSeconds(int $micros): ?float
    {
        return $micros === self::NEVER ? null : \ceil($micros / 1e3) / 1e3;
    }

    /** @return array{int, int} Least for the result that is closest to denying. */
    public function slack(): array
    {
        return [$this->retryAfter === self::NEVER ? PHP_INT_MIN : -$this->retryAfter, $this->remaining];
    }
}
