<?php

declare(strict_types=1);

// Does what an application's feature tests do, and prints the statuses.

use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Carbon;
use Illuminate\Support\Facades\RateLimiter;

$kernel = require __DIR__ . '/app.php';
$get = fn (string $path) => $kernel->handle(Request::create($path, server: ['HTTP_ACCEPT' => 'application/json']))
    ->getStatusCode();
$statuses = [$get('/plain'), $get('/plain'), $get('/plain')];

Carbon::setTestNow(Carbon::now()->addHours(2));
$statuses = [...$statuses, $get('/plain'), $get('/own'), $get('/own')];

RateLimiter::clear(md5('own'));
$statuses[] = $get('/own');

// This is what withoutMiddleware(ThrottleRequests::class) does.
$kernel->getApplication()->instance(ThrottleRequests::class, new class () {
    public function handle($request, $next)
    {
        return $next($request);
    }
});
echo implode(' ', [...$statuses, $get('/own')]);
