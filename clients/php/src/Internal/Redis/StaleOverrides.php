<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * The call did nothing, since this machine's copy of the overrides may be out of date.
 *
 * @internal
 */
final class StaleOverrides extends \Exception
{
}
