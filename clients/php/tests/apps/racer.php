<?php

declare(strict_types=1);

// One of the racers of FpmTest. It prints its process id, and how many of its tries were allowed on each of two races.

use Ratewell\Client;
use Ratewell\OnFailure;
use Ratewell\Tests\Backend;
use Ratewell\Tests\Process;

require __DIR__ . '/../autoload.php';

$client = $_SERVER['KIND'] === 'http'
    ? new Client($_SERVER['URL'], Backend::TOKEN, 30, OnFailure::Throw)
    : Client::redis(Backend::connect($_SERVER['KIND'], json_decode($_SERVER['PORTS'])), OnFailure::Throw);
[$one, $user, $team] = array_map($client->limiter(...), ['1000/366d', '5000/366d', '300/366d']);
$counts = [(int) $one->allow('shared')->allowed, 0];

touch("$_SERVER[FOLDER]/" . getmypid());
Process::until('all are ready', fn () => count(glob("$_SERVER[FOLDER]/*")) >= $_SERVER['RACERS']);
for ($tries = 0; $tries < 100; $tries++) {
    $counts[0] += (int) $one->allow('shared')->allowed;
    $counts[1] += (int) $client->allowAll($user->on('alice'), $team->on('bob'))->allowed;
}
echo json_encode([getmypid(), ...$counts]);
