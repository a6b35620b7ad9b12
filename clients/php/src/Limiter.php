<?php

declare(strict_types=1);

namespace Ratewell;

use Ratewell\Internal\Api;
use Ratewell\Internal\Grant;
use Ratewell\Internal\NamedRule;
use Ratewell\Internal\PlainKeyMigration;
use Ratewell\Internal\Visitor;

/**
 * One limit or rule, for any key. For a rule keyed by several parts, the key is the list of their values.
 * A cost of null means 1, or the rule's own.
 */
final class Limiter
{
    /** @internal Client makes it. */
    public function __construct(
        private readonly Api $api,
        private readonly Limit|NamedRule $under,
        private readonly bool $isAsMiddleware = false,
    ) {
    }

    /**
     * The same limit, for the usage that RateLimitMiddleware counts. A key from a request may be a secret, so the
     * middleware of every language hashes it.
     */
    public function asMiddleware(): self
    {
        return new self($this->api, $this->under, isAsMiddleware: true);
    }

    /**
     * Charges the cost if it fits. A denial charges nothing.
     *
     * @param string|int|list<string|int> $key
     */
    public function allow(string|int|array $key, ?int $cost = null): Decision
    {
        return $this->api->call('check', $this->on($key, $cost));
    }

    /**
     * Like allow(), but waits its turn for up to $timeout seconds, which is at most 60.
     *
     * @param string|int|list<string|int> $key
     */
    public function wait(string|int|array $key, float $timeout, ?int $cost = null): Decision
    {
        return $this->api->call('check', $this->on($key, $cost), ['wait' => $timeout]);
    }

    /**
     * Charges an estimate, and takes a slot of each concurrent limit. If allowed, the decision has a reservation.
     *
     * @param string|int|list<string|int> $key
     * @param float $ttl Seconds after which its slots are freed if it has not been settled.
     * @param ?float $wait Seconds to wait for a turn, at most 60.
     */
    public function reserve(string|int|array $key, ?int $cost = null, float $ttl = 60.0, ?float $wait = null): Decision
    {
        return $this->api->reserve($this->on($key, $cost), $ttl, $wait);
    }

    /**
     * Holds back the key's waiters, in every process. Call it when a vendor says Retry-After.
     *
     * @param string|int|list<string|int> $key
     */
    public function pause(string|int|array $key, float $seconds): Decision
    {
        return $this->api->call('pause', $this->on($key), ['for' => $seconds]);
    }

    /** @internal Warns if another middleware counts the same usage, under a limiter of its own. */
    public function noteMiddleware(): void
    {
        $fields = $this->under instanceof Limit ? $this->under->jsonSerialize() : null;
        if ($fields === null || $fields['name'] !== null) {
            return;
        }
        $limit = serialize($fields);
        $first = ($this->api->inMiddleware[$limit] ?? null)?->get();
        if ($first === null) {
            /** @var \WeakReference<Limiter> $reference */
            $reference = \WeakReference::create($this);
            $this->api->inMiddleware[$limit] = $reference;
        } elseif ($first !== $this) {
            $this->api->warn(
                "two middlewares both have the limit {$this->on('')->name()}, so a client's requests to one count "
                . 'against the other too. Give each Limit a `name`: different names count apart, and equal ones share.',
            );
        }
    }

    /**
     * @internal For middleware: allow(), or reserve() if there is a concurrent limit.
     * @param string|int|list<string|int> $key
     */
    public function admit(string|int|array $key, ?int $cost, float $ttl, Visitor $visitor): Decision
    {
        $check = new Check($this->under, $key, $cost, visitor: $visitor, isAsMiddleware: true);
        if ($visitor->isProxyCountedAs($key)) {
            $this->api->warn(
                'requests that say they were forwarded are counted by REMOTE_ADDR, so all visitors behind a proxy '
                . "count as one client. Have the middleware's `key` give the visitor's address, as your framework "
                . 'finds it by its trusted proxies.',
            );
        }
        $decision = $this->api->call('admit', $check, ['ttl' => $ttl]);
        return PlainKeyMigration::afterCharge($this->api, $check, $key, $decision);
    }

    /**
     * @internal The same for a job, whose key is the application's own.
     * @param string|int|list<string|int> $key
     */
    public function admitJob(string|int|array $key, ?int $cost, float $ttl): Decision
    {
        return $this->api->call('admit', $this->on($key, $cost), ['ttl' => $ttl]);
    }

    /**
     * Says whether allow() would pass, and changes nothing.
     *
     * @param string|int|list<string|int> $key
     */
    public function peek(string|int|array $key, ?int $cost = null): Decision
    {
        return $this->api->call('peek', $this->on($key, $cost));
    }

    /**
     * Charges even past the limit, for a cost known only afterwards.
     *
     * @param string|int|list<string|int> $key
     */
    public function record(string|int|array $key, ?int $cost = null): Decision
    {
        return $this->api->call('record', $this->on($key, $cost));
    }

    /**
     * Gives usage back: that of the decision whose `at` is given, or else the newest.
     *
     * @param string|int|list<string|int> $key
     */
    public function refund(string|int|array $key, ?int $cost = null, ?int $at = null): Decision
    {
        // Such a time would be read as one in 1970, and the refund would then give nothing back.
        foreach ($at === null ? [] : [$at, $at / 1000] as $seconds) {
            if (abs($seconds - time()) < 366 * 86_400) {
                throw new MisuseException(
                    'at is in the wrong unit; pass the `at` of the decision that charged, unchanged',
                );
            }
        }
        return $this->api->call('refund', new Check($this->under, $key, $cost, $at, null, $this->isAsMiddleware));
    }

    /**
     * Forgets the key.
     *
     * @param string|int|list<string|int> $key
     */
    public function reset(string|int|array $key): Decision
    {
        $check = $this->on($key);
        PlainKeyMigration::beforeReset($this->api, $check, $key);
        return $this->api->call('reset', $check);
    }

    /**
     * A peek(), in which a calendar quota's result has its history.
     *
     * @param string|int|list<string|int> $key
     * @throws UnavailableException No failure policy stands in for a bill.
     */
    public function usage(string|int|array $key): Decision
    {
        return $this->api->usage($this->on($key));
    }

    /**
     * Adds credits under a named calendar quota. A negative amount takes them back, down to zero.
     *
     * @param string|int|list<string|int> $key
     * @param int|float $amount A float must be whole. As an int it would lose its fraction unseen.
     * @param string|int $id Such as an order number. It has one effect, however often it is sent.
     * @param ?string $name The quota's name, if the rule has several.
     * @throws UnavailableException It is then safe to send the same grant again.
     */
    public function grant(string|int|array $key, int|float $amount, string|int $id, ?string $name = null): Decision
    {
        return $this->api->grant($this->on($key), new Grant($amount, (string) $id, $name));
    }

    /**
     * This limit on one key, for Client::allowAll() and the like.
     *
     * @param string|int|list<string|int> $key
     */
    public function on(string|int|array $key, ?int $cost = null): Check
    {
        return new Check($this->under, $key, $cost, isAsMiddleware: $this->isAsMiddleware);
    }
}
