<?php

declare(strict_types=1);

namespace Ratewell;

use Psr\Log\LoggerInterface;
use Ratewell\Internal\Api;
use Ratewell\Internal\FailurePolicy;
use Ratewell\Internal\Http\Connection;
use Ratewell\Internal\Http\HttpApi;
use Ratewell\Internal\Laravel\Connection as LaravelConnection;
use Ratewell\Internal\Laravel\Counters;
use Ratewell\Internal\Log;
use Ratewell\Internal\NamedRule;
use Ratewell\Internal\PrivateFolder;
use Ratewell\Internal\Redis\KeyNames;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Redis\Link\Timeout;
use Ratewell\Internal\Redis\RedisApi;
use Ratewell\Internal\Redis\RedisCounters;
use Ratewell\Internal\Rules\Overrides;
use Ratewell\Internal\Rules\RulesFile;
use Ratewell\Internal\Spool;

/** Gives limiters, on your own Redis connection or through a Ratewell server. Making one sends nothing. */
final class Client
{
    private Api $api;
    private ?Counters $counters = null;

    /**
     * A client of a Ratewell server. The connection opens on first use, and outlives the request.
     *
     * @param float $timeout Seconds for a whole call. Keep it above the server's --store-timeout.
     * @param ?OnFailure $onFailure The answer to every failure, in place of the defaults that OnFailure describes.
     * @param ?string $caFile For https: a PEM file of the authorities to trust, in place of the system's.
     * @param ?string $spool The folder in which failed settlements wait. By default, that for temporary files.
     * @param ?LoggerInterface $logger It hears of each failure. By default error_log() does.
     * @param ?\Closure(Decision, string, list<string|int|list<string|int>>): mixed $onDecision It is called with each
     *     decision of allow(), wait(), reserve() and middleware, the name of its rule or limit, and its checks' keys.
     */
    public function __construct(
        string $url = 'http://127.0.0.1:8080',
        #[\SensitiveParameter] ?string $token = null,
        float $timeout = 0.25,
        ?OnFailure $onFailure = null,
        ?string $caFile = null,
        ?string $spool = null,
        ?LoggerInterface $logger = null,
        ?\Closure $onDecision = null,
    ) {
        $folder = PrivateFolder::in($spool, $url);
        $log = new Log($logger, $folder);
        $connection = new Connection($url, $token, $timeout, $caFile);
        $this->api = new HttpApi($connection, new FailurePolicy($onFailure, $log), new Spool($folder, $log));
        $this->api->onDecision = $onDecision;
    }

