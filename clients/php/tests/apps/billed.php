<?php

declare(strict_types=1);

// Charges a quota for the request, and another for the tokens that it used.

require __DIR__ . '/../../autoload.php';

$client = Ratewell\Client::redis(function (): Redis {
    $redis = new Redis();
    $redis->pconnect('127.0.0.1', (int) getenv('REDIS_PORT'), 1.0, null, 0, 10.0);
    return $redis;
});
$isAllowed = $client->limiter('100000/month')->allow('requests')->allowed;
$client->limiter('10000000/month')->reserve('tokens', 4_000)->reservation->settle((int) $_SERVER['TOKENS']);
echo $isAllowed ? 'done' : 'denied';
