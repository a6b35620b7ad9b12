<?php

declare(strict_types=1);

namespace Ratewell\Internal;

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

    /** @param bool $guardsLogin Whether the call asks to pass a limit that has a lock-out. */
    public function choose(UnavailableException $error, bool $guardsLogin): OnFailure
    {
        return $this->chosen ?? match (true) {
            $error->isSetupFault => OnFailure::Throw,
            $guardsLogin => OnFailure::Deny,
            default => OnFailure::Allow,
        };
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
