<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use Ratewell\Decision;

trait SameDecision
{
    /** Apart from the time that passed between the two. */
    private function assertSameDecision(Decision $expected, Decision $actual, string $case): void
    {
        $exact = fn (Decision $it) => [
            $it->allowed, $it->reason, $it->name, $it->limit, $it->used, $it->remaining, $it->retryAfter === null,
            $it->reservation === null, count($it->results), array_keys($it->headers()),
            $it->headers()['RateLimit-Policy'] ?? null,
            preg_replace('/t=\d+/', 't', $it->headers()['RateLimit'] ?? ''),
        ];
        $times = function (Decision $it): array {
            preg_match_all('/\d+/', implode(' ', $it->headers()), $numbers);
            return [(float) $it->retryAfter, $it->resetAfter, ...array_map('floatval', $numbers[0])];
        };
        $this->assertSame($exact($expected), $exact($actual), $case);
        $this->assertEqualsWithDelta($times($expected), $times($actual), 30, $case);
        array_map(fn ($a, $b) => $this->assertSameDecision($a, $b, $case), $expected->results, $actual->results);
    }
}
