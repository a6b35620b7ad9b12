<?php

declare(strict_types=1);

namespace Ratewell\Laravel;

use Illuminate\Cache\RateLimiter;
use Illuminate\Contracts\Container\Container;
use Illuminate\Http\Exceptions\HttpResponseException;
use Illuminate\Http\Exceptions\ThrottleRequestsException;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests as LaravelThrottleRequests;
use Psr\Log\LoggerInterface;
use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Internal\LaravelConnection;
use Ratewell\Limit;
use Symfony\Component\HttpFoundation\Response;

/**
 * Stands behind Laravel's `throttle` alias. Laravel still reads the arguments and the named limiters, and Ratewell
 * counts. It uses the Client that the application has bound, or else the default Redis connection.
 *
 * @psalm-type LaravelLimit = object{
 *     key: string, maxAttempts: int, decayMinutes?: numeric, decaySeconds?: numeric,
 *     responseCallback: ?callable(Request, array<string, string>): Response, afterCallback?: ?callable(Response): bool,
 * }
 */
class ThrottleRequests extends LaravelThrottleRequests
{
    private ?string $limiterName = null;

    public function __construct(RateLimiter $limiter, private readonly Container $app)
    {
        parent::__construct($limiter);
    }

    /**
     * @param Request $request
     * @param string $limiterName
     */
    protected function handleRequestUsingNamedLimiter($request, \Closure $next, $limiterName, \Closure $limiter): mixed
    {
        $this->limiterName = substr((string) preg_replace('/[^ -~]/', '?', $limiterName), 0, 128);
        try {
            return parent::handleRequestUsingNamedLimiter($request, $next, $limiterName, $limiter);
        } finally {
            $this->limiterName = null;
        }
    }

    /** @param Request $request */
    protected function handleRequest($request, \Closure $next, array $limits): mixed
    {
        [$name, $this->limiterName] = [$this->limiterName, null];
        /** @var array<LaravelLimit> $given */
        $given = $limits;
        $limits = array_values(array_filter($given, self::isLimited(...)));
        if ($limits === []) {
            /** @var Response */
            return $next($request);
        }
        $decision = $this->decide($limits, $name);
        if (!$decision->allowed) {
            $place = (int) array_search(false, array_column($decision->results, 'allowed'), true);
            $respond = $limits[$place]->responseCallback;
            throw is_callable($respond)
                ? new HttpResponseException($respond($request, $decision->headers()))
                : new ThrottleRequestsException('Too Many Attempts.', null, $decision->headers());
        }
        $request->attributes->set(Decision::class, $decision);
        /** @var Response $response */
        $response = $next($request);
        foreach ($limits as $limit) {
            $counts = $limit->afterCallback ?? null;
            if (is_callable($counts) && $counts($response)) {
                $this->client()->limiter(self::limit($limit, $name))->record($limit->key);
            }
        }
        // As in Laravel, an inner limiter's headers stay if it has no more left.
        $inner = $response->headers->get('X-RateLimit-Remaining');
        if ($inner === null || (int) $inner > $decision->remaining) {
            $response->headers->add($decision->headers());
        }
        return $response;
    }

    /**
     * Charges all of the limits or none. One that counts only certain responses must have room, and is charged later.
     *
     * @param list<LaravelLimit> $limits
     */
    private function decide(array $limits, ?string $name): Decision
    {
        $checks = [];
        foreach ($limits as $limit) {
            $limiter = $this->client()->limiter(self::limit($limit, $name));
            $isFull = isset($limit->afterCallback) && !$limiter->peek($limit->key)->allowed;
            $checks[] = $limiter->on($limit->key, isset($limit->afterCallback) && !$isFull ? 0 : 1);
        }
        return $this->client()->allowAll(...$checks);
    }

    /**
     * Limit::none() may stand in a list.
     *
     * @param LaravelLimit $limit
     */
    private static function isLimited(object $limit): bool
    {
        return $limit->maxAttempts < PHP_INT_MAX;
    }

    /**
     * Laravel's windows start at the first request, as our fixed windows do. Before Laravel 11 they are in minutes.
     *
     * @param LaravelLimit $limit
     */
    private static function limit(object $limit, ?string $name): Limit
    {
        $seconds = (float) ($limit->decaySeconds ?? 60 * (float) ($limit->decayMinutes ?? 1));
        return new Limit(sprintf('%d/%.3Fs', max(0, $limit->maxAttempts), $seconds), 'fixed-window', name: $name);
    }

    /** Every throttle of a request has the same client, so that the request waits only once for a frozen Redis. */
    private function client(): Client
    {
        $this->app->singletonIf(Client::class, static function (Container $app): Client {
            /** @var LoggerInterface $logger */
            $logger = $app->make('log');
            return Client::redis((new LaravelConnection($app))->open(...), logger: $logger);
        });
        /** @var Client */
        return $this->app->make(Client::class);
    }
}
