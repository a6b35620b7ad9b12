<?php

declare(strict_types=1);

namespace App;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Support\Facades\Redis;
use Ratewell\Client;
use Ratewell\Laravel\RateLimited;

/** Notes in Redis when it ran, how many ran beside it, and on which attempt. */
final class Job implements ShouldQueue
{
    use InteractsWithQueue;
    use Queueable;

    public $tries = 0;

    public function __construct(private string $limit)
    {
    }

    public function middleware(): array
    {
        return [new RateLimited($this->limit, 'acme')];
    }

    public function handle(): void
    {
        $run = ['at' => microtime(true), 'inFlight' => Redis::incr('in flight'), 'attempt' => $this->attempts()];
        $run['alarm'] = pcntl_alarm(900);
        $run['slotEndsIn'] = app(Client::class)->limiter('2 concurrent')->peek('acme')->resetAfter;
        usleep(300_000);
        Redis::decr('in flight');
        Redis::rpush('runs', json_encode($run));
    }
}
