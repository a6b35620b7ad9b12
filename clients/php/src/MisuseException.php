<?php

declare(strict_types=1);

namespace Ratewell;

/** A mistake in the calling code or its settings, such as a bad limit or a wrong token. It is always thrown. */
final class MisuseException extends \InvalidArgumentException implements RatewellException
{
}
