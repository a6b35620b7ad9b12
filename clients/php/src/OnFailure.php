<?php

declare(strict_types=1);

namespace Ratewell;

/**
 * What a call does when Redis or the server gives no decision. If you choose none, a wrong set-up throws a
 * MisuseException, and an outage allows, except under a limit with a lock-out. Every failure is logged.
 */
enum OnFailure
{
    /** Fail open: an allowed, degraded decision. */
    case Allow;

    /** Fail closed: a denied, degraded decision with a wait of one second. */
    case Deny;

    /** Throw an UnavailableException. */
    case Throw;
}
