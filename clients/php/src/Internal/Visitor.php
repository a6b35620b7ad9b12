<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Ratewell\MisuseException;

/**
 * What middleware knows about a request, beside its key.
 *
 * @internal
 */
final class Visitor
{
    public function __construct(private readonly string $address, public readonly bool $isPreflight)
    {
    }

    public function address(): string
    {
        return $this->address !== ''
            ? $this->address
            : throw new MisuseException('the key is empty, and the request has no REMOTE_ADDR to stand in');
    }

    /** An IPv4 address, or an IPv6 address's /64, since one subscriber has at least that. */
    public function network(): string
    {
        return Address::keyOf($this->address());
    }
}
