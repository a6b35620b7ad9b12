<?php

declare(strict_types=1);

namespace Ratewell\Laravel;

use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\Limiter;

/**
 * Job middleware. A job that is over its limit goes back on the queue until there is room, and blocks no worker. Under
 * a concurrent limit, a job holds its slot for as long as it runs.
 */
final class RateLimited
{
    /** For a key that is blocked with no end, or a limit of 0. An operator may change either. */
    private const DELAY_FOR_NEVER = 60;
    /** Laravel's workers end a job after this many seconds, unless they or the job have another time-out. */
    private const USUAL_TIMEOUT = 60;
    /** The slot must outlast the job's time-out a little. */
    private const SPARE_SECONDS = 5;

    /**
     * @param string|Limit|Limiter $limit Such as "10/min" or "3 concurrent", or a rule from Client::rule().
     * @param string|int|list<string|int>|null $key By default, the job's class.
     * @param ?float $ttl The seconds after which a job that has died loses its slot. By default, the job's time-out.
     */
    public function __construct(
        private readonly string|Limit|Limiter $limit,
        private readonly string|int|array|null $key = null,
        private readonly ?int $cost = null,
        private readonly ?float $ttl = null,
    ) {
    }

    /** @param Job&object{timeout?: ?int} $job One that uses InteractsWithQueue. */
    public function handle(object $job, \Closure $next): mixed
    {
        $ttl = $this->ttl ?? min(86_400, self::timeoutOf($job) + self::SPARE_SECONDS);
        $decision = $this->limiter()->admitJob($this->key ?? $job::class, $this->cost, $ttl);
        if (!$decision->allowed) {
            $job->release(max(1, (int) ceil($decision->retryAfter ?? self::DELAY_FOR_NEVER)));
            return null;
        }
        try {
            return $next($job);
        } finally {
            $decision->reservation?->finish();
        }
    }

    /** @param object{timeout?: ?int} $job */
    private static function timeoutOf(object $job): int
    {
        // A worker sets an alarm for each job, by its own --timeout. PHP tells the time that is left only by ending it.
        $alarm = \function_exists('pcntl_alarm') ? pcntl_alarm(0) : 0;
        if ($alarm > 0) {
            pcntl_alarm($alarm);
        }
        return ($job->timeout ?? 0) ?: $alarm ?: self::USUAL_TIMEOUT;
    }

    private function limiter(): Limiter
    {
        /** @var Client $client */
        $client = Container::getInstance()->make(Client::class);
        return $this->limit instanceof Limiter ? $this->limit : $client->limiter($this->limit);
    }
}
