<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Decision;
use Ratewell\Reservation;
use Ratewell\Window;

/**
 * Makes the caller's decisions from the script's results.
 *
 * @internal
 */
final class Decisions
{
    /**
     * @param list<Decision> $results
     * @param ?list<Window> $history
     */
    public static function of(
        Result $result,
        ?string $failure = null,
        array $results = [],
        ?Headers $headers = null,
        ?Reservation $reservation = null,
        ?string $name = null,
        bool $settled = false,
        ?array $history = null,
        bool $granted = false,
    ): Decision {
        $isAllowed = $result->allowed === 1;
        // Among several limits, what is said about money is that of the only calendar quota.
        $quotas = array_values(array_filter($results, static fn (Decision $it): bool => $it->credits !== null));
        $quota = \count($quotas) === 1 ? $quotas[0] : null;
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
            overage: $results === [] ? $result->overage : $quota?->overage,
            credits: $results === [] ? $result->credits : $quota?->credits,
            history: $history ?? $quota?->history,
            granted: $granted,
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
