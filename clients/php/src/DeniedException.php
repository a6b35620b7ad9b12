<?php

declare(strict_types=1);

namespace Ratewell;

/** A paced call got no turn in time, and was not sent. */
final class DeniedException extends \RuntimeException implements RatewellException
{
    /** @internal */
    public function __construct(public readonly Decision $decision)
    {
        $wait = $decision->retryAfter === null ? 'with no end' : sprintf('for %.3f s', $decision->retryAfter);
        parent::__construct("denied ($decision->reason) $wait");
    }
}
