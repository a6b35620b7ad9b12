<?php

declare(strict_types=1);

namespace Ratewell;

/** Everything that this package throws. */
interface RatewellException extends \Throwable
{
}
