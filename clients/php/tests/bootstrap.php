<?php

declare(strict_types=1);

require __DIR__ . '/autoload.php';

// The spools of one run must not reach the next, and the many flushes of Redis are no news.
putenv('TMPDIR=' . $folder = ($_SERVER['TMPDIR'] ?? '/tmp') . '/ratewell-tests-' . bin2hex(random_bytes(8)));
mkdir($folder);
ini_set('error_log', "$folder/log");
register_shutdown_function(fn () => register_shutdown_function(fn () => exec('rm -rf ' . escapeshellarg($folder))));
