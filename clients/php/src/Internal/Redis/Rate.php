<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Fields;
use Ratewell\MisuseException;

/**
 * A count per period, and the ways people write one. Twin of limit/rate.rs, held to it by spec/rates.json.
 *
 * @internal
 */
final class Rate
{
    public const MAX_COUNT = 1_000_000_000_000;
    public const DAY = 86_400_000_000;
    public const MAX_PERIOD = 366 * self::DAY;

    /** Each unit in microseconds, with its spellings. The first spelling is the one we print. */
    private const UNITS = [
        86_400_000_000 => ['d', 'day', 'days'],
        3_600_000_000 => ['h', 'hr', 'hrs', 'hour', 'hours'],
        60_000_000 => ['min', 'm', 'mins', 'minute', 'minutes'],
        1_000_000 => ['s', 'sec', 'secs', 'second', 'seconds'],
        1_000 => ['ms', 'msec', 'millisecond', 'milliseconds'],
    ];
    private const WEEK = [604_800_000_000 => ['w', 'wk', 'wks', 'week', 'weeks']];
    private const MONTHS = [1 => ['month', 'months', 'mo', 'mon'], 12 => ['year', 'years', 'y', 'yr', 'yrs']];

    /**
     * @param int $period In microseconds, or 0 if it is in months.
     * @param int $months 0 for a period of fixed length.
     */
    public function __construct(
        public readonly int $thousandths,
        public readonly int $period,
        public readonly int $months = 0,
    ) {
    }

    /** The shortest spelling. */
    public function __toString(): string
    {
        $period = (string) preg_replace('/^1(?=[a-z])/', '', $this->periodText());
        return self::decimal($this->thousandths) . "/$period";
    }

    public static function parse(string $text): self
    {
        try {
            return self::read($text);
        } catch (MisuseException $error) {
            throw new MisuseException('rate ' . Fields::quoted($text) . ': ' . $error->getMessage());
        }
    }

    /** A length of time such as "15min" in microseconds, or null if it is none. */
    public static function parseTime(string $text): ?int
    {
        $parts = [];
        $unit = preg_match('/^\s*([0-9][0-9._]*)\s*(\S+)\s*$/uD', $text, $parts) === 1 && $parts[2] !== 'M'
            ? self::find($parts[2], self::UNITS + self::WEEK)
            : null;
        return $unit === null ? null : self::scale($parts[1], $unit);
    }

    /** Microseconds in the largest unit, up to days, that divides them: "1s", "15min", "1.5ms". */
    public static function timeText(int $micros): string
    {
        foreach (self::UNITS as $unit => $names) {
            if ($micros % $unit === 0) {
                return intdiv($micros, $unit) . $names[0];
            }
        }
        return self::decimal($micros) . 'ms';
    }

    public function periodText(): string
    {
        return match ($this->months) {
            0 => self::timeText($this->period),
            1 => '1month',
            12 => '1year',
            default => "{$this->months}months",
        };
    }

    private static function read(string $text): self
    {
        if (str_contains($text, ',')) {
            throw new MisuseException('a comma is ambiguous; write 1.5/s for a fraction, or 1000/s for a thousand');
        }
        $parts = [];
        $form = '~^\s*([0-9._]+)\s*(?:requests?|reqs?|r)?\s*(?:/|per)\s*([0-9._]*)\s*(\S*)\s*$~iuD';
        $text = (string) preg_replace('/^\s*unlimited(?=\s*(\/|per|r))/i', (string) self::MAX_COUNT, $text);
        if (preg_match($form, $text, $parts) !== 1) {
            throw new MisuseException(match (1) {
                preg_match('/^\s*[0-9._]+\s*$/D', $text) => 'it has no period; write COUNT/PERIOD, such as 100/min',
                preg_match('/^\s*[0-9._]/', $text) => 'write COUNT/PERIOD, such as 100/min or 5/15min',
                default => 'it must start with a count of 0 or more; write COUNT/PERIOD, such as 100/min',
            });
        }
        [$count, $amount, $unit] = [$parts[1], $parts[2] === '' ? '1' : $parts[2], $parts[3]];
        $thousandths = self::scale($count, 1_000)
            ?? throw new MisuseException('the count must be a number with at most three decimals');
        if ($thousandths > self::MAX_COUNT * 1_000) {
            throw new MisuseException('the count must be 0 to ' . self::MAX_COUNT);
        }
        $monthsEach = self::find($unit, self::MONTHS);
        if ($monthsEach === null) {
            return new self($thousandths, self::readPeriod($amount, $unit));
        }
        $months = (int) self::scale($amount, $monthsEach);
        return $months >= 1 && $months <= 12
            ? new self($thousandths, 0, $months)
            : throw new MisuseException('the period must be 1 to 12 whole months, or 1 year');
    }

    private static function readPeriod(string $amount, string $unit): int
    {
        if ($unit === 'M') {
            throw new MisuseException('M could be a minute or a month; write min or month');
        }
        $micros = self::find($unit, self::UNITS + self::WEEK) ?? throw new MisuseException(
            'the period must be a positive amount of ms, s, min, h, d, week, month or year, such as 10/s or 5/15min',
        );
        $period = self::scale($amount, $micros)
            ?? throw new MisuseException('the period must be a whole number of microseconds');
        return $period >= 1_000 && $period <= self::MAX_PERIOD
            ? $period
            : throw new MisuseException('the period must be 1ms to 366d');
    }

    /** @param array<int, list<string>> $units */
    private static function find(string $name, array $units): ?int
    {
        foreach ($units as $unit => $names) {
            if (in_array(strtolower($name), $names, true)) {
                return $unit;
            }
        }
        return null;
    }

    /** $decimal * $unit, if that is a whole number. It saturates, so that a huge number fails the range check. */
    private static function scale(string $decimal, int $unit): ?int
    {
        $parts = [];
        if (preg_match('/^(?=.*\d)(\d*)\.?(\d*)$/D', str_replace('_', '', $decimal), $parts) !== 1) {
            return null;
        }
        // Long multiplication, from the last digit, since a float would round.
        $carry = 0;
        for ($place = strlen($parts[2]) - 1; $place >= 0; $place--) {
            $product = (int) $parts[2][$place] * $unit + $carry;
            if ($product % 10 !== 0) {
                return null;
            }
            $carry = intdiv($product, 10);
        }
        return floatval($parts[1]) * $unit > 1e18 ? PHP_INT_MAX : (int) $parts[1] * $unit + $carry;
    }

    private static function decimal(int $thousandths): string
    {
        return rtrim(rtrim(sprintf('%d.%03d', intdiv($thousandths, 1_000), $thousandths % 1_000), '0'), '.');
    }
}
