<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\UnavailableException;

/**
 * Waits for a turn. On sliding slices and leaky buckets the script books one, which keeps the order among processes.
 * On other limits this asks again when there should be room. Times are microseconds.
 *
 * @internal
 */
final class Waiter
{
    /** A slot can be freed at any moment, so it is asked for about this often. */
    private const SLOT_POLL = 50_000;

    private readonly int $deadline;

    /** @param non-empty-list<Item> $items */
    public function __construct(private readonly Router $router, private readonly array $items, int $timeout)
    {
        $this->deadline = self::now() + $timeout;
    }

    /** @param array<string, int> $times */
    public function run(string $operation, array $times): Reply
    {
        while (true) {
            $reply = $this->router->run($operation, $this->items, ['wait' => $this->timeLeft()] + $times);
            if ($reply->isAllowed() && $reply->verdict->retryAfter > 0) {
                $reply = $this->takeTurn($reply);
            }
            $wait = $reply->isAllowed() ? null : $this->waitAfter($reply->verdict);
            if ($wait === null) {
                return $reply;
            }
            self::sleep($wait);
        }
    }

    /** Null if the next try would come too late. */
    private function waitAfter(Result $denial): ?int
    {
        $left = $this->timeLeft();
        if ($denial->retryAfter === Result::NEVER || $left === 0) {
            return null;
        }
        if ($denial->reason === 'concurrent') {
            return min($left, random_int(intdiv(self::SLOT_POLL, 2), self::SLOT_POLL));
        }
        return $denial->retryAfter > $left ? null : $denial->retryAfter;
    }

    /** Gives the results as of the turn. They are denials if a pause has begun meanwhile. */
    private function takeTurn(Reply $booked): Reply
    {
        self::sleep($booked->verdict->retryAfter);
        try {
            $looks = array_map(static fn (Item $item): Item => $item->plain(0), $this->items);
            $atTurn = $this->router->run('peek', $looks, ['wait' => 0]);
        } catch (UnavailableException) {
            // The turn is paid for, so it stands even if Redis cannot say whether there is a pause.
            return $booked;
        }
        if (!$atTurn->isAllowed()) {
            $giveBack = static fn (Item $item, Result $result): Item => $item->plain($item->cost)
                ->with(' booked=' . ($result->at + $result->resetAfter) . ",$result->detail");
            $this->router->run('unbook', array_map($giveBack, $this->items, $booked->results));
        }
        return $atTurn;
    }

    private function timeLeft(): int
    {
        return max(0, $this->deadline - self::now());
    }

    /** A signal cuts usleep() short. */
    private static function sleep(int $length): void
    {
        for ($end = self::now() + $length; $length > 0; $length = $end - self::now()) {
            usleep($length);
        }
    }

    private static function now(): int
    {
        return intdiv((int) hrtime(true), 1_000);
    }
}
