<?php

declare(strict_types=1);

require __DIR__ . '/../../../clients/php/autoload.php';

$client = Ratewell\Client::redis(function (): Redis {
    $redis = new Redis();
    $redis->pconnect('127.0.0.1', (int) $_SERVER['REDIS_PORT']);
    return $redis;
}, Ratewell\OnFailure::Throw);
$decision = $client->limiter('1000/h')->allow($_SERVER['USER_KEY']);
foreach ($decision->headers() as $name => $value) {
    header("$name: $value");
}
echo $decision->allowed ? 'allowed' : 'denied';
