<?php

declare(strict_types=1);

namespace Ratewell\Internal\Guzzle;

use Psr\Http\Message\ResponseInterface;
use Ratewell\Check;
use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Internal\Api;
use Ratewell\Internal\Redis\Rate;
use Ratewell\Limit;
use Ratewell\Limiter;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;

/**
 * A vendor's limits, and what to do about its responses. Twin of the packages' pacer.rs.
 *
 * @internal
 */
final class Vendor
{
    private const MAX_LIMITS = 16;
    private const LONGEST_PAUSE = 86_400;
    private const SECOND = 1_000_000;

    /** @var list<Limiter> Those that the user gave, and then their margins. */
    private readonly array $limiters;
    private readonly bool $hasSlots;

    /** @param list<Limit> $limits */
    public function __construct(
        private readonly Client $client,
        array $limits,
        private readonly float $wait,
        private readonly int $retries,
        private readonly float $maxPause,
    ) {
        $mistake = match (false) {
            $limits !== [] && \count($limits) <= self::MAX_LIMITS => 'give 1 to ' . self::MAX_LIMITS . ' limits',
            $wait >= 0 && $wait <= Api::LONGEST_WAIT => 'the time to wait must be 0 to 60s',
            $maxPause >= 0 && $maxPause <= self::LONGEST_PAUSE => 'the longest pause must be 0 to 24h',
            $retries >= 0 => 'retries must be 0 or more',
            default => null,
        };
        if ($mistake !== null) {
            throw new MisuseException($mistake);
        }
        $margins = array_filter(array_map(self::withMargin(...), $limits));
        $this->limiters = array_map($client->limiter(...), [...$limits, ...$margins]);
        $this->hasSlots = array_filter($limits, static fn (Limit $it): bool => $it->slots() !== null) !== [];
    }

    public function turn(Call $call, bool $maySleep): Decision
    {
        $checks = array_map(static fn (Limiter $it): Check => $it->on($call->key), $this->limiters);
        $wait = $maySleep ? $this->wait : 0.0;
        return $this->hasSlots
            ? $this->client->reserveAll($checks, $call->ttl(), $wait)
            : $this->client->waitAll($checks, $wait);
    }

    /** Pauses every worker if the vendor asks for that, and says whether to try again. */
    public function hear(Call $call, ResponseInterface $response): bool
    {
        $asked = (new VendorHeaders($response, microtime(true)))->pause();
        return $asked !== null
            && $this->pause($call->key, min($asked, $this->maxPause))
            && VendorHeaders::isRefusal($response)
            && $asked <= $this->maxPause
            && $call->retries < $this->retries
            && $call->isSafeToRepeat();
    }

    /** Says whether the pause holds. The caller must get the vendor's response even if it does not. */
    private function pause(string $key, float $seconds): bool
    {
        try {
            foreach ($seconds > 0 ? $this->limiters : [] as $limiter) {
                if ($limiter->pause($key, $seconds)->degraded) {
                    return false;
                }
            }
            return true;
        } catch (UnavailableException) {
            return false;
        }
    }

    /** The same count in a period that is a tenth longer, or a second if that is less. */
    private static function withMargin(Limit $limit): ?Limit
    {
        $stored = $limit->stored();
        [$count, $period] = [intdiv($stored->rate->thousandths, 1_000), $stored->rate->period];
        $isStrict = match ($stored->algorithm) {
            'sliding-slices', 'sliding-log' => true,
            'leaky-bucket' => $stored->capacity === 1 && $stored->rate->thousandths % 1_000 === 0,
            default => false,
        };
        $longer = $period + min(intdiv($period, 10), self::SECOND);
        return $isStrict && $period % self::SECOND === 0 && $longer <= Rate::MAX_PERIOD
            ? new Limit("$count/" . intdiv($longer, 1_000) . 'ms', name: $stored->name)
            : null;
    }
}
