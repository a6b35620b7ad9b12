<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\MisuseException;

/**
 * The edges of a calendar quota's windows, which Lua cannot work out. Twin of calendar.rs, held to it by
 * spec/calendars.json. Times are Unix microseconds.
 *
 * @internal
 */
final class Calendar
{
    /** A Monday and a 1 January, so that weeks, months and years all start where people expect. */
    private const DEFAULT_ANCHOR = '2001-01-01';
    private const MEAN_MONTH = 2_629_746_000_000;

    /** Whether the caller gave a zone or an anchor. */
    public readonly bool $isGiven;
    /** If the zone is the anchor's offset: this calendar in UTC, which is how stored format 1 read it. */
    public readonly ?self $former;
    private readonly \DateTimeZone $zone;
    private readonly \DateTimeImmutable $anchor;

    public function __construct(private readonly Rate $rate, ?string $timezone, ?string $anchor)
    {
        if ($rate->period % Rate::DAY !== 0) {
            throw new MisuseException(
                "rate $rate: with a timezone or an anchor, the period must be whole days, weeks, months or a year",
            );
        }
        $offset = $timezone === null && $anchor !== null ? Civil::offsetOf($anchor) : null;
        $this->isGiven = $timezone !== null || $anchor !== null;
        $this->former = $offset === null ? null : new self($rate, 'UTC', $anchor);
        $this->zone = $offset ?? ($timezone === null ? new \DateTimeZone('UTC') : Civil::zone($timezone));
        $this->anchor = Civil::anchor($anchor ?? self::DEFAULT_ANCHOR, $this->zone);
    }

    public function zoneName(): string
    {
        return $this->zone->getName();
    }

    public function anchorText(): string
    {
        return Civil::text($this->anchor);
    }

    /**
     * The three edges of a time's window and of its nearer neighbour. They still serve if the time is off by half a
     * period.
     *
     * @param bool $looksBack Takes the window before as the neighbour, even if the next is nearer.
     * @return list<int>
     */
    public function edgesNear(int $time, bool $looksBack = false): array
    {
        [$start, $end] = $this->windowAt($time);
        return $looksBack || $time - $start < $end - $time
            ? [$this->windowAt($start - 1)[0], $start, $end]
            : [$start, $end, $this->windowAt($end)[1]];
    }

    /** @return array{int, int} The start and the end of the window that a time is in. */
    public function windowAt(int $time): array
    {
        [, $start, $end] = $this->numberedWindowAt($time);
        return [$start, $end];
    }

    /** The start of the window that is so many before a time's own. */
    public function startBefore(int $time, int $windows): int
    {
        return $this->edge($this->numberedWindowAt($time)[0] - $windows);
    }

    /** @return array{int, int, int} The window's number from the anchor, its start and its end. */
    private function numberedWindowAt(int $time): array
    {
        $usualLength = $this->rate->period + $this->rate->months * self::MEAN_MONTH;
        $number = intdiv($time - $this->anchor->getTimestamp() * 1_000_000, $usualLength);
        [$start, $end] = [$this->edge($number), $this->edge($number + 1)];
        while ($start > $time) {
            [$start, $end] = [$this->edge(--$number), $start];
        }
        while ($end <= $time) {
            [$start, $end] = [$end, $this->edge(++$number + 1)];
        }
        return [$number, $start, $end];
    }

    /** Each edge is worked out from the anchor, so that a short month does not move the later ones. */
    private function edge(int $number): int
    {
        [$year, $month, $day, $micros] = array_map(intval(...), explode(' ', $this->anchor->format('Y n j u')));
        $first = $this->anchor->setDate($year, $month + $number * $this->rate->months, 1);
        $days = min($day, (int) $first->format('t')) - 1 + $number * intdiv($this->rate->period, Rate::DAY);
        return $this->instantOf($first->getTimestamp() + $days * 86_400) * 1_000_000 + $micros;
    }

    /** In seconds. A time that the zone skips moves forward by the gap, and one that it repeats is the first. */
    private function instantOf(int $civil): int
    {
        [$before, $after] = [$this->offsetAt($civil - 86_400), $this->offsetAt($civil + 86_400)];
        $hasChanged = $before !== $after
            && $this->offsetAt($civil - $before) !== $before
            && $this->offsetAt($civil - $after) === $after;
        return $civil - ($hasChanged ? $after : $before);
    }

    private function offsetAt(int $instant): int
    {
        return $this->zone->getOffset($this->anchor->setTimestamp($instant));
    }
}
