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
}
