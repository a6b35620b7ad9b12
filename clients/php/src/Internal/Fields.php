<?php

declare(strict_types=1);

namespace Ratewell\Internal;

/** @internal */
final class Fields
{
    /** A caller's text, made safe for a message. */
    public static function quoted(string $text): string
    {
        return '"' . addcslashes(substr($text, 0, 64), "\0..\37\"\\\177..\377") . '"';
    }

    /** With no exponent, whatever the locale. */
    public static function decimal(float $number): string
    {
        return rtrim(rtrim(sprintf('%.9F', $number), '0'), '.');
    }

    public static function seconds(float $seconds): string
    {
        return sprintf('%.6Fs', $seconds);
    }

    /**
     * A date in a zone other than UTC brings that zone. Otherwise the 1st in Tokyo would be the 28th to the 31st.
     *
     * @return array{timezone: ?string, anchor: ?string}
     */
    public static function calendar(string|\DateTimeZone|null $zone, string|\DateTimeInterface|null $anchor): array
    {
        if ($anchor instanceof \DateTimeInterface) {
            // An abbreviation such as PST has no location, and stands for its offset.
            $isNamed = $anchor->getTimezone()->getLocation() !== false;
            $own = $anchor->format($isNamed ? 'e' : 'P');
            $zone ??= $own === 'UTC' || $own === '+00:00' ? null : $own;
            $anchor = $anchor->format(DATE_RFC3339);
        }
        return ['timezone' => $zone instanceof \DateTimeZone ? $zone->getName() : $zone, 'anchor' => $anchor];
    }
}
