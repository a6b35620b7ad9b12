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
    /** @param string $forwardedFor The request's X-Forwarded-For. */
    public function __construct(
        private readonly string $address,
        public readonly bool $isPreflight,
        private readonly string $forwardedFor = '',
    ) {
    }

    /**
     * Whether the key is the address of what looks like a proxy. A public address may be a client that forges the
     * header, and must not be able to fill the log.
     *
     * @param string|int|list<string|int> $key
     */
    public function isProxyCountedAs(string|int|array $key): bool
    {
        return $this->forwardedFor !== ''
            && ($key === '' || $key === $this->address)
            && !str_contains($this->forwardedFor, $this->address)
            && !filter_var($this->address, FILTER_VALIDATE_IP, FILTER_FLAG_NO_PRIV_RANGE | FILTER_FLAG_NO_RES_RANGE);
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
