<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\UnavailableException;

/**
 * What only rules know about a denial: that a key is blocked, and that its limits will change during its wait. Twin of
 * those parts of engine.rs, and of later.rs.
 *
 * @internal
 */
final class Denials
{
    /** Gives the request's figures with nothing charged. A blocked key is denied. */
    public static function peek(Router $router, Request $request): Reply
    {
        $looks = array_map(static fn (Item $item): Item => $item->plain($item->cost), $request->items);
        return self::withBlocks($request, $router->run('peek', $looks)->results);
    }

    /** @param list<Result> $results */
    public static function withBlocks(Request $request, array $results): Reply
    {
        foreach ($request->items as $place => $item) {
            $lasts = $item->origin?->blockedFor;
            if ($lasts !== null) {
                $result = $results[$place];
                $wait = max(self::length($result->retryAfter), self::length($lasts));
                $results[$place] = $result->denied('blocked', 0, self::wait($wait), max($result->resetAfter, $lasts));
            }
        }
        return Reply::joining($request->items, $results);
    }

    /** Redis knows only the limits that a key has now, but its retry will be decided under those that it has then. */
    public static function withTrueWait(Router $router, Request $request, Reply $denial): Reply
    {
        [$atRetry, $wait] = [$request, self::length($denial->verdict->retryAfter)];
        try {
            while (($change = $atRetry->changesIn()) !== null && $change <= $wait) {
                $atRetry = $request->later($change);
                $wait = max($change, self::length(self::peek($router, $atRetry)->verdict->retryAfter));
            }
        } catch (UnavailableException) {
            return $denial;
        }
        $results = $denial->results;
        foreach ($atRetry === $request ? [] : $request->items as $place => $item) {
            $result = $results[$place];
            $outlastsChange = self::length($result->retryAfter) >= (int) $request->changesIn();
            if ($result->allowed === 0 && !$item->isShadow && $outlastsChange) {
                // A client must not wait for the reset of a limit that is gone by its retry.
                $limit = $item->limit->spelledOut();
                $stays = $atRetry->hasAny(static fn (Item $it): bool => $it->limit->spelledOut() === $limit);
                $resetAfter = $result->resetAfter;
                $resetAfter = $wait === PHP_INT_MAX ? $resetAfter : max($stays ? $resetAfter : 0, $wait);
                $results[$place] = $result->denied($result->reason, $result->remaining, self::wait($wait), $resetAfter);
            }
        }
        return $atRetry === $request ? $denial : Reply::joining($request->items, $results);
    }

    /** A wait that never ends is the longest there is. */
    private static function length(int $wait): int
    {
        return $wait === Result::NEVER ? PHP_INT_MAX : $wait;
    }

    private static function wait(int $length): int
    {
        return $length === PHP_INT_MAX ? Result::NEVER : $length;
    }
}
