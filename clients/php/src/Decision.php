<?php

declare(strict_types=1);

namespace Ratewell;

use Ratewell\Internal\Redis\HasHeaders;

/** Whether a request may go ahead, and what is left. */
final class Decision
{
    /**
     * @internal
     * @param int $limit A bucket's burst, or a window's count. It is 0 after a failure.
     * @param ?float $retryAfter Seconds until the same request is allowed: 0 when allowed, null for never.
     * @param float $resetAfter Seconds until the whole limit is available.
     * @param ?int $at The store's time of the decision, in Unix microseconds. Pass it to a refund.
     * @param bool $degraded A failure policy answered: the server's, or this client's.
     * @param ?string $name The limit's name, inside $results.
     * @param list<Decision> $results Each limit's own result, when there are several.
     * @param ?string $failure Why Redis or the server gave no decision, for your log.
     * @param array<string, string>|HasHeaders $headers
     * @param int $used The units in use. In debt it is above $limit.
     * @param ?string $reason Only on a denial: "limit", "concurrent", "lockout", "blocked", or "store".
     * @param ?Reservation $reservation From a reserve() that is allowed.
     * @param bool $settled From a settle(): whether that call settled anything.
     * @param ?int $overage For a calendar quota: this window's units beyond the quota and the credits.
     * @param ?int $credits For a calendar quota: the balance, which $remaining includes.
     * @param ?list<Window> $history From usage(), for a calendar quota: its closed windows, newest first.
     * @param bool $granted From a grant(): whether this was the call that had the effect.
     */
    public function __construct(
        public readonly bool $allowed,
        public readonly int $limit = 0,
        public readonly int $remaining = 0,
        public readonly ?float $retryAfter = 0.0,
        public readonly float $resetAfter = 0.0,
        public readonly ?int $at = null,
        public readonly bool $degraded = false,
        public readonly ?string $name = null,
        public readonly array $results = [],
        public readonly ?string $failure = null,
        private readonly array|HasHeaders $headers = [],
        public readonly int $used = 0,
        public readonly ?string $reason = null,
        public readonly ?Reservation $reservation = null,
        public readonly bool $settled = false,
        public readonly ?int $overage = null,
        public readonly ?int $credits = null,
        public readonly ?array $history = null,
        public readonly bool $granted = false,
    ) {
    }

    /**
     * The rate-limit headers for your response, with Retry-After on a denial. Decisions that allow, wait or
     * reserve have them.
     *
     * @return array<string, string>
     */
    public function headers(): array
    {
        return $this->headers instanceof HasHeaders ? $this->headers->toArray() : $this->headers;
    }
}
