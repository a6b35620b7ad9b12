<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Ratewell\UnavailableException;

/**
 * Keeps a request from waiting twice for a node that does not answer. A failure that comes at once costs nothing, so
 * the next call tries again.
 *
 * @internal
 */
final class Breaker
{
    private const LEAST_WAIT_NANOSECONDS = 40_000_000;

    /** @var array<string, array{message: string, until: float, request: float}> By node. */
    private array $open = [];

    /** Throws the node's last failure again, if it is too soon to wait for that node. */
    public function check(string $node): void
    {
        $last = $this->open[$node] ?? null;
        if ($last !== null && self::now() < $last['until'] && $last['request'] === self::request()) {
            throw new UnavailableException($last['message'], mayHaveRun: false);
        }
    }

    /** @param int|float $start When the call began, by hrtime(). */
    public function note(string $node, UnavailableException $error, int|float $start): void
    {
        $hasWaited = hrtime(true) - $start >= self::LEAST_WAIT_NANOSECONDS;
        if ($hasWaited && $error->reply === null && !$error->isSetupFault) {
            // On the command line one process serves many jobs or requests, and we cannot see where one ends.
            $until = self::now() + (PHP_SAPI === 'cli' ? 1.0 : 10.0);
            $this->open[$node] = ['message' => $error->getMessage(), 'until' => $until, 'request' => self::request()];
        }
    }

    /** Tells apart the requests of a web worker that keeps its objects. */
    private static function request(): float
    {
        return (float) ($_SERVER['REQUEST_TIME_FLOAT'] ?? 0);
    }

    private static function now(): float
    {
        return (float) hrtime(true) / 1e9;
    }
}
