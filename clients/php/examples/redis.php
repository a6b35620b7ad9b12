<?php

declare(strict_types=1);

// A limited page that needs only PHP, its redis extension and a Redis:
//   REDIS_HOST=127.0.0.1 REDIS_PORT=6379 php -S 127.0.0.1:3000 examples/redis.php

require __DIR__ . '/../autoload.php';

// Connecting inside a closure keeps the page up while Redis is down.
$client = Ratewell\Client::redis(function (): Redis {
    $redis = new Redis();
    $redis->pconnect(getenv('REDIS_HOST') ?: '127.0.0.1', (int) (getenv('REDIS_PORT') ?: 6379), 0.25, null, 0, 0.25);
    return $redis;
});
$limiter = $client->tokenBucket(capacity: 10, refillRate: 1, refillInterval: 60);
$decision = $limiter->allow($_SERVER['REMOTE_ADDR']);

foreach ($decision->headers() as $name => $value) {
    header("$name: $value");
}
if (!$decision->allowed) {
    http_response_code(429);
    exit("Too many requests.\n");
}
if ($decision->failure !== null) {
    exit("Hello. Redis is out of reach, so you were let through.\n");
}
echo "Hello. You have $decision->remaining left.\n";
