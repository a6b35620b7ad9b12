<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Ratewell\Internal\Redis\Rate;
use Ratewell\MisuseException;

/**
 * A change to a key's credits. Twin of Grant in billing.rs.
 *
 * @internal
 */
final class Grant
{
    public readonly int $amount;

    /** @param ?string $name That of the rule's calendar quota, if it has several. */
    public function __construct(int|float $amount, public readonly string $id, public readonly ?string $name)
    {
        $most = Rate::MAX_COUNT;
        if (abs($amount) < 1 || abs($amount) > $most || floor($amount) !== (float) $amount) {
            throw new MisuseException("amount must be a whole number from -$most to $most, and not 0");
        }
        if (\strlen($id) > 256 || preg_match('/\S/u', $id) !== 1) {
            throw new MisuseException('id must be 1 to 256 bytes of UTF-8 and not blank, such as an order number');
        }
        $this->amount = (int) $amount;
    }
}
