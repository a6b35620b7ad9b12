<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Decision;

/**
 * The commonest call: a check of one rate. It gives what the general path would, but makes few of its objects unless
 * the headers are asked for, since they take PHP longer than the call itself.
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

    public static function run(Script $script, Item $item): Decision
    {
        $row = $script->checkOne($item);
        [$allowed, $count, $used, $remaining, $retryAfter, $resetAfter, $at, , $reason] = $row;
        return new Decision(
            $allowed === 1,
            $count,
            $remaining,
            $allowed === 1 ? 0.0 : Result::inSeconds($retryAfter),
            (float) Result::inSeconds($resetAfter),
            $at,
            headers: new self($item->limit, $row),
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
