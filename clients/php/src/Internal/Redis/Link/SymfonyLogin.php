<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

/**
 * Symfony hands phpredis 6 the password with the address, and a refused login then reads as a server that went away.
 *
 * @internal
 */
final class SymfonyLogin
{
    /** It was the login if the failure came at once, and Redis is there and wants a password. */
    public static function wasRefused(\Exception $error, Timeout $timeout, int|float $start): bool
    {
        $address = [];
        $pattern = '/connection failed: Redis server (\S+) went away/';
        if (preg_match($pattern, $error->getMessage(), $address) !== 1 || $timeout->hasRunOutSince($start)) {
            return false;
        }
        $socket = stream_socket_client($address[1], timeout: $timeout->seconds);
        if ($socket === false) {
            return false;
        }
        Timeout::set($socket, $timeout->seconds);
        fwrite($socket, "PING\r\n");
        return str_starts_with((string) fgets($socket, 64), '-NOAUTH');
    }
}
