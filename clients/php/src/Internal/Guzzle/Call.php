<?php

declare(strict_types=1);

namespace Ratewell\Internal\Guzzle;

use GuzzleHttp\Promise\Promise;
use GuzzleHttp\Promise\PromiseInterface;
use GuzzleHttp\Psr7\FnStream;
use Psr\Http\Message\RequestInterface;
use Psr\Http\Message\ResponseInterface;
use Ratewell\Reservation;

/**
 * One call to a vendor, through all of its attempts.
 *
 * @internal
 */
final class Call
{
    private const IDEMPOTENT_METHODS = ['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE'];
    /** PHP cannot renew a slot during a call, so the slot must outlast the call's time-out. */
    private const SPARE_SECONDS = 5;
    private const SECONDS_WITH_NO_TIMEOUT = 600;

    /** What the caller waits for. */
    public ?Promise $result = null;
    /** The attempt that is on its way. */
    public ?PromiseInterface $attempt = null;
    public ?Reservation $slots = null;
    /** The vendor's last refusal, which is handed back if no further turn comes. */
    public ?ResponseInterface $refusal = null;
    public int $retries = 0;

    /**
     * @param \Closure(RequestInterface, array<array-key, mixed>): PromiseInterface $handler
     * @param array<array-key, mixed> $options
     */
    public function __construct(
        private readonly \Closure $handler,
        private readonly RequestInterface $request,
        #[\SensitiveParameter] private readonly array $options,
        public readonly string $key,
    ) {
    }

    public function isSynchronous(): bool
    {
        return ($this->options['synchronous'] ?? false) === true;
    }

    public function isPending(): bool
    {
        return $this->result?->getState() === PromiseInterface::PENDING;
    }

    public function ttl(): float
    {
        $isTimed = is_numeric($this->options['timeout'] ?? null) && !$this->isStreamed();
        $timeout = $isTimed ? (float) $this->options['timeout'] : 0.0;
        return $timeout > 0 ? min(86_400, $timeout + self::SPARE_SECONDS) : self::SECONDS_WITH_NO_TIMEOUT;
    }

    /** A sink that is a stream would keep the refusal's body before that of the next response. */
    public function isSafeToRepeat(): bool
    {
        $isIdempotent = \in_array($this->request->getMethod(), self::IDEMPOTENT_METHODS, true);
        return ($isIdempotent || $this->request->hasHeader('Idempotency-Key'))
            && $this->request->getBody()->isSeekable()
            && \is_string($this->options['sink'] ?? '');
    }

    public function send(): PromiseInterface
    {
        if ($this->retries > 0) {
            $this->request->getBody()->rewind();
        }
        return $this->attempt = ($this->handler)($this->request, $this->options);
    }

    public function release(): void
    {
        $this->slots?->finish();
        $this->slots = $this->attempt = null;
    }

    public function fail(mixed $reason): void
    {
        $this->release();
        if ($this->isPending()) {
            $this->result?->reject($reason);
        }
    }

    public function succeed(ResponseInterface $response): void
    {
        $slots = $this->slots;
        if ($slots !== null && $this->isStreamed()) {
            $response = self::holding($response, $slots);
            $this->slots = null;
        }
        $this->release();
        if ($this->isPending()) {
            $this->result?->resolve($response);
        }
        // The promise and this refer to each other, which would keep an unread body and its slots alive.
        $this->result = null;
    }

    /** Otherwise Guzzle has read the whole body before it gives the response. */
    private function isStreamed(): bool
    {
        return !empty($this->options['stream']);
    }

    /** Frees the slots when the body has been read, is closed or is let go. */
    private static function holding(ResponseInterface $response, Reservation $slots): ResponseInterface
    {
        $body = $response->getBody();
        $afterwards = static function (string $read) use ($body, $slots): string {
            if ($body->eof()) {
                $slots->finish();
            }
            return $read;
        };
        return $response->withBody(FnStream::decorate($body, [
            'read' => static fn (int $length): string => $afterwards($body->read($length)),
            'getContents' => static fn (): string => $afterwards($body->getContents()),
            '__toString' => static fn (): string => $afterwards((string) $body),
            'close' => static function () use ($body, $slots): void {
                $slots->finish();
                $body->close();
            },
        ]));
    }
}
