<?php

declare(strict_types=1);

namespace Ratewell;

/**
 * Redis or the server gave no decision. The operation was applied once or not at all. Thrown under OnFailure::Throw.
 */
final class UnavailableException extends \RuntimeException implements RatewellException
{
    /**
     * @internal
     * @param bool $mayHaveRun False if the operation surely was not applied.
     * @param bool $wasAnswered Whether an error came in reply, so that no time was spent waiting.
     */
    public function __construct(
        string $message = '',
        int $code = 0,
        ?\Throwable $previous = null,
        public readonly bool $mayHaveRun = true,
        public readonly bool $wasAnswered = false,
    ) {
        parent::__construct($message, $code, $previous);
    }
}