    /**
     * A client that needs only Redis.
     *
     * @param mixed $connection A \Redis, a \RedisCluster, a Relay or a Predis client. Or a closure that returns one: it
     *     is called on first use and after each failure, so that a failure to connect is handled too.
     * @param ?OnFailure $onFailure The answer to every failure, in place of the defaults that OnFailure describes.
     * @param string $keyPrefix As the server's --key-prefix. The connection's own prefix is not used.
     * @param int $keyShards As the server's --key-shards. All that share a Redis must agree on it.
     * @param ?string $spool The folder in which usage waits while Redis is away, one for each Redis. By default the
     *     file that makes this call has its own, among the temporary files.
     * @param ?LoggerInterface $logger It hears of each failure. By default error_log() does.
     * @param ?float $timeout Seconds to wait for Redis. By default the connection's own time-out, or else 0.25.
     * @param bool $sharded The address is a proxy that spreads keys over several nodes, such as twemproxy.
     * @param string|array<array-key, mixed>|null $rules For rule(): the path of a rules file, or what one would hold.
     * @param ?\Closure(Decision, string, list<string|int|list<string|int>>): mixed $onDecision It is called with each
     *     decision of allow(), wait(), reserve() and middleware, the name of its rule or limit, and its checks' keys.
     */
    public static function redis(
        #[\SensitiveParameter] mixed $connection,
        ?OnFailure $onFailure = null,
        string $keyPrefix = 'rw',
        int $keyShards = KeyNames::DEFAULT_SHARDS,
        ?string $spool = null,
        ?LoggerInterface $logger = null,
        ?float $timeout = null,
        bool $sharded = false,
        #[\SensitiveParameter] string|array|null $rules = null,
        ?\Closure $onDecision = null,
    ): self {
        // A connection that fails cannot say which Redis it is for, so the caller's file stands for that. Many
        // deployments make a new folder for each release, so that is left out.
        $caller = $spool === null ? (string) (debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 1)[0]['file'] ?? '') : '';
        $isLaravels = $connection instanceof LaravelConnection;
        if ($connection instanceof LaravelConnection) {
            [$caller, $connection] = [$connection->address(), $connection->open(...)];
        }
        $destination = (string) preg_replace('~/releases/[^/]+(?=/)~', '', $caller) . " $keyPrefix $keyShards";
        // The constructor is the server's client, and PHP allows only one.
        $client = (new \ReflectionClass(self::class))->newInstanceWithoutConstructor();
        $folder = PrivateFolder::in($spool, $destination);
        $log = new Log($logger, $folder);
        $unsent = new Spool($folder, $log);
        $redis = new Connector($connection, new Timeout($timeout), $sharded, $unsent);
        [$names, $policy] = [new KeyNames($keyPrefix, $keyShards), new FailurePolicy($onFailure, $log)];
        $inForce = $rules === null
            ? null
            : [new RulesFile($rules, $folder, $log), new Overrides($folder, $redis, $names, $log)];
        // Laravel's client also serves routes that use no rule, and a bad file must not take those down.
        if ($inForce !== null && !$isLaravels) {
            $inForce[0]->load();
        }
        $client->api = new RedisApi($redis, $names, $policy, $unsent, $inForce);
        $client->api->onDecision = $onDecision;
        $client->counters = new RedisCounters($redis, $names, $policy);
        return $client;
    }

    /** A limit that the code spells out: a rate such as "10/min", or a Limit. */
    public function limiter(string|Limit $limit): Limiter
    {
        return new Limiter($this->api, is_string($limit) ? new Limit($limit) : $limit);
    }

    /** Holds up to $capacity tokens, and gains $refillRate at the end of every $refillInterval seconds. */
    public function tokenBucket(int $capacity, float $refillRate, float $refillInterval = 1.0): Limiter
    {
        return $this->limiter(Limit::tokenBucket($capacity, $refillRate, $refillInterval));
    }

    /**
     * A rule in the rules file: the one that Client::redis() was given, or the server's.
     *
     * @param ?string $plan One of the rule's plans, in place of its limit.
     * @param string|\DateTimeZone|null $timezone The customer's, for those of the limits that are calendar quotas.
     * @param string|\DateTimeInterface|null $anchor When one of the customer's calendar windows starts.
     */
    public function rule(
        string $name,
        ?string $plan = null,
        string|\DateTimeZone|null $timezone = null,
        string|\DateTimeInterface|null $anchor = null,
    ): Limiter {
        return new Limiter($this->api, new NamedRule($name, $plan, $timezone, $anchor));
    }

    /** Charges all of 1 to 64 checks, or none. */
    public function allowAll(Check ...$checks): Decision
    {
        return $this->api->call('check', array_values($checks));
    }

    /**
     * The same for up to 32 checks, after waiting its turn for up to $timeout seconds.
     *
     * @param list<Check> $checks
     */
    public function waitAll(array $checks, float $timeout): Decision
    {
        return $this->api->call('check', $checks, ['wait' => $timeout]);
    }

    /**
     * Limiter::reserve() for several checks, all or none.
     *
     * @param list<Check> $checks
     */
    public function reserveAll(array $checks, float $ttl = 60.0, ?float $wait = null): Decision
    {
        return $this->api->reserve($checks, $ttl, $wait);
    }

    /** @internal Null for a client of a server. */
    public function counters(): ?Counters
    {
        return $this->counters;
    }

    /** Takes back what Reservation::intoToken() gave. Destroying the result settles nothing. */
    public function reservation(#[\SensitiveParameter] ?string $token): Reservation
    {
        return new Reservation($this->api, $token, isOurs: false);
    }
}
