<?php

declare(strict_types=1);

require __DIR__ . '/autoload.php';
require 'Nyholm/Psr7/autoload.php';
