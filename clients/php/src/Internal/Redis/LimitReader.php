<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Fields;
use Ratewell\MisuseException;

/**
 * Reads a limit's fields, as the server's API has them. The script checks the ranges and combinations that it can see.
 *
 * @internal
 */
final class LimitReader
{
    public const MAX_KEEP = 400;
    private const MAX_LOCKOUT_STEPS = 16;

    /**
     * @param array<string, mixed> $fields
     * @param bool $keepsWindow As for StoredLimit.
     */
    public static function read(array $fields, ?string $namespace = null, bool $keepsWindow = false): StoredLimit
    {
        /**
         * @var array{
         *     rate?: string, concurrent?: int, algorithm?: string, burst?: int, align?: string, slices?: int,
         *     timezone?: string, anchor?: string, lockout?: string|array<string>, name?: string,
         *     overage?: int|string, keep?: int,
         * } $given
         */
        $given = array_filter($fields, static fn (mixed $value): bool => $value !== null);
        $name = self::name($given['name'] ?? null);
        if (isset($given['concurrent'])) {
            if (count($given) > ($name === null ? 1 : 2)) {
                throw new MisuseException('concurrent takes only a name; write a rate as another limit');
            }
            $slots = min($given['concurrent'], Rate::MAX_COUNT);
            $rate = new Rate($slots * 1_000, 1_000_000);
            return new StoredLimit('concurrent', $rate, name: $name, namespace: $namespace);
        }

        $rate = Rate::parse($given['rate'] ?? '');
        $isQuota = $rate->months > 0 || isset($given['timezone']) || isset($given['anchor']);
        $algorithm = self::algorithm($given['algorithm'] ?? match (true) {
            $isQuota || isset($given['align']) => 'fixed-window',
            isset($given['burst']) || $rate->thousandths % 1_000 !== 0 => 'leaky-bucket',
            default => 'sliding-slices',
        });
        if ($isQuota && $algorithm !== 'fixed-window') {
            throw new MisuseException("rate $rate: a calendar quota is a fixed-window; leave algorithm out");
        }
        if (!$isQuota && (isset($given['overage']) || isset($given['keep']))) {
            throw new MisuseException(
                'overage and keep are for a calendar quota; write a rate in months, or add a timezone such as UTC',
            );
        }
        $keep = $given['keep'] ?? StoredLimit::DEFAULT_KEEP;
        if ($keep < 0 || $keep > self::MAX_KEEP) {
            throw new MisuseException('keep must be a whole number from 0 to ' . self::MAX_KEEP);
        }
        return new StoredLimit(
            $algorithm,
            $rate,
            burst: $given['burst'] ?? null,
            isAligned: isset($given['align']),
            slices: $given['slices'] ?? ($algorithm === 'sliding-slices' ? StoredLimit::DEFAULT_SLICES : null),
            calendar: $isQuota ? new Calendar($rate, $given['timezone'] ?? null, $given['anchor'] ?? null) : null,
            lockout: isset($given['lockout']) ? self::lockout((array) $given['lockout']) : [],
            name: $name,
            namespace: $namespace,
            keepsWindow: $keepsWindow,
            overage: self::overage($given['overage'] ?? 0),
            keep: $keep,
        );
    }

    /** "unlimited" stands for the greatest count. */
    public static function overage(int|string $given): int
    {
        $units = \is_string($given) && strtolower(trim($given)) === 'unlimited' ? Rate::MAX_COUNT : $given;
        return \is_int($units) && $units >= 0 && $units <= Rate::MAX_COUNT
            ? $units
            : throw new MisuseException('overage must be unlimited, or a whole number from 0 to ' . Rate::MAX_COUNT);
    }

    private static function algorithm(string $text): string
    {
        $name = strtr(strtolower(trim($text)), '_', '-');
        $name = $name === 'gcra' ? 'leaky-bucket' : $name;
        if ($name === 'concurrent' || !isset(StoredLimit::SHORT_NAMES[$name])) {
            $known = implode(', ', array_diff(array_keys(StoredLimit::SHORT_NAMES), ['concurrent']));
            throw new MisuseException('algorithm ' . Fields::quoted($text) . " is unknown; write one of $known");
        }
        return $name;
    }

    private static function name(?string $name): ?string
    {
        if ($name !== null && preg_match('/^[ -~]{1,128}$/D', $name) !== 1) {
            throw new MisuseException('name ' . Fields::quoted($name) . ' must be 1 to 128 printable ASCII characters');
        }
        return $name;
    }

    /**
     * @param array<mixed> $times
     * @return list<int>
     */
    private static function lockout(array $times): array
    {
        if ($times === [] || count($times) > self::MAX_LOCKOUT_STEPS) {
            throw new MisuseException('lockout takes 1 to 16 times, such as ["15min", "1h"]');
        }
        $steps = array_map(static fn (mixed $time): int => is_string($time) ? (int) Rate::parseTime($time) : 0, $times);
        if (min($steps) < 1_000 || max($steps) > Rate::MAX_PERIOD) {
            throw new MisuseException('each time in lockout must be 1ms to 366d, with its unit, such as "15min"');
        }
        return array_values($steps);
    }
}
