<?php

declare(strict_types=1);

namespace Ratewell;

/** The server gave no decision. The operation was applied once or not at all. Thrown under OnFailure::Throw. */
final class UnavailableException extends \RuntimeException implements RatewellException
{
}
