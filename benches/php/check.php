<?php

declare(strict_types=1);

// Prints the microseconds of a check and of a pasted token bucket: inside Redis, and then as PHP sees them.
// Usage: php check.php CASE phpredis|predis PORT

use Ratewell\{Client, Limit, OnFailure};

require __DIR__ . '/../../clients/php/autoload.php';
require 'Predis/autoload.php';

const BURST = 100_000_000;
const KEYS = 10_000;
const TURNS = 50;
const CHECKS_A_TURN = 200;

[, $case, $library, $port] = $argv;
$redis = new Redis();
$redis->connect('127.0.0.1', (int) $port);
$sha = $redis->script('load', (string) file_get_contents(__DIR__ . '/../src/baseline.lua'));
$predis = new Predis\Client("tcp://127.0.0.1:$port");
$pasted = $library === 'phpredis'
    ? fn (string $key): bool => $redis->evalSha($sha, [$key, BURST, 1e-6], 1)[0] === 1
    : fn (string $key): bool => $predis->evalsha($sha, 1, $key, BURST, 1e-6)[0] === 1;

$client = Client::redis($library === 'phpredis' ? $redis : $predis, OnFailure::Throw);
$bucket = $client->tokenBucket(BURST, 1, 1.0);
$window = $client->limiter(new Limit('1000/h', 'fixed-window'));
[$rate, $quota] = [$client->limiter('1000/h'), $client->limiter('10000/month')];
$ours = match ($case) {
    'token-bucket' => fn (string $key): bool => $bucket->allow($key)->allowed,
    'fixed-window' => fn (string $key): bool => $window->allow($key)->allowed,
    'plain-rate' => fn (string $key): bool => $rate->allow($key)->allowed,
    'two-limits' => fn (string $key): bool => $client->allowAll($bucket->on($key), $window->on($key))->allowed,
    'rate-and-quota' => fn (string $key): bool => $client->allowAll($rate->on($key), $quota->on($key))->allowed,
};

$microsInRedis = function () use ($redis): int {
    preg_match('/,usec=(\d+)/', $redis->info('commandstats')['cmdstat_evalsha'] ?? ',usec=0', $found);
    return (int) $found[1];
};

// Short turns, so that the machine's noise falls on both alike.
$totals = [0, 0, 0, 0];
for ($turn = 0; $turn < TURNS; $turn++) {
    $keys = array_map(fn (): string => 'user:' . mt_rand(1, KEYS), range(1, CHECKS_A_TURN));
    foreach ([$ours, $pasted] as $place => $isAllowed) {
        [$before, $started] = [$microsInRedis(), hrtime(true)];
        foreach ($keys as $key) {
            if (!$isAllowed($key)) {
                throw new LogicException("$key was denied");
            }
        }
        $totals[2 + $place] += (hrtime(true) - $started) / 1e3;
        $totals[$place] += $microsInRedis() - $before;
    }
}
echo json_encode(array_map(fn (float $total): float => $total / (TURNS * CHECKS_A_TURN), $totals));
