<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * Redis answered with an error. The connection is still in step.
 *
 * @internal
 */
final class ErrorReply extends \RuntimeException
{
    /** Whether an error says that the script did not start. Any other may come from a proxy that gave up on it. */
    public static function isRefusal(string $message): bool
    {
        $codes = 'BUSY|CLUSTERDOWN|CROSSSLOT|LOADING|MASTERDOWN|MISCONF|MOVED|NOAUTH|NOPERM|NOREPLICAS|OOM|READONLY';
        return preg_match("/^($codes|TRYAGAIN)\\b(?!.*@user_script)/s", $message) === 1;
    }
}
