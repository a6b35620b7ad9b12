<?php

declare(strict_types=1);

// For `php -S`. The query's `from` is the client's address.

$kernel = require __DIR__ . '/app.php';
$_SERVER['REMOTE_ADDR'] = $_GET['from'] ?? $_SERVER['REMOTE_ADDR'];
$request = Illuminate\Http\Request::capture();
$request->headers->set('Accept', 'application/json');
$kernel->handle($request)->send();
