<?php

declare(strict_types=1);

return [
    'default' => env('CACHE_STORE', 'array'),
    'stores' => ['array' => ['driver' => 'array'], 'redis' => ['driver' => 'redis']],
];
