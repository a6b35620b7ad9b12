<?php

declare(strict_types=1);

namespace Ratewell\Symfony;

use Ratewell\Client;
use Ratewell\Internal\Address;
use Ratewell\Internal\SymfonyFactory;
use Ratewell\Limit;
use Ratewell\Limiter as RatewellLimiter;
use Ratewell\MisuseException;

/** Stands in for Symfony's RateLimiterFactory. From Symfony 7.3 on it is a RateLimiterFactoryInterface. */
final class LimiterFactory implements SymfonyFactory
{
    private readonly RatewellLimiter $limiter;

    /**
     * @param string|Limit $limit A rate such as "100/min", or a Limit.
     * @param ?string $name For a rate. Factories of one rate share their usage unless their names differ.
     */
    public function __construct(Client $client, string|Limit $limit, ?string $name = null)
    {
        if ($limit instanceof Limit && $name !== null) {
            throw new MisuseException('with a Limit, put the name inside it');
        }
        $this->limiter = $client->limiter(is_string($limit) ? new Limit($limit, name: $name) : $limit);
    }

    /** With no key, all callers share one usage. An IPv6 address counts by its /64, which one subscriber has. */
    public function create(?string $key = null): Limiter
    {
        return new Limiter($this->limiter, $key === null || $key === '' ? "\0global" : self::byNetwork($key));
    }

    private static function byNetwork(string $key): string
    {
        return filter_var($key, FILTER_VALIDATE_IP, FILTER_FLAG_IPV6) === false ? $key : Address::keyOf($key);
    }
}
