<?php

declare(strict_types=1);

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Http\Request;
use Illuminate\Http\Response;
use Illuminate\Routing\Middleware\ThrottleRequests;
use Illuminate\Support\Facades\Event;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;
use Ratewell\Client;
use Ratewell\Laravel\Decided;

RateLimiter::for('api', fn (Request $request) => match ($user = $request->query('user')) {
    'staff' => Limit::none(),
    'banned' => new Response('banned', 403),
    default => [Limit::perHour(2)->by($user), Limit::perDay(3)->by('all')],
});
RateLimiter::for('own', fn () => Limit::perHour(1)->response(
    fn (Request $request, array $headers) => new Response('calm', 418, $headers),
));
RateLimiter::for('closed', fn () => Limit::perMinute(0)->response(
    fn (Request $request, array $headers) => new Response("wait {$headers['Retry-After']}", 429, $headers),
));
RateLimiter::for('apart', fn () => [Limit::perHour(2)->by('bob'), Limit::perDay(100)->by('dave')]);
RateLimiter::for('user', fn (Request $request) => Limit::perHour(1)->by($request->user()?->id ?: $request->ip()));

$hello = fn () => 'hello';
foreach (['apart', 'api', 'own', 'closed'] as $name) {
    Route::get("/$name", $hello)->middleware("throttle:$name");
}
Route::get('/plain', $hello)->middleware('throttle:2,90');
Route::get('/wider', $hello)->middleware('throttle:5,90');
Route::get('/twenty', $hello)->middleware('throttle:20,90,twenty');
Route::get('/years', $hello)->middleware('throttle:1,1051200,years');
Route::get('/nested', $hello)->middleware(['throttle:9,60,outer', 'throttle:1,60,inner']);
Route::get('/guest', $hello)->middleware('throttle:user');
Route::get('/user', $hello)->middleware(['throttle:user', 'auth:token']);
// This is what ThrottleRequests::using('user') gives, from Laravel 10 on.
Route::get('/using', $hello)->middleware(ThrottleRequests::class . ':user');
Route::middleware('throttle:1,60,group')->group(function () use ($hello): void {
    Route::get('/excused', $hello)->withoutMiddleware('throttle:1,60,group');
});
if (method_exists(Limit::class, 'after')) {
    RateLimiter::for('missing', fn () => (new Limit('a', 2, 5000))->after(fn ($it) => $it->status() === 404));
    Route::get('/after/{status}', fn (int $status) => new Response('', $status))->middleware('throttle:missing');
}

// The facade, on the key that /own counts by or on another.
Route::get('/facade/{method}', function (Request $request, string $method) {
    $arguments = match ($method) {
        'attempt' => [2, fn () => 'ran', 3600],
        'hit' => [3600],
        'tooManyAttempts', 'remaining', 'retriesLeft' => [2],
        default => [],
    };
    return ['gives' => RateLimiter::$method($request->query('key', md5('own')), ...$arguments)];
});

Route::get('/client', fn (Client $client) => ['used' => $client->limiter('9/d')->allow('alice')->used]);
Route::get('/rule/{name}', function (Request $request, Client $client, string $name) {
    $heard = [];
    Event::listen(function (Decided $event) use (&$heard): void {
        $heard[] = $event->name;
    });
    $key = $request->header('X-Api-Key') ?? $request->ip();
    $decision = $client->rule($name, plan: $request->query('plan'))->allow($key);
    return new Response(implode(' ', $heard), $decision->allowed ? 200 : 429, $decision->headers());
});
