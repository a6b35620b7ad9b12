<?php

declare(strict_types=1);

require __DIR__ . '/../autoload.php';
require 'Nyholm/Psr7/autoload.php';
require 'Predis/autoload.php';

spl_autoload_register(static function (string $class): void {
    if (str_starts_with($class, 'Ratewell\\Tests\\')) {
        require __DIR__ . '/' . substr($class, strlen('Ratewell\\Tests\\')) . '.php';
    }
});

// The spools of one run must not reach the next, and the many flushes of Redis are no news.
putenv('TMPDIR=' . $folder = ($_SERVER['TMPDIR'] ?? '/tmp') . '/ratewell-tests-' . bin2hex(random_bytes(8)));
mkdir($folder);
ini_set('error_log', "$folder/log");
register_shutdown_function(fn () => register_shutdown_function(fn () => exec('rm -rf ' . escapeshellarg($folder))));
