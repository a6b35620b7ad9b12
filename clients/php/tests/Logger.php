<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use Psr\Log\AbstractLogger;

final class Logger extends AbstractLogger
{
    /** @var list<string> Each with its level first. */
    public array $lines = [];

    public function log($level, $message, array $context = []): void
    {
        $this->lines[] = "$level: $message";
    }
}
