<?php

declare(strict_types=1);

return [
    'default' => 'redis',
    'connections' => ['redis' => ['driver' => 'redis', 'queue' => 'default', 'retry_after' => 90]],
    'failed' => ['driver' => 'null'],
];
