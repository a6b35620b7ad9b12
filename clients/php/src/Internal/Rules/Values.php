<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Fields;
use Ratewell\MisuseException;

/**
 * Reads the plain values of a rules file. Each error names the field.
 *
 * @internal
 */
final class Values
{
    /**
     * Says where a fault is.
     *
     * @template T
     * @param \Closure(): T $read
     * @return T
     */
    public static function within(string $place, \Closure $read): mixed
    {
        try {
            return $read();
        } catch (MisuseException $error) {
            throw new MisuseException("$place: {$error->getMessage()}");
        }
    }

    /**
     * Gives the fields that have a value.
     *
     * @param list<string> $known
     * @return array<string, mixed>
     */
    public static function map(mixed $value, array $known): array
    {
        $fields = self::entries($value);
        foreach (array_diff(array_keys($fields), $known) as $name) {
            $quoted = Fields::quoted((string) $name);
            throw new MisuseException("the field $quoted is unknown; write one of " . implode(', ', $known));
        }
        /** @var array<string, mixed> */
        return array_filter($fields, static fn (mixed $it): bool => $it !== null);
    }

    /** @return array<array-key, mixed> */
    public static function entries(mixed $value): array
    {
        $entries = $value instanceof \stdClass ? get_object_vars($value) : $value;
        return \is_array($entries) && (\is_object($value) || $entries === [] || !array_is_list($entries))
            ? $entries
            : throw new MisuseException('write a map of "name: value", with no dash before a name');
    }

    /** @return list<mixed> */
    public static function oneOrMore(mixed $value, int $most): array
    {
        $list = \is_array($value) && array_is_list($value) ? $value : [$value];
        return $list !== [] && \count($list) <= $most ? $list : throw new MisuseException("give 1 to $most entries");
    }

    /** @return list<string> */
    public static function texts(mixed $value, string $field): array
    {
        $list = \is_array($value) && array_is_list($value) ? $value : [$value];
        return array_map(static fn (mixed $it): string => self::text($it, $field), $list);
    }

    public static function text(mixed $value, string $field): string
    {
        if ($value instanceof \DateTimeInterface) {
            // YAML has read a date. One that was written with no offset is in the zone named UTC.
            return $value->format($value->format('e') === 'UTC' ? 'Y-m-d\TH:i:s.u' : 'Y-m-d\TH:i:s.uP');
        }
        return \is_string($value) || \is_int($value) ? "$value" : throw new MisuseException("$field must be text");
    }

    /** @param non-empty-list<string> $words */
    public static function word(mixed $value, string $field, array $words): string
    {
        $word = strtolower(trim(self::text($value, $field)));
        return \in_array($word, $words, true)
            ? $word
            : throw new MisuseException("$field " . Fields::quoted($word) . ': write one of ' . implode(', ', $words));
    }

    public static function whole(mixed $value, string $field, int $most): int
    {
        $number = filter_var(\is_string($value) ? strtr($value, ['_' => '']) : $value, FILTER_VALIDATE_INT);
        return $number !== false && !\is_bool($value) && $number >= 0 && $number <= $most
            ? $number
            : throw new MisuseException("$field must be a whole number from 0 to $most");
    }

    public static function flag(mixed $value, string $field): bool
    {
        return filter_var($value, FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE)
            ?? throw new MisuseException("$field must be true or false");
    }
}
