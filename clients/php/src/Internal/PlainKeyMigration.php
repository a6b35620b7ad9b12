<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Ratewell\Check;
use Ratewell\Decision;
use Ratewell\Limit;

/**
 * In stored format 1, the middleware kept usage under the plain key. The hashed key is in another shard, so no script
 * can carry that over. It is looked up at the hashed key's first charge instead, for the limits whose usage lasts long
 * enough to be worth a second call.
 *
 * @internal
 */
final class PlainKeyMigration
{
    private const LEAST_PERIOD = 3_600_000_000;

    /**
     * Gives the decision with the plain key's usage counted.
     *
     * @param string|int|list<string|int> $key
     */
    public static function afterCharge(Api $api, Check $check, string|int|array $key, Decision $decision): Decision
    {
        $cost = $check->cost ?? 1;
        $isFirst = $decision->allowed && !$decision->degraded && $decision->used === $cost && $cost > 0;
        if (!$isFirst || !self::appliesTo($check)) {
            return $decision;
        }
        $former = $api->call('peek', new Check($check->under, $key, $cost));
        // A key that is locked out is made full, which locks it out again.
        $used = $former->reason === 'lockout' ? max($former->used, $former->limit) : $former->used;
        if ($used === 0 || $former->degraded) {
            return $decision;
        }
        // The request has been charged already, and must not stay so if it is now denied.
        $unpaid = $former->allowed ? 0 : $cost;
        $hashed = static fn (int $cost): Check => new Check($check->under, $key, $cost, isAsMiddleware: true);
        $api->call('record', $hashed(max(0, $used - $unpaid)));
        return $api->call('check', $hashed($unpaid));
    }

    /**
     * Otherwise the next charge would bring the plain key's usage back.
     *
     * @param string|int|list<string|int> $key
     */
    public static function beforeReset(Api $api, Check $check, string|int|array $key): void
    {
        if (self::appliesTo($check)) {
            $api->call('reset', new Check($check->under, $key));
        }
    }

    private static function appliesTo(Check $check): bool
    {
        $limit = $check->under;
        return $limit instanceof Limit && $check->isSecret() && !$check->visitor?->isPreflight
            && ($limit->hasLockout() || $limit->stored()->hasPeriodOfAtLeast(self::LEAST_PERIOD));
    }
}
