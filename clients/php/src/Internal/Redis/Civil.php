<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Fields;
use Ratewell\MisuseException;

/**
 * The time zone and the anchor of a calendar quota, as people write them. Twin of limit/civil.rs. A civil time is a
 * date and a time of day with no zone, and is held here as that date and time in UTC.
 *
 * @internal
 */
final class Civil
{
    private const OFFSET = '[+-](?:[01]\d|2[0-5])(?::?[0-5]\d)?';
    private const ISO_8601 = '/^(\d{4})-?(\d\d)-?(\d\d)[T ](\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d{1,9}))?)?)?'
        . '(?: ?(Z|UTC|GMT|' . self::OFFSET . ')(?:\[[^]]+\])?)?$/iD';
    /** The spellings that can mean only one date. */
    private const DATE_FORMATS = ['Y-n-j', 'Ymd', 'Y/n/j', 'Y.n.j', 'j M Y', 'M j, Y'];
    /** An earlier year is most likely a short date that was misread. */
    private const FIRST_YEAR = 1900;

    /** An IANA name in any case, or an offset. */
    public static function zone(string $text): \DateTimeZone
    {
        $name = trim($text);
        if (preg_match('/^(Z|[+-]00(:?00)?)$/D', $name) === 1) {
            return new \DateTimeZone('UTC');
        }
        if (preg_match('/^' . self::OFFSET . '$/D', $name) === 1) {
            return new \DateTimeZone($name);
        }
        // The file localtime is whatever zone each server is in.
        $known = array_diff(\DateTimeZone::listIdentifiers(\DateTimeZone::ALL_WITH_BC), ['localtime']);
        $spelling = array_change_key_case(array_combine($known, $known))[strtolower($name)] ?? null;
        $zone = $spelling === null ? null : self::namedZone($spelling);
        return $zone ?? throw new MisuseException(
            'timezone ' . Fields::quoted($text)
            . ' is unknown; write an IANA name such as Asia/Tokyo, or an offset such as +09:00',
        );
    }

    /** The civil time in the zone. With an offset the text is an instant, which is converted. */
    public static function anchor(string $text, \DateTimeZone $zone): \DateTimeImmutable
    {
        $anchor = self::dateAndTime(trim($text), $zone);
        foreach (self::DATE_FORMATS as $format) {
            $anchor ??= self::read($format, trim($text));
        }
        if ($anchor === null || (int) $anchor->format('Y') < self::FIRST_YEAR) {
            throw new MisuseException(
                'anchor ' . Fields::quoted($text)
                . ': write a real date from 1900 on, year first, such as 2026-01-31 or 2026-01-31T09:00',
            );
        }
        return $anchor;
    }

    /** The anchor's offset as a zone, if it has one other than that of UTC. */
    public static function offsetOf(string $anchor): ?\DateTimeZone
    {
        $parts = [];
        preg_match(self::ISO_8601, trim($anchor), $parts);
        $zone = preg_match('/^[+-]/', $parts[8] ?? '') === 1 ? self::zone($parts[8]) : null;
        return $zone?->getName() === 'UTC' ? null : $zone;
    }

    /** As ISO 8601 has it, with a fraction of a second only if there is one. */
    public static function text(\DateTimeImmutable $civil): string
    {
        return rtrim(rtrim($civil->format('Y-m-d\TH:i:s.u'), '0'), '.');
    }

    /** `new DateTimeZone` would take CET for an offset with no summer time. */
    private static function namedZone(string $name): ?\DateTimeZone
    {
        try {
            $state = ['date' => '2001-01-01 00:00:00.000000', 'timezone_type' => 3, 'timezone' => $name];
            return \DateTimeImmutable::__set_state($state)->getTimezone();
        } catch (\Error) { // @mago-expect analysis:avoid-catching-error PHP throws nothing narrower.
            return null;
        }
    }

    private static function dateAndTime(string $text, \DateTimeZone $zone): ?\DateTimeImmutable
    {
        $parts = [];
        if (preg_match(self::ISO_8601, $text, $parts) !== 1) {
            return null;
        }
        [, $year, $month, $day, $hour, $minute, $second, $fraction, $offset] = array_pad($parts, 9, '');
        $time = sprintf('%s:%02s:%02s.%s', $hour, $minute, $second, substr($fraction . '000000', 0, 6));
        if ($offset === '') {
            return self::read('Y-m-d H:i:s.u', "$year-$month-$day $time");
        }
        $instant = self::read('Y-m-d H:i:s.u P', "$year-$month-$day $time $offset");
        return self::read('Y-m-d H:i:s.u', (string) $instant?->setTimezone($zone)->format('Y-m-d H:i:s.u'));
    }

    private static function read(string $format, string $text): ?\DateTimeImmutable
    {
        $time = \DateTimeImmutable::createFromFormat("!$format", strtr($text, "\0", '?'), new \DateTimeZone('UTC'));
        // PHP reads 30 February as a day in March, with a warning.
        $isReal = (\DateTimeImmutable::getLastErrors()['warning_count'] ?? 0) === 0;
        return $time !== false && $isReal ? $time : null;
    }
}
