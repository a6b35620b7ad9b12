<?php

declare(strict_types=1);

require __DIR__ . '/../autoload.php';
require 'Nyholm/Psr7/autoload.php';
require 'Predis/autoload.php';

require 'Psr/Log/autoload.php';
require 'Symfony/Component/Yaml/autoload.php';

// Debian has PSR-15 only in an extension, and not for the newest PHP.
if (!extension_loaded('psr')) {
    require __DIR__ . '/../stubs/psr15.phpstub';
}

spl_autoload_register(static function (string $class): void {
    if (str_starts_with($class, 'Ratewell\\Tests\\')) {
        require __DIR__ . '/' . substr($class, strlen('Ratewell\\Tests\\')) . '.php';
    }
});
