<?php

declare(strict_types=1);

namespace Ratewell;

use Psr\Http\Message\ResponseFactoryInterface;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\MiddlewareInterface;
use Psr\Http\Server\RequestHandlerInterface;
use Ratewell\Internal\InFlight;
use Ratewell\Internal\Visitor;

/**
 * Answers 429 past the limit, and puts the rate-limit headers on every response. The handler finds the decision in
 * the request's attribute Decision::class. Under a concurrent limit, a request holds its slot until its response
 * is gone.
 */
final class RateLimitMiddleware implements MiddlewareInterface
{
    private const QUOTA_EXCEEDED = 'https://iana.org/assignments/http-problem-types#quota-exceeded';

    /**
     * @param Limiter|\Closure(ServerRequestInterface): Limiter $limiter A closure can pick the customer's plan.
     * @param \Closure(ServerRequestInterface): (string|int|list<string|int>|null) $key Whose usage a request is. It is
     *     hashed in Redis. Null leaves the request unlimited. For '', as from a missing header, the peer's address
     *     stands in, or a rule's on_missing_key decides.
     * @param ?\Closure(ServerRequestInterface, Decision): ResponseInterface $onDenied Your response in place of ours.
     * @param ?\Closure(ServerRequestInterface): int $cost
     * @param float $ttl For concurrent limits: the seconds after which a request loses its slot. PHP cannot renew it.
     */
    public function __construct(
        private readonly Limiter|\Closure $limiter,
        private readonly \Closure $key,
        private readonly ResponseFactoryInterface $responseFactory,
        private readonly ?\Closure $onDenied = null,
        private readonly ?\Closure $cost = null,
        private readonly float $ttl = 60.0,
    ) {
        if ($limiter instanceof Limiter) {
            $limiter->noteMiddleware();
        }
    }

    public function process(ServerRequestInterface $request, RequestHandlerInterface $handler): ResponseInterface
    {
        $key = ($this->key)($request);
        if ($key === null) {
            return $handler->handle($request);
        }
        $cost = $this->cost === null ? null : ($this->cost)($request);
        $limiter = $this->limiter instanceof Limiter ? $this->limiter : ($this->limiter)($request);
        $decision = $limiter->admit($key, $cost, $this->ttl, self::visitor($request));
        $inFlight = $decision->reservation === null ? null : new InFlight($decision->reservation);
        $response = match (true) {
            $decision->allowed => $handler->handle($request->withAttribute(Decision::class, $decision)),
            $this->onDenied !== null => ($this->onDenied)($request, $decision),
            default => $this->tooManyRequests($decision),
        };
        $inFlight?->lastAsLongAs($response->getBody());
        // Of nested limiters, the client hears from the one that is closest to denying.
        $inner = $response->getHeaderLine('X-RateLimit-Remaining');
        $isInnerCloser = is_numeric($inner) && (int) $inner <= $decision->remaining;
        if ($decision->allowed && ($isInnerCloser || $response->getStatusCode() === 429)) {
            return $response;
        }
        foreach ($decision->headers() as $name => $value) {
            $response = $response->withHeader($name, $value);
        }
        return $response;
    }

    private static function visitor(ServerRequestInterface $request): Visitor
    {
        $isPreflight = $request->getMethod() === 'OPTIONS'
            && $request->hasHeader('Origin')
            && $request->hasHeader('Access-Control-Request-Method');
        $address = (string) ($request->getServerParams()['REMOTE_ADDR'] ?? '');
        return new Visitor($address, $isPreflight, $request->getHeaderLine('X-Forwarded-For'));
    }

    private function tooManyRequests(Decision $decision): ResponseInterface
    {
        $denying = array_filter($decision->results, static fn (Decision $result): bool => !$result->allowed);
        $names = array_column($denying, 'name');
        $only = [];
        if ($names === [] && preg_match('/^"((?:[^"\\\\]|\\\\.)*)"/', $decision->headers()['RateLimit'] ?? '', $only)) {
            $names = [stripslashes($only[1])];
        }
        $response = $this->responseFactory->createResponse(429);
        $problem = ['type' => self::QUOTA_EXCEEDED, 'title' => 'Quota Exceeded', 'status' => 429];
        $problem['violated-policies'] = $names;
        $response->getBody()->write(json_encode($problem, JSON_THROW_ON_ERROR | JSON_UNESCAPED_SLASHES));
        return $response->withHeader('Content-Type', 'application/problem+json');
    }
}
