<?php

declare(strict_types=1);

namespace Ratewell\Internal\Guzzle;

use GuzzleHttp\Promise\Promise;
use GuzzleHttp\Promise\PromiseInterface;
use GuzzleHttp\Promise\Utils;
use Psr\Http\Message\ResponseInterface;
use Ratewell\DeniedException;

/**
 * The calls of one process that wait for a turn. Guzzle moves async calls only while somebody waits for one. So turns
 * are taken only then, and this never sleeps while a call is on its way. Otherwise calls would leave in a bunch.
 *
 * @internal
 */
final class Queue
{
    /** @var list<Call> */
    private array $waiting = [];
    /** @var array<int, PromiseInterface> Attempts that nobody is waiting for yet. */
    private array $onTheirWay = [];
    private int $attempts = 0;

    public function __construct(private readonly Vendor $vendor)
    {
    }

    public function add(Call $call): PromiseInterface
    {
        $call->isSynchronous() ? array_unshift($this->waiting, $call) : $this->waiting[] = $call;
        return $call->result = new Promise(fn () => $this->runUntilEnded($call), static function () use ($call): void {
            $call->attempt?->cancel();
            $call->release();
        });
    }

    private function runUntilEnded(Call $call): void
    {
        while ($call->isPending() && ($this->waiting !== [] || $this->onTheirWay !== [])) {
            if (!$this->startNext()) {
                $this->finishOldest();
            }
            // A response must be heard before the next call starts, since it may ask for a pause.
            Utils::queue()->run();
        }
    }

    /** Says whether the first in line has left the line. */
    private function startNext(): bool
    {
        $call = array_shift($this->waiting);
        if ($call === null || !$call->isPending()) {
            return $call !== null;
        }
        $maySleep = $this->onTheirWay === [];
        try {
            $turn = $this->vendor->turn($call, $maySleep);
            if ($turn->allowed) {
                $call->slots = $turn->reservation;
                $this->send($call);
            } elseif (!$maySleep) {
                array_unshift($this->waiting, $call);
                return false;
            } else {
                $call->refusal === null ? $call->fail(new DeniedException($turn)) : $call->succeed($call->refusal);
            }
        } catch (\Throwable $error) {
            $call->fail($error);
        }
        return true;
    }

    private function send(Call $call): void
    {
        $attempt = $call->send();
        $id = ++$this->attempts;
        $this->onTheirWay[$id] = $attempt;
        $attempt
            ->then(function (ResponseInterface $response) use ($call, $id): void {
                unset($this->onTheirWay[$id]);
                $this->receive($call, $response);
            }, function (mixed $reason) use ($call, $id): void {
                unset($this->onTheirWay[$id]);
                $call->fail($reason);
            })
            ->otherwise($call->fail(...));
    }

    private function receive(Call $call, ResponseInterface $response): void
    {
        if (!$this->vendor->hear($call, $response)) {
            $call->succeed($response);
            return;
        }
        $call->release();
        $call->refusal = $response;
        $call->retries++;
        array_unshift($this->waiting, $call);
    }

    /** A promise can be waited for only once, and a callback may wait for a call of its own meanwhile. */
    private function finishOldest(): void
    {
        $id = (int) array_key_first($this->onTheirWay);
        $attempt = $this->onTheirWay[$id];
        unset($this->onTheirWay[$id]);
        $attempt->wait(false);
    }
}
