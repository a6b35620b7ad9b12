<?php

declare(strict_types=1);

namespace Ratewell;

/** A mistake in the calling code or its settings, such as a bad limit, a wrong token or a wrong password. */
final class MisuseException extends \InvalidArgumentException implements RatewellException
{
}
