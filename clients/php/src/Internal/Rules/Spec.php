<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Fields;
use Ratewell\Internal\Redis\Civil;
use Ratewell\Internal\Redis\LimitReader;
use Ratewell\Internal\Redis\Rate;
use Ratewell\MisuseException;

/**
 * A limit as a rules file or an override writes it, as an array of its fields. Twin of rule_limit.rs.
 *
 * @internal
 * @psalm-type LimitFields = array{
 *     rate?: string, concurrent?: int, algorithm?: string, burst?: int, align?: string, slices?: int,
 *     timezone?: string, anchor?: string, lockout?: list<string>, name?: string, overage?: int, keep?: int,
 * }
 * @psalm-type Calendar = array{timezone?: string, anchor?: string}
 */
final class Spec
{
    private const NUMBERS = [
        'concurrent' => 100_000, 'burst' => Rate::MAX_COUNT, 'slices' => 1_000, 'overage' => Rate::MAX_COUNT,
        'keep' => LimitReader::MAX_KEEP,
    ];
    private const INHERITED = ['align', 'slices', 'timezone', 'anchor', 'lockout', 'overage', 'keep'];
    private const TEXTS = ['rate', 'algorithm', 'align', 'timezone', 'anchor', 'name', 'prefetch'];

    /**
     * Reads a rate or a map, and checks it.
     *
     * @return LimitFields
     */
    public static function read(mixed $written): array
    {
        $slots = [];
        if (\is_string($written)) {
            $isConcurrent = preg_match('/^\s*([\d_]+)\s*concurrent\s*$/iD', $written, $slots) === 1;
            $written = $isConcurrent ? ['concurrent' => $slots[1]] : ['rate' => $written];
        }
        if (!$written instanceof \stdClass && (!\is_array($written) || array_is_list($written))) {
            throw new MisuseException('write a rate such as 100/min, or a map with one');
        }
        $spec = [];
        foreach (Values::map($written, [...self::TEXTS, ...array_keys(self::NUMBERS), 'lockout']) as $field => $value) {
            $spec[$field] = match (true) {
                $field === 'overage' && \is_string($value) && !ctype_digit(strtr($value, ['_' => '']))
                    => LimitReader::overage($value),
                isset(self::NUMBERS[$field]) => Values::whole($value, $field, (int) self::NUMBERS[$field]),
                $field === 'lockout' => Values::texts($value, $field),
                default => Values::text($value, $field),
            };
        }
        // PHP has no process in which to hold prefetched units.
        unset($spec['prefetch']);
        /** @var LimitFields $spec */
        $own = $spec;
        // These need a calendar, which may be inherited.
        unset($own['overage'], $own['keep']);
        self::check($own);
        return $spec;
    }

    /**
     * Limits with the same period replace each other.
     *
     * @param LimitFields $spec
     */
    public static function period(array $spec): string
    {
        return isset($spec['rate']) ? Rate::parse($spec['rate'])->periodText() : 'concurrent';
    }

    /** @param LimitFields $spec */
    public static function isQuota(array $spec): bool
    {
        return isset($spec['rate'])
            && (isset($spec['timezone']) || isset($spec['anchor']) || Rate::parse($spec['rate'])->months > 0);
    }

    /**
     * Equal for the limits of one rule that share their usage.
     *
     * @param LimitFields $spec
     */
    public static function usage(array $spec): string
    {
        return LimitReader::read(['name' => 'rule'] + $spec)->identity;
    }

    /**
     * The limit with the options that it lacks taken from a model, so that it has the model's usage. Only a count and
     * a burst are never taken.
     *
     * @param LimitFields $spec
     * @param LimitFields $model
     * @return LimitFields
     */
    public static function like(array $spec, array $model): array
    {
        $algorithm = LimitReader::read($model)->algorithm;
        $isChosen = isset($model['algorithm']) || ($algorithm !== 'sliding-slices' && $algorithm !== 'concurrent');
        $options = array_intersect_key($model, array_flip(self::INHERITED));
        /** @var LimitFields $inherited */
        $inherited = self::withZone($spec) + $options + ($isChosen ? ['algorithm' => $algorithm] : []);
        try {
            self::check($inherited);
            return $inherited;
        } catch (MisuseException) {
            // It does not suit the model's algorithm, as a burst does not suit a window.
            /** @var LimitFields */
            return $spec + array_intersect_key($model, ['lockout' => true]);
        }
    }

    /**
     * A quota on a customer's own calendar. Any other limit stays as it is.
     *
     * @param LimitFields $spec
     * @param Calendar $own
     * @return LimitFields
     */
    public static function onCalendar(array $spec, array $own): array
    {
        return $own !== [] && self::isQuota($spec) ? self::withZone($own) + self::withZone($spec) : $spec;
    }

    /**
     * An anchor with an offset and no time zone is in that offset.
     *
     * @template T of Calendar|LimitFields
     * @param T $fields
     * @return T
     */
    public static function withZone(array $fields): array
    {
        $zone = isset($fields['anchor']) ? Civil::offsetOf($fields['anchor'])?->getName() : null;
        /** @var T */
        return $zone === null ? $fields : $fields + ['timezone' => $zone];
    }

    /**
     * For a limit in code the script finds these faults. A file's must be found before any request meets them.
     *
     * @param LimitFields $spec
     */
    public static function check(array $spec): void
    {
        if (isset($spec['rate']) === isset($spec['concurrent'])) {
            throw new MisuseException('give either rate or concurrent');
        }
        $limit = LimitReader::read($spec);
        $isWhole = !isset($spec['rate']) || Rate::parse($spec['rate'])->thousandths % 1_000 === 0;
        $fault = match (true) {
            isset($spec['burst']) && !$limit->isBucket() => 'burst is for token-bucket and leaky-bucket',
            !$isWhole && !$limit->isBucket() => "rate: $limit->algorithm needs a whole count",
            isset($spec['slices']) && $limit->algorithm !== 'sliding-slices' => 'slices is for sliding-slices',
            ($spec['slices'] ?? 1) === 0 => 'slices must be 1 to 1000',
            $limit->algorithm === 'sliding-log' && $limit->capacity > 1_000_000
                => "rate: a sliding-log's count must be 0 to 1000000",
            !isset($spec['align']) => null,
            strtolower(trim($spec['align'])) !== 'clock'
                => 'align must be clock, not ' . Fields::quoted($spec['align']),
            $limit->algorithm !== 'fixed-window' || $limit->calendar !== null
                => 'align is for fixed-window, and no calendar quota',
            default => null,
        };
        if ($fault !== null) {
            throw new MisuseException($fault);
        }
    }
}
