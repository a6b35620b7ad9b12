<?php

declare(strict_types=1);

// A page that allows one request a day, by the Redis at PORT.

require __DIR__ . '/../autoload.php';

$broken = new class () extends Psr\Log\AbstractLogger {
    public function log($level, $message, array $context = []): void
    {
        throw new RuntimeException('the log cannot be written');
    }
};
$redis = new Predis\Client(['port' => getenv('PORT')]);
$client = Ratewell\Client::redis($redis, spool: getenv('SPOOL'), logger: isset($_GET['logger']) ? $broken : null);
echo $client->limiter('1/d')->allow('a')->allowed ? 'allowed' : 'denied';
