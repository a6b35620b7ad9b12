<?php

declare(strict_types=1);

$redis = new Redis();
$redis->pconnect('127.0.0.1', (int) $_SERVER['REDIS_PORT']);
[$isAllowed, $remaining] = $redis->evalSha($_SERVER['BASELINE_SHA'], [$_SERVER['USER_KEY'], 100_000_000, 1e-6], 1);
header("X-RateLimit-Remaining: $remaining");
echo $isAllowed === 1 ? 'allowed' : 'denied';
