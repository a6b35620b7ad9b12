<?php

declare(strict_types=1);

// One of the racers of BillingTest. It prints whether its grant counted, and how many of its tries were allowed.

use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\OnFailure;
use Ratewell\Tests\Backend;
use Ratewell\Tests\Process;

require __DIR__ . '/../autoload.php';

$client = isset($_SERVER['URL'])
    ? new Client($_SERVER['URL'], Backend::TOKEN, 30, OnFailure::Throw)
    : Client::redis(
        Backend::connect($_SERVER['KIND'], json_decode($_SERVER['PORTS'])),
        OnFailure::Throw,
        spool: Process::folder(),
    );
$quota = $client->limiter(new Limit('200/year', name: 'api', overage: 50));

touch("$_SERVER[FOLDER]/" . getmypid());
Process::until('all are ready', fn () => count(glob("$_SERVER[FOLDER]/*")) >= $_SERVER['RACERS']);
$counts = [(int) $quota->grant('acme', 70, 'order-1')->granted, 0];
for ($tries = 0; $tries < 25; $tries++) {
    $counts[1] += (int) $quota->allow('acme')->allowed;
}
echo json_encode($counts);
