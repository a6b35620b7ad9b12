<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Fields;
use Ratewell\MisuseException;

/**
 * Where in Redis a caller's key is. Twin of store/redis/keys.rs, held to it by spec/keys.json.
 *
 * @internal
 */
final class KeyNames
{
    public const DEFAULT_SHARDS = 64;
    public const SLOTS = 16_384;
    /** The Cluster slot of the tag {0}, which has the keys that belong to no shard. */
    public const COMMON_SLOT = 13_907;

    /** What findTag() gives for the default shards, since PHP would work that out again for every request. */
    private const DEFAULT_TAGS = [
        40821, 5469, 3017, 2113, 574, 18834, 8518, 26368, 18617, 19713, 47996, 39599, 13318, 40602, 7842, 6946, 3124,
        2020, 40912, 41816, 46782, 15298, 447, 17090, 48132, 49036, 4093, 5197, 7971, 6875, 16559, 40731, 712, 21474,
        22778, 29899, 1079, 69524, 3271, 2375, 41560, 4928, 11376, 10272, 18471, 931, 9859, 11998, 11688, 9749, 621,
        12584, 3342, 2246, 4638, 69417, 8280, 9384, 41453, 12149, 29789, 22868, 1587, 802,
    ];

    /** @var array<int, string> */
    private array $heads = [];

    public function __construct(public readonly string $prefix, public readonly int $shards)
    {
        if (preg_match('/^[!-z|~]{1,64}$/D', $prefix) !== 1) {
            throw new MisuseException(
                'keyPrefix ' . Fields::quoted($prefix)
                . ' must be 1 to 64 printable ASCII characters, with no space or brace',
            );
        }
        if ($shards < 1 || $shards > self::SLOTS) {
            throw new MisuseException('keyShards must be 1 to ' . self::SLOTS);
        }
    }

    /** What follows the limit's identity in a name. */
    public static function ending(string $key, bool $isSecret = false): string
    {
        $isPlain = !$isSecret && \preg_match('/^[!-~]{1,64}$/D', $key) === 1;
        return $isPlain ? ":$key" : '#' . substr(hash('sha256', $key), 0, 32);
    }

    public function shard(string $key): int
    {
        return self::crc16($key) % $this->shards;
    }

    /** The start of every name in a shard. */
    public function head(int $shard): string
    {
        return $this->heads[$shard] ??= "$this->prefix:1:{" . $this->tag($shard) . '}:';
    }

    public function common(string $name): string
    {
        return "$this->prefix:1:{0}:$name";
    }

    /** The shard's Cluster slot. */
    public function slot(int $shard): int
    {
        return \intdiv((2 * $shard + 1) * self::SLOTS, 2 * $this->shards);
    }

    private function tag(int $shard): int
    {
        return $this->shards === self::DEFAULT_SHARDS ? self::DEFAULT_TAGS[$shard] : self::findTag($this->slot($shard));
    }

    /**
     * The least number that Redis hashes to the slot. It can be over 100,000, and trying each would take 30 ms. A CRC
     * is linear, so the last three digits are looked up instead.
     */
    private static function findTag(int $slot): int
    {
        $lastDigits = [];
        for ($number = 0; $number < 1_000; $number++) {
            if (self::crc16((string) $number) % self::SLOTS === $slot) {
                return $number;
            }
            $lastDigits[self::crc16(sprintf('%03d', $number)) % self::SLOTS] ??= $number;
        }
        [$thousands, $rest] = [0, null];
        while ($rest === null) {
            $thousands++;
            $rest = $lastDigits[(self::crc16("$thousands\0\0\0") % self::SLOTS) ^ $slot] ?? null;
        }
        return $thousands * 1_000 + $rest;
    }

    /** Redis's CRC, which is XMODEM's. */
    public static function crc16(string $bytes): int
    {
        $crc = 0;
        for ($index = 0, $length = \strlen($bytes); $index < $length; $index++) {
            $top = ($crc >> 8) ^ \ord($bytes[$index]);
            $top ^= $top >> 4;
            $crc = (($crc << 8) ^ ($top << 12) ^ ($top << 5) ^ $top) & 0xffff;
        }
        return $crc;
    }
}
