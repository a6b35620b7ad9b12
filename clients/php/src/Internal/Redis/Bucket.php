<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * The arithmetic of a bucket that check.lua leaves to its caller. Twin of portable/buckets.lua. A level is so many
 * ticks of draining, and a rest of drops. Times are microseconds.
 *
 * @internal
 */
final class Bucket
{
    private const LONGEST_DEBT = 36_525 * Rate::DAY;
    private const FORMAT_2_FLAG = 1 << 52;

    /** The time in which a full bucket drains, or null if that is longer than any may take. */
    public readonly ?int $window;
    private readonly int $tick;
    private readonly int $maxTicks;
    /** The drops that leave in a tick. */
    private readonly int $drain;
    private readonly int $dropsPerUnit;
    private readonly int $fullTicks;
    private readonly int $fullRest;

    public function __construct(Rate $rate, private readonly int $capacity, bool $refillsAtOnce)
    {
        $this->tick = $refillsAtOnce ? $rate->period : 1;
        $this->maxTicks = \intdiv(self::LONGEST_DEBT, $this->tick);
        $this->drain = $rate->thousandths;
        $this->dropsPerUnit = 1_000 * \intdiv($rate->period, $this->tick);
        [$this->fullTicks, $this->fullRest] = $this->levelOf($capacity);
        $ticks = $this->fullTicks + ($this->fullRest > 0 ? 1 : 0);
        $this->window = $ticks > $this->maxTicks ? null : $ticks * $this->tick;
    }

    /** @return list<int> Those of algorithms/bucket.lua. */
    public function arguments(int $cost): array
    {
        [$ticks, $rest] = $this->levelOf($cost);
        return [$ticks, $rest, $this->fullTicks, $this->fullRest, $this->drain, $this->tick, $this->maxTicks];
    }

    /**
     * @param ?int $deniedCost The cost, if it did not fit.
     * @param int $time The time that the key is at.
     * @param list<int> $state The key's expiry, and then its four numbers.
     * @return array{int, int, int} The units in use, when all are free, and when the cost is.
     */
    public function figures(?int $deniedCost, int $time, array $state): array
    {
        [$expires, $anchor, $ticks, $rest, $writer] = $state;
        $writer %= self::FORMAT_2_FLAG;
        if ($writer !== $this->drain) {
            [$whole, $left] = self::mulDiv($ticks, $writer, $this->drain);
            [$ticks, $rest] = [$whole + \intdiv($rest + $left, $this->drain), ($rest + $left) % $this->drain];
            [$ticks, $rest] = $ticks >= $this->maxTicks ? [$this->maxTicks, 0] : [$ticks, $rest];
        }
        $drained = \intdiv($time - $anchor, $this->tick);
        [$anchor, $ticks] = [$anchor + $drained * $this->tick, $ticks - $drained];
        if ($ticks < 0) {
            return [0, 0, 0];
        }
        [$units, $drops] = self::mulDiv($ticks, $this->drain, $this->dropsPerUnit);
        $used = $units + \intdiv($drops + $rest + $this->dropsPerUnit - 1, $this->dropsPerUnit);
        $emptyAt = $anchor + ($rest > 0 ? $ticks + 1 : $ticks) * $this->tick;
        $roomAt = 0;
        if ($deniedCost !== null) {
            [$keptTicks, $keptRest] = $this->levelOf($this->capacity - $deniedCost);
            $roomAt = $anchor + ($ticks - $keptTicks + ($rest > $keptRest ? 1 : 0)) * $this->tick;
        }
        // A slower limit cannot hold the key past the expiry that its writer gave it.
        return [\min($used, CheckStep::MAX_USED), \min($emptyAt, $expires), \min($roomAt, $expires)];
    }

    /** @return array{int, int} */
    private function levelOf(int $units): array
    {
        return self::mulDiv($units, $this->dropsPerUnit, $this->drain);
    }

    /** @return array{int, int} The quotient and remainder of a * b / c. The quotient stops at 2^60. */
    private static function mulDiv(int $a, int $b, int $c): array
    {
        if ($a <= \intdiv(\PHP_INT_MAX, $b + 1)) {
            return [\min(\intdiv($a * $b, $c), 1 << 60), $a * $b % $c];
        }
        // The product does not fit an integer, so it is built up from that of half as much.
        [$quotient, $rest] = self::mulDiv($a >> 1, $b, $c);
        $rest = 2 * $rest + ($a & 1) * $b;
        return [\min(2 * $quotient + \intdiv($rest, $c), 1 << 60), $rest % $c];
    }
}
