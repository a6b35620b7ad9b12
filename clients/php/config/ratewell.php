<?php

declare(strict_types=1);

// Laravel's settings for Ratewell. Null is the default for each.

return [
    // One of the Redis connections in config/database.php. By default, "default".
    'connection' => null,

    // A rules file for Client::rule(), such as base_path('rules.yaml').
    'rules' => null,

    // Whether Ratewell stands behind `throttle` and the RateLimiter facade. By default it does if the limiter's cache
    // store is Redis.
    'throttle' => null,

    // "allow", "deny" or "throw", for every failure. By default a wrong set-up throws, and an outage allows.
    'on_failure' => null,

    // These are as for Client::redis().
    'timeout' => null,
    'key_prefix' => null,
    'key_shards' => null,
    'sharded' => null,
    'spool' => null,
];
