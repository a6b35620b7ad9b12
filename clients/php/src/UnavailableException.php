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
     * @param ?string $reply The error that Redis answered with, if it did answer.
     * @param bool $isSetupFault Whether somebody must change a setting, since waiting will not mend it.
     */
    public function __construct(
        string $message = '',
        int $code = 0,
        public readonly bool $mayHaveRun = true,
        public readonly ?string $reply = null,
        public readonly bool $isSetupFault = false,
    ) {
        parent::__construct($message, $code);
    }

    /** @internal The same failure, for an operation that it kept from being sent. */
    public function beforeSending(): self
    {
        return new self($this->getMessage(), 0, false, $this->reply, $this->isSetupFault);
    }

    /** @internal Whether Redis answered with an error of this code. */
    public function hasCode(string $code): bool
    {
        return preg_match("/^(ERR )?$code\\b/", $this->reply ?? '') === 1;
    }
}
