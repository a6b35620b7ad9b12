<?php

declare(strict_types=1);

namespace Ratewell\Internal\Laravel;

use Ratewell\Limit;

/**
 * One of Laravel's counters, with what to do to it. The call fills in how it stands afterwards.
 *
 * @internal
 */
final class Counter
{
    private const LONGEST_LIMIT = 366 * 86_400;

    public int $count = 0;
    /** Until its window ends, or 0 if none is open. */
    public float $secondsLeft = 0.0;

    /**
     * @param int|'clear' $hits
     * @param float $seconds The length of a window that these hits open.
     * @param ?int $most The count at which the whole call is refused.
     * @param ?string $name That of a named limiter.
     */
    public function __construct(
        public readonly string $key,
        public readonly int|string $hits = 0,
        public readonly float $seconds = 60.0,
        public readonly ?int $most = null,
        private readonly ?string $name = null,
    ) {
    }

    public function isFull(): bool
    {
        return $this->most !== null && $this->count >= $this->most;
    }

    /** The nearest of our own limits. Laravel's windows start at the first request, as our fixed windows do. */
    public function asLimit(): Limit
    {
        $name = $this->name === null ? null : substr((string) preg_replace('/[^ -~]/', '?', $this->name), 0, 128);
        $seconds = max(0.001, min($this->seconds, self::LONGEST_LIMIT));
        $count = max(0, min((int) $this->most, 1_000_000_000_000));
        return new Limit(sprintf('%d/%.3Fs', $count, $seconds), 'fixed-window', name: $name ?: null);
    }
}
