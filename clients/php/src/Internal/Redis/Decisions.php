<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Decision;
use Ratewell\Reservation;

/**
 * Makes the caller's decisions from the script's results.
 *
 * @internal
 */
final class Decisions
{
    /** @param list<Decision> $results */
    public static function of(
        Result $result,
        ?string $failure = null,
        array $results = [],
        ?Headers $headers = null,
        ?Reservation $reservation = null,
        ?string $name = null,
        bool $settled = false,
    ): Decision {
        $isAllowed = $result->allowed === 1;
        return new Decision(
            allowed: $isAllowed,
            limit: $result->limit,
            remaining: $result->remaining,
            retryAfter: $isAllowed ? 0.0 : Result::inSeconds($result->retryAfter),
            resetAfter: (float) Result::inSeconds($result->resetAfter),
            at: $result->failure === null ? $result->at : null,
            degraded: $failure !== null,
            name: $name,
            results: $results,
            failure: $failure,
            headers: $headers ?? [],
            used: $result->used,
            reason: $isAllowed ? null : $result->reason,
            reservation: $reservation,
            settled: $settled,
        );
    }

    /**
     * A Rust program's reservation has no labels. Among a rule's, one with none repeats another.
     *
     * @param list<Result> $results
     * @param list<string> $labels
     * @return list<Decision>
     */
    public static function listed(array $results, array $labels): array
    {
        $listed = [];
        $hasLabels = implode($labels) !== '';
        foreach ($results as $place => $result) {
            if (!$hasLabels || $labels[$place] !== '') {
                $listed[] = self::of($result, $result->failure, name: $hasLabels ? $labels[$place] : null);
            }
        }
        return $listed;
    }
}
