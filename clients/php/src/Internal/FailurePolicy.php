<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Ratewell\Internal\Redis\Item;
use Ratewell\MisuseException;
use Ratewell\OnFailure;
use Ratewell\UnavailableException;

/**
 * What happens to a call that gets no decision.
 *
 * @internal
 */
final class FailurePolicy
{
    /** @param ?OnFailure $chosen The user's choice, which holds for every failure. */
    public function __construct(private readonly ?OnFailure $chosen, public readonly Log $log)
    {
    }

    /**
     * @param bool $guardsLogin Whether the call asks to pass a limit that has a lock-out.
     * @param bool $isHopeless Whether no store could have allowed it, as under a limit of 0.
     * @param ?OnFailure $ofRule A rule's own choice. It does not keep a failure from being thrown.
     */
    public function choose(
        UnavailableException $error,
        bool $guardsLogin,
        bool $isHopeless = false,
        ?OnFailure $ofRule = null,
    ): OnFailure {
        return match (true) {
            $this->chosen === OnFailure::Throw, $this->chosen === null && $error->isSetupFault => OnFailure::Throw,
            $isHopeless => OnFailure::Deny,
            default => $ofRule ?? $this->chosen ?? ($guardsLogin ? OnFailure::Deny : OnFailure::Allow),
        };
    }

    /**
     * The strictest choice for any of these items, which ask to pass.
     *
     * @param array<int, Item> $items
     */
    public function chooseFor(UnavailableException $error, array $items): OnFailure
    {
        $choices = [$this->choose($error, false, ofRule: OnFailure::Allow)];
        foreach (array_filter($items, static fn (Item $it) => !$it->isShadow && !$it->origin?->isLookOnly) as $item) {
            $isHopeless = $item->limit->isTooSmallFor($item->cost);
            $choices[] = $this->choose($error, $item->limit->lockout !== [], $isHopeless, $item->origin?->onFailure);
        }
        return \in_array(OnFailure::Deny, $choices, true) ? OnFailure::Deny : $choices[0];
    }

    /** Logs the failure, and throws if that is the choice. */
    public function carryOut(OnFailure $choice, UnavailableException $error): void
    {
        $this->log->failure($error->getMessage(), $error->isSetupFault);
        if ($choice === OnFailure::Throw) {
            throw $this->chosen === null ? new MisuseException($error->getMessage()) : $error;
        }
    }
}
