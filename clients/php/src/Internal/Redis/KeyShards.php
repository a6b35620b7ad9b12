<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\MisuseException;

/**
 * Keeps a client off a Redis whose other users have another number of key shards. It would keep its usage under other
 * names, and admit the whole limit once more. Twin of store/redis/key_shards.rs.
 *
 * @internal
 */
final class KeyShards
{
    /** Gives the number that is in use. If that is ours, or there is none, it claims ours for three seconds. */
    private const CLAIM = <<<'LUA'
        local claim = redis.call("MGET", KEYS[1])[1] or ARGV[1] .. " " .. redis.call("TIME")[1] .. "000000"
        local shards = claim:match("^%d+")
        if shards == ARGV[1] then
            redis.call("PSETEX", KEYS[1], 3000, claim)
        end
        return tonumber(shards or ARGV[1])
        LUA;

    public static function claim(Connector $redis, KeyNames $names): void
    {
        $keys = [$names->common('key-shards')];
        $inUse = (int) $redis->evaluate('EVAL', self::CLAIM, $keys, [(string) $names->shards], KeyNames::COMMON_SLOT);
        if ($inUse !== $names->shards) {
            throw new MisuseException(
                "keyShards is $names->shards, and others on this Redis have $inUse, so they would not share their "
                . 'limits; give every process the same number of key shards',
            );
        }
    }
}
