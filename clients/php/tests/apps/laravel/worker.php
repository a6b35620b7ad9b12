<?php

declare(strict_types=1);

// With a limit and a count it queues that many jobs. With none it works until it is stopped, or for two minutes.

use App\Job;
use Illuminate\Queue\WorkerOptions;

$kernel = require __DIR__ . '/app.php';
require __DIR__ . '/Job.php';
$kernel->bootstrap();
$app = $kernel->getApplication();
if (isset($argv[1])) {
    array_map(fn () => $app['queue']->push(new Job($argv[1])), range(1, (int) $argv[2]));
    exit;
}
$options = new WorkerOptions(sleep: 0.02, maxTime: 120, timeout: 900, force: true);
$app['queue.worker']->setCache($app['cache']->driver())->daemon('redis', 'default', $options);
