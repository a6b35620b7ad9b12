<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Decision;
use Ratewell\Internal\Grant;
use Ratewell\MisuseException;
use Ratewell\Window;

/**
 * The calls about money: a key's closed windows, and grants of credits. Twin of the rules' billing.rs.
 *
 * @internal
 */
final class Billing
{
    /** What the script's detail says of a grant. */
    private const GRANTED = 1;
    private const FAULTS = [
        -1 => 'this id has been granted with another amount; give each grant an id of its own',
        -2 => 'amount would take the balance above 1000000000000000 credits',
    ];

    public static function usage(Script $script, Request $request): Decision
    {
        $reply = Denials::withBlocks($request, $script->run('usage', $request->items)->results);
        $results = [];
        foreach ($reply->results as $place => $result) {
            $history = self::history($request->items[$place]->limit, $result);
            $results[] = Decisions::of($result, name: $request->labels[$place], history: $history);
        }
        return Decisions::of($reply->verdict, results: $results);
    }

    public static function grant(Script $script, Request $request, Grant $grant): Decision
    {
        // This finds out whether the key's overrides have changed, before anything is written.
        $script->run('peek', $request->items);
        $quota = self::quotaAmong($request, $grant->name);
        $item = new Item($quota->limit, $quota->shard, $quota->ending, 0, handle: $quota->handle);
        $result = $script->grant($item, $grant);
        if (isset(self::FAULTS[$result->detail])) {
            throw new MisuseException(self::FAULTS[$result->detail]);
        }
        return Decisions::of($result, granted: $result->detail === self::GRANTED);
    }

    /**
     * Redis has as many windows as any limit of this key has asked for, and knows no calendar.
     *
     * @return ?list<Window>
     */
    private static function history(StoredLimit $limit, Result $result): ?array
    {
        if ($limit->calendar === null) {
            return null;
        }
        [$oldest, $windows] = [$limit->calendar->startBefore($result->at, $limit->keep), []];
        foreach ($result->history as [$from, $to, $used, $overage, $creditsUsed]) {
            if ($to > $oldest && $to <= $result->at) {
                $windows[] = new Window($from, $to, $used, $overage, $creditsUsed);
            }
        }
        return \array_slice($windows, 0, $limit->keep);
    }

    private static function quotaAmong(Request $request, ?string $name): Item
    {
        $quotas = [];
        foreach ($request->items as $place => $item) {
            if ($item->limit->calendar !== null && $item->limit->name !== null) {
                $quotas[$request->labels[$place]] = $item;
            }
        }
        $names = implode(', ', array_keys($quotas));
        return $quotas[$name ?? (\count($quotas) === 1 ? $names : '')] ?? throw new MisuseException(match (true) {
            $quotas === [] => 'credits are for a calendar quota with a name, such as 10000/month named api, and this '
                . "key's plan and overrides leave it with none",
            $name === null => "there are several calendar quotas; give the name of one: $names",
            default => "unknown calendar quota; write one of $names",
        });
    }
}
