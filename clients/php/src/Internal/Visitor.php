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
    /** The starts of the IPv6 addresses that stand for an IPv4 one: mapped, and through NAT64. */
    private const IPV4_IN_IPV6 = ["\0\0\0\0\0\0\0\0\0\0\xff\xff", "\0\x64\xff\x9b\0\0\0\0\0\0\0\0"];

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
        $bytes = (string) inet_pton(explode('%', $this->address())[0]);
        if (strlen($bytes) !== 16) {
            return $this->address;
        }
        return in_array(substr($bytes, 0, 12), self::IPV4_IN_IPV6, true)
            ? (string) inet_ntop(substr($bytes, 12))
            : (string) inet_ntop(str_pad(substr($bytes, 0, 8), 16, "\0")) . '/64';
    }
}
