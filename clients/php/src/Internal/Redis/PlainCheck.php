<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Decision;

/**
 * The commonest call: a check of one limit that has one key in Redis. It gives what the general path would, but makes
 * none of its objects unless the headers are asked for, since they take PHP longer than the call itself.
 *
 * @internal
 * @psalm-import-type Row from Result
 */
final class PlainCheck implements HasHeaders
{
    /** @param Row $row */
    private function __construct(private readonly StoredLimit $limit, private readonly array $row)
    {
    }

    public static function run(
        Script $script,
        KeyNames $names,
        StoredLimit $limit,
        string $key,
        bool $isSecret,
        int $cost,
    ): Decision {
        $shard = $names->shard($key);
        $row = $script->checkOne(
            $names->head($shard) . $limit->identity . KeyNames::ending($key, $isSecret),
            $cost === 1 ? $limit->argument : "$limit->argument cost=$cost",
            $names->slot($shard),
        );
        [$allowed, $count, $used, $remaining, $retryAfter, $resetAfter, $at, , $reason] = $row;
        return new Decision(
            $allowed === 1,
            $count,
            $remaining,
            $allowed === 1 ? 0.0 : Result::inSeconds($retryAfter),
            (float) Result::inSeconds($resetAfter),
            $at,
            headers: new self($limit, $row),
            used: $used,
            reason: $allowed === 1 ? null : $reason,
        );
    }

    public function toArray(): array
    {
        $result = Result::fromRow($this->row);
        $limits = [$this->limit];
        return (new Headers(new Reply($result, [$result]), $limits, StoredLimit::labels($limits)))->toArray();
    }
}
