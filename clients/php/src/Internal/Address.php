<?php

declare(strict_types=1);

namespace Ratewell\Internal;

/**
 * An IPv4 or IPv6 address. Twin of http/address.rs.
 *
 * @internal
 */
final class Address
{
    /** One subscriber has at least this network. */
    public const IPV6_PREFIX = 64;

    /** The starts of the IPv6 addresses that stand for an IPv4 one: mapped, and through NAT64. */
    private const IPV4_IN_IPV6 = ["\0\0\0\0\0\0\0\0\0\0\xff\xff", "\0\x64\xff\x9b\0\0\0\0\0\0\0\0"];

    private function __construct(private readonly string $bytes)
    {
    }

    /** It may have a port, brackets or a zone. */
    public static function parse(string $text): ?self
    {
        $host = (string) preg_replace(['/^\[(.*)\](:\d+)?$/D', '/^([\d.]+):\d+$/D', '/%.*/s'], '$1', trim($text));
        if (filter_var($host, FILTER_VALIDATE_IP) === false) {
            return null;
        }
        $bytes = (string) inet_pton($host);
        return new self(\in_array(substr($bytes, 0, 12), self::IPV4_IN_IPV6, true) ? substr($bytes, 12) : $bytes);
    }

    /** For an address, what its client is counted under. Any other text stays as it is. */
    public static function keyOf(string $text): string
    {
        return self::parse($text)?->key() ?? $text;
    }

    public function bits(): int
    {
        return 8 * \strlen($this->bytes);
    }

    /** An IPv4 address, or an IPv6 address's network. */
    public function key(int $ipv6Prefix = self::IPV6_PREFIX): string
    {
        return $this->bits() === 32 ? (string) inet_ntop($this->bytes) : $this->network($ipv6Prefix);
    }

    /** Such as 10.0.0.0/8. */
    public function network(int $length): string
    {
        $mask = str_repeat("\xff", intdiv($length, 8)) . \chr((0xff00 >> $length % 8) & 0xff);
        return (string) inet_ntop($this->bytes & str_pad($mask, 16, "\0")) . "/$length";
    }
}
