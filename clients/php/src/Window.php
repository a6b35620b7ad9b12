<?php

declare(strict_types=1);

namespace Ratewell;

/** What a key used in one closed window of a calendar quota. */
final class Window
{
    /**
     * @internal
     * @param int $from When it starts, in Unix microseconds.
     * @param int $to When it ends and the next one starts.
     * @param int $used Every unit, with those of overage and those that credits paid for.
     * @param int $overage The units that went beyond the quota and the credits.
     * @param int $creditsUsed The units that credits paid for.
     */
    public function __construct(
        public readonly int $from,
        public readonly int $to,
        public readonly int $used,
        public readonly int $overage,
        public readonly int $creditsUsed,
    ) {
    }
}
