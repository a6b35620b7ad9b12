<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * A limit, and its three spellings: in a key's name, for the script, and in a reservation.
 *
 * @internal
 */
final class StoredLimit
{
    public const SHORT_NAMES = [
        'token-bucket' => 'tb', 'leaky-bucket' => 'lb', 'fixed-window' => 'fw', 'sliding-log' => 'sl',
        'sliding-counter' => 'sc', 'sliding-slices' => 'ss', 'concurrent' => 'conc',
    ];

    public const DEFAULT_SLICES = 60;
    public const DEFAULT_KEEP = 1;

    /** A bucket's burst, or else the count. */
    public readonly int $capacity;
    public readonly bool $isConcurrent;
    /** Limits that have the same one share their usage. */
    public readonly string $identity;
    /** The start of an item for the script. A calendar quota's edges depend on the time, and are not in it. */
    public readonly string $argument;
    private ?CheckStep $checkStep = null;

    /**
     * @param Rate $rate For a concurrent limit, its count per second.
     * @param list<int> $lockout In microseconds.
     * @param bool $keepsWindow Whether an open window ends where it does, whatever the calendar says.
     * @param int $overage The greatest count means unlimited.
     */
    public function __construct(
        public readonly string $algorithm,
        public readonly Rate $rate,
        public readonly ?int $burst = null,
        public readonly bool $isAligned = false,
        public readonly ?int $slices = null,
        public readonly ?Calendar $calendar = null,
        public readonly array $lockout = [],
        public readonly ?string $name = null,
        private readonly ?string $namespace = null,
        private readonly bool $isPreflight = false,
        private readonly bool $keepsWindow = false,
        public readonly int $overage = 0,
        public readonly int $keep = self::DEFAULT_KEEP,
    ) {
        $this->capacity = $burst ?? intdiv($rate->thousandths + 999, 1_000);
        $this->isConcurrent = $algorithm === 'concurrent';
        $this->identity = $this->identity($calendar);
        $this->argument = $this->argument();
    }

    /** Null if the text is not what spelledOut() gives. */
    public static function fromSpelledOut(string $text): ?self
    {
        $fields = array_map(static fn (string $it): ?string => $it === '' ? null : $it, explode("\t", $text));
        [$algorithm, $rate, $burst, $aligned, $slices, $timezone, $anchor, $lockout, $name, $namespace, $preflight]
            = array_pad($fields, 11, null);
        [$overage, $keep] = [(int) ($fields[11] ?? 0), (int) ($fields[12] ?? self::DEFAULT_KEEP)];
        if ($algorithm === null || $rate === null || !isset(self::SHORT_NAMES[$algorithm])) {
            return null;
        }
        $rate = Rate::parse($rate);
        return new self(
            $algorithm,
            $rate,
            $burst === null ? null : (int) $burst,
            $aligned !== null,
            $slices === null ? null : (int) $slices,
            $timezone === null ? null : new Calendar($rate, $timezone, $anchor),
            $lockout === null ? [] : array_map(intval(...), explode(' ', $lockout)),
            $name,
            $namespace,
            $preflight !== null,
            keepsWindow: true,
            overage: $overage,
            keep: $keep,
        );
    }

    /** The fields of docs/internals/stored-format.md. */
    public function spelledOut(): string
    {
        $overage = $this->capacity === Rate::MAX_COUNT ? 0 : $this->overage;
        return implode("\t", [
            $this->algorithm,
            (string) $this->rate,
            $this->isBucket() ? $this->capacity : '',
            $this->isAligned ? '1' : '',
            $this->slices ?? '',
            $this->calendar?->zoneName() ?? '',
            $this->calendar?->anchorText() ?? '',
            implode(' ', $this->lockout),
            $this->name ?? '',
            $this->namespace ?? '',
            $this->isPreflight ? '1' : '',
            ...$overage > 0 || $this->keep !== self::DEFAULT_KEEP ? [$overage, $this->keep] : [],
        ]);
    }

    /** Ten times this limit, as far as the bounds allow, with usage of its own and no lock-out. */
    public function forPreflights(): self
    {
        $most = ['sliding-log' => 1_000_000, 'concurrent' => 100_000][$this->algorithm] ?? Rate::MAX_COUNT;
        return new self(
            $this->algorithm,
            new Rate(min($this->rate->thousandths * 10, $most * 1_000), $this->rate->period, $this->rate->months),
            $this->isBucket() ? min($this->capacity * 10, $most) : null,
            $this->isAligned,
            $this->slices,
            $this->calendar,
            name: $this->name,
            namespace: $this->namespace,
            isPreflight: true,
            keepsWindow: $this->keepsWindow,
        );
    }

