<?php

declare(strict_types=1);

namespace Ratewell\Internal\Guzzle;

use Psr\Http\Message\ResponseInterface;

/**
 * How many seconds a vendor's response asks us to stay away. Twin of vendor_headers.rs, held to it by
 * spec/vendors.json.
 *
 * @internal
 */
final class VendorHeaders
{
    /** A reset of this many seconds is a Unix time, and a thousand times as many is in milliseconds. */
    private const LEAST_UNIX_TIME = 1e9;
    /** Date has whole seconds, so a vendor's clock that seems this close to ours is taken as equal. */
    private const SAME_CLOCK = 2;
    private const DATE_FORMATS = [
        '!D, d M Y H:i:s \G\M\T', '!l, d-M-y H:i:s \G\M\T', '!D M j H:i:s Y', '!Y-m-d\TH:i:sP', '!Y-m-d\TH:i:s.uP',
    ];

    public function __construct(private readonly ResponseInterface $response, private readonly float $now)
    {
    }

    public static function isRefusal(ResponseInterface $response): bool
    {
        return \in_array($response->getStatusCode(), [429, 503], true);
    }

    /** Null if the response names no time, or only nonsense. */
    public function pause(): ?float
    {
        $retryAfter = self::isRefusal($this->response) ? $this->response->getHeader('Retry-After') : [];
        return $this->longest($retryAfter) ?? $this->longest([...$this->resetsOfPairs(), ...$this->resetsOfPolicies()]);
    }

    /** @param array<string> $times */
    private function longest(array $times): ?float
    {
        // A proxy may join a repeated header's values with commas, and a date has a comma of its own.
        $unjoined = static fn (string $it): array => trim($it, '0123456789., ') === '' ? explode(', ', $it) : [$it];
        $times = array_merge(...array_map($unjoined, array_values($times)));
        $seconds = array_filter(array_map($this->secondsUntil(...), $times), is_float(...));
        return $seconds === [] ? null : max($seconds);
    }

    /** @return list<string> */
    private function resetsOfPairs(): array
    {
        $resets = [];
        foreach (['X-RateLimit', 'X-Rate-Limit', 'RateLimit'] as $prefix) {
            if (\in_array(0.0, array_map(self::number(...), $this->response->getHeader("$prefix-Remaining")), true)) {
                array_push($resets, ...$this->response->getHeader("$prefix-Reset"));
            }
        }
        return $resets;
    }

    /**
     * Reads `"name";r=0;t=5`, or an earlier draft's `limit=10, remaining=0, reset=5`.
     *
     * @return list<string>
     */
    private function resetsOfPolicies(): array
    {
        $resets = [];
        foreach ($this->response->getHeader('RateLimit') as $line) {
            foreach (str_contains($line, 'remaining=') ? [$line] : explode(',', $line) as $policy) {
                if (self::number(self::parameter('r|remaining', $policy)) === 0.0) {
                    $resets[] = self::parameter('t|reset', $policy);
                }
            }
        }
        return $resets;
    }

    private static function parameter(string $names, string $policy): string
    {
        $found = [];
        return preg_match("/(?:^|[;,])\\s*(?:$names)\\s*=([^;,]*)/", $policy, $found) === 1 ? trim($found[1]) : '';
    }

    /** The text is a number of seconds, a Unix time or a date. */
    private function secondsUntil(string $text): ?float
    {
        $number = self::number($text);
        if ($number !== null && $number < self::LEAST_UNIX_TIME) {
            return $number;
        }
        $end = $number === null ? self::date($text) : $number / ($number < self::LEAST_UNIX_TIME * 1e3 ? 1 : 1e3);
        $theirs = self::date($this->response->getHeaderLine('Date')) ?? $this->now;
        $now = abs($theirs - $this->now) > self::SAME_CLOCK ? $theirs : $this->now;
        return $end === null ? null : max(0.0, $end - $now);
    }

    private static function number(string $text): ?float
    {
        return is_numeric($text) && trim($text, '0123456789.') === '' ? (float) $text : null;
    }

    private static function date(string $text): ?float
    {
        foreach (self::DATE_FORMATS as $format) {
            $date = \DateTimeImmutable::createFromFormat($format, $text, new \DateTimeZone('UTC'));
            $errors = \DateTimeImmutable::getLastErrors();
            if ($date !== false && ($errors === false || $errors['warning_count'] === 0)) {
                return $date->getTimestamp() + (int) $date->format('u') / 1e6;
            }
        }
        return null;
    }
}
