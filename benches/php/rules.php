<?php

declare(strict_types=1);

// Prints the microseconds of a request under the key prefixes "many" and "none", and the milliseconds of the first
// request under "many", which copies its overrides. A request makes a client, and checks a key that has no override.
// Usage: php rules.php PORT RULES_FILE EMPTY_FOLDER

require __DIR__ . '/../../clients/php/autoload.php';
require 'Symfony/Component/Yaml/autoload.php';

const TURNS = 50;
const REQUESTS_A_TURN = 100;

[, $port, $rules, $spool] = $argv;
$redis = new Redis();
$redis->connect('127.0.0.1', (int) $port);
$nanosOf = function (string $prefix) use ($redis, $rules, $spool): int {
    $started = hrtime(true);
    $client = Ratewell\Client::redis($redis, Ratewell\OnFailure::Throw, $prefix, spool: $spool, rules: $rules);
    if (!$client->rule('api')->allow('user:' . mt_rand(1, 10_000))->allowed) {
        throw new LogicException('a key was denied');
    }
    return hrtime(true) - $started;
};

$nanosOf('none');
$first = $nanosOf('many');
$nanos = ['many' => 0, 'none' => 0];
// Short turns, so that the machine's noise falls on both alike.
for ($request = 0; $request < 2 * TURNS * REQUESTS_A_TURN; $request++) {
    $prefix = intdiv($request, REQUESTS_A_TURN) % 2 === 0 ? 'many' : 'none';
    $nanos[$prefix] += $nanosOf($prefix);
}
$micros = array_map(fn (int $total): float => $total / (TURNS * REQUESTS_A_TURN) / 1e3, $nanos);
echo json_encode([$micros['many'], $micros['none'], $first / 1e6]);