    /**
     * @param list<self> $limits Those of one request.
     * @return list<string> What headers and results call each.
     */
    public static function labels(array $limits): array
    {
        $labels = [];
        foreach ($limits as $limit) {
            $labels[] = $limit->name ?? match (true) {
                \count($limits) === 1 => 'default',
                $limit->isConcurrent => "$limit->capacity concurrent",
                default => (string) $limit->rate,
            };
        }
        return $labels;
    }

    public function hasPeriodOfAtLeast(int $micros): bool
    {
        return $this->rate->months > 0 || $this->rate->period >= $micros;
    }

    /** A rate of 0 has no state. A quota of 0 has, since it may have credits or overage. */
    public function isClosed(): bool
    {
        return $this->capacity === 0 && !$this->isConcurrent && $this->calendar === null;
    }

    /** Whether the cost does not fit a key with no usage and no credits. */
    public function isTooSmallFor(int $cost): bool
    {
        return ($this->isConcurrent ? 1 : $cost) > $this->capacity + $this->overage;
    }

    public function isBucket(): bool
    {
        return $this->algorithm === 'leaky-bucket' || $this->algorithm === 'token-bucket';
    }

    /** Null if a check at this cost needs the portable script. */
    public function checkStep(int $cost): ?CheckStep
    {
        $this->checkStep ??= CheckStep::of($this);
        return $this->checkStep?->takes($cost) ? $this->checkStep : null;
    }

    /**
     * Whether an open window moves to end at this calendar's next edge. An unnamed quota has a usage for each
     * calendar, so only one that is carried over can end elsewhere.
     */
    public function movesEnd(): bool
    {
        return !$this->keepsWindow && $this->calendar?->isGiven && ($this->name ?? $this->calendar->former) !== null;
    }

    /** Whether stored format 1 kept this quota under another name. */
    public function hasFormerIdentity(): bool
    {
        return $this->movesEnd() && $this->name === null;
    }

    private function argument(): string
    {
        return "$this->algorithm " . ($this->isConcurrent ? $this->capacity : (string) $this->rate)
            . ($this->burst === null ? '' : " burst=$this->burst")
            . ($this->isAligned ? ' align=clock' : '')
            . (($this->slices ?? self::DEFAULT_SLICES) === self::DEFAULT_SLICES ? '' : " slices=$this->slices")
            . ($this->calendar === null ? '' : " keep=$this->keep")
            . ([0 => '', Rate::MAX_COUNT => ' overage=unlimited'][$this->overage] ?? " overage=$this->overage")
            . $this->calendarOptions()
            . ($this->lockout === [] ? '' : ' lockout=' . implode(',', $this->lockout));
    }

    private function calendarOptions(): string
    {
        return ($this->movesEnd() ? ' move=end' : '')
            . ($this->hasFormerIdentity() ? ' was=' . $this->identity($this->calendar?->former) : '');
    }

    /** Twin of limit/identity.rs, held to it by spec/keys.json. */
    private function identity(?Calendar $calendar): string
    {
        $kind = $calendar === null ? self::SHORT_NAMES[$this->algorithm] : 'cal';
        $options = ($this->isAligned ? '/clock' : '') . ($this->slices === null ? '' : "/$this->slices");
        $start = ($this->isPreflight ? 'preflight~' : '')
            . ($this->namespace === null ? '' : self::escaped($this->namespace) . '@');
        if ($this->name !== null) {
            $period = $this->isConcurrent ? 'slots' : $this->rate->periodText();
            return $start . self::escaped($this->name) . "=$kind/$period$options";
        }
        $burst = $this->isBucket() ? "/$this->capacity" : '';
        $size = $this->isConcurrent ? $this->capacity : (string) $this->rate . $burst;
        if ($calendar !== null) {
            $anchor = str_replace(['-', ':'], '', $calendar->anchorText());
            $options .= '/' . self::escaped($calendar->zoneName()) . "/$anchor";
        }
        if ($this->lockout !== []) {
            $options .= '/lockout/' . implode('/', array_map(Rate::timeText(...), $this->lockout));
        }
        return "$start$kind/$size$options";
    }

    private static function escaped(string $name): string
    {
        return str_replace('~', '%7E', rawurlencode($name));
    }
}
