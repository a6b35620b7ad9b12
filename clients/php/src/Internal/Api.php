<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Ratewell\Check;
use Ratewell\Decision;
use Ratewell\Limiter;
use Ratewell\MisuseException;
use Ratewell\OnFailure;
use Ratewell\Reservation;
use Ratewell\UnavailableException;

/**
 * Where decisions come from: a Ratewell server, or Redis. This class turns their failures into what the user chose.
 *
 * @internal
 */
abstract class Api
{
    public const LONGEST_WAIT = 60.0;

    /** @var ?\Closure(Decision, string, list<string|int|list<string|int>>): mixed */
    public ?\Closure $onDecision = null;
    /** @var array<string, \WeakReference<Limiter>> The first limiter that middleware was given for each limit. */
    public array $inMiddleware = [];

    public function __construct(protected readonly FailurePolicy $policy)
    {
    }

    final public function warn(string $message): void
    {
        $this->policy->log->finding($message);
    }

    /**
     * @param string $operation check, peek, record, refund, reset, reserve, admit or pause.
     * @param Check|list<Check> $checks With a list, the decision has each check's own result.
     * @param array<string, float> $times In seconds, those that the operation takes: wait, ttl and for.
     */
    final public function call(string $operation, Check|array $checks, array $times = []): Decision
    {
        if (\is_array($checks) && array_filter($checks, static fn (mixed $it): bool => !$it instanceof Check) !== []) {
            throw new MisuseException('each of the checks must come from $limiter->on($key)');
        }
        if (isset($times['wait']) && !($times['wait'] >= 0 && $times['wait'] <= self::LONGEST_WAIT)) {
            throw new MisuseException('the time to wait must be 0 to 60s');
        }
        try {
            $decision = $this->tryCall($operation, $checks, $times);
        } catch (UnavailableException $error) {
            $decision = $this->standIn($error, $this->choose($error, $operation, $checks), $operation);
        }
        if ($this->onDecision !== null && $operation !== 'peek' && self::asksToPass($operation)) {
            $list = \is_array($checks) ? $checks : [$checks];
            $names = array_map(static fn (Check $it): string => $it->name(), $list);
            $keys = array_map(static fn (Check $it): string|int|array => $it->key, $list);
            ($this->onDecision)($decision, implode(', ', array_unique($names)), $keys);
        }
        return $decision;
    }

    /** @param Check|list<Check> $checks */
    final public function reserve(Check|array $checks, float $ttl, ?float $wait): Decision
    {
        return $this->call('reserve', $checks, $wait === null ? ['ttl' => $ttl] : ['ttl' => $ttl, 'wait' => $wait]);
    }

    /** @param int|list<?int>|null $cost */
    final public function settle(#[\SensitiveParameter] string $token, int|array|null $cost): Decision
    {
        try {
            return $this->trySettle($token, $cost);
        } catch (UnavailableException $error) {
            return $this->standIn($error, $this->policy->choose($error, false), 'settle');
        }
    }

    final public function renew(#[\SensitiveParameter] string $token, float $ttl): ?bool
    {
        try {
            return $this->tryRenew($token, $ttl);
        } catch (UnavailableException $error) {
            $this->policy->carryOut($this->policy->choose($error, false), $error);
            return null;
        }
    }

    /** No failure policy stands in for this. */
    abstract public function usage(Check $check): Decision;

    /** No failure policy stands in for this. */
    abstract public function grant(Check $check, Grant $grant): Decision;

    /**
     * @param Check|list<Check> $checks
     * @param array<string, float> $times
     */
    abstract protected function tryCall(string $operation, Check|array $checks, array $times): Decision;

    /** @param int|list<?int>|null $cost */
    abstract protected function trySettle(string $token, int|array|null $cost): Decision;

    abstract protected function tryRenew(string $token, float $ttl): bool;

    final protected static function asksToPass(string $operation): bool
    {
        return \in_array($operation, ['check', 'peek', 'reserve', 'admit'], true);
    }

    /** @param Check|list<Check> $checks */
    private function choose(UnavailableException $error, string $operation, Check|array $checks): OnFailure
    {
        $checks = self::asksToPass($operation) ? (\is_array($checks) ? $checks : [$checks]) : [];
        return $this->policy->choose(
            $error,
            guardsLogin: array_filter($checks, static fn (Check $it): bool => $it->canLockOut()) !== [],
            isHopeless: array_filter($checks, static fn (Check $it): bool => $it->isTooCostly()) !== [],
        );
    }

    /** @param ?string $token That of a reserve, if a settlement could still be of use. */
    final protected function standIn(
        UnavailableException $error,
        OnFailure $choice,
        string $operation,
        ?string $token = null,
    ): Decision {
        $this->policy->carryOut($choice, $error);
        $denies = $choice === OnFailure::Deny;
        return new Decision(
            allowed: !$denies,
            retryAfter: $denies ? 1.0 : 0.0,
            degraded: true,
            failure: $error->getMessage(),
            headers: $denies ? ['Retry-After' => '1'] : [],
            reason: $denies ? 'store' : null,
            reservation: $operation === 'reserve' && !$denies ? new Reservation($this, $token) : null,
        );
    }
}
