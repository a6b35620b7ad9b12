<?php

declare(strict_types=1);

return ['redis' => [
    'client' => 'phpredis',
    'options' => ['prefix' => 'laravel-database-'],
    'default' => ['host' => '127.0.0.1', 'port' => env('REDIS_PORT', '6379'), 'database' => '0'],
]];
