<?php

declare(strict_types=1);

// A whole Laravel application, for `php -S`. FOLDER is where it may write.

use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Foundation;
use Illuminate\Http\Request;
use Illuminate\Http\Response;
use Illuminate\Support\Facades\RateLimiter;
use Illuminate\Support\Facades\Route;

require 'Illuminate/autoload.php';
require __DIR__ . '/../autoload.php';

$base = getenv('FOLDER');
$config = [
    'app' => ['env' => 'production', 'debug' => false, 'providers' => [
        Illuminate\Cache\CacheServiceProvider::class,
        Illuminate\Filesystem\FilesystemServiceProvider::class,
        Illuminate\Redis\RedisServiceProvider::class,
        Illuminate\View\ViewServiceProvider::class,
    ]],
    'cache' => ['default' => 'array', 'stores' => ['array' => ['driver' => 'array']]],
    'database' => ['redis' => [
        'client' => getenv('REDIS_CLIENT'),
        'options' => ['prefix' => 'laravel_database_'],
        // These are Laravel's stock settings, which have no time-out.
        'default' => [
            'host' => '127.0.0.1', 'port' => getenv('REDIS_PORT'), 'database' => '0',
            'password' => getenv('REDIS_PASSWORD') ?: null, 'max_retries' => 3,
            'backoff_algorithm' => 'decorrelated_jitter', 'backoff_base' => 100, 'backoff_cap' => 1000,
        ],
    ]],
    'view' => ['paths' => [], 'compiled' => $base],
    'logging' => ['default' => 'errorlog', 'channels' => ['errorlog' => ['driver' => 'errorlog']]],
];
if (!is_dir("$base/config")) {
    mkdir("$base/config");
    mkdir("$base/bootstrap/cache", recursive: true);
    foreach ($config as $name => $values) {
        file_put_contents("$base/config/$name.php", '<?php return ' . var_export($values, true) . ';');
    }
}

$app = new Foundation\Application($base);
// Debian's package lacks the framework's own settings, which Laravel 11 and later would merge in.
if (method_exists($app, 'dontMergeFrameworkConfiguration')) {
    $app->dontMergeFrameworkConfiguration();
}
$app->singleton(ExceptionHandler::class, Foundation\Exceptions\Handler::class);
$kernel = new class ($app, $app['router']) extends Foundation\Http\Kernel {
    protected $routeMiddleware = ['throttle' => Ratewell\Laravel\ThrottleRequests::class];
};

$app->booted(function () use ($app): void {
    if (getenv('FAILS_CLOSED')) {
        $app->singleton(Ratewell\Client::class, fn () => Ratewell\Client::redis(
            fn () => $app['redis']->connection()->client(),
            onFailure: Ratewell\OnFailure::Deny,
        ));
    }
    RateLimiter::for('api', fn (Request $request) => match ($user = $request->query('user')) {
        'staff' => Limit::none(),
        'banned' => new Response('banned', 403),
        default => [Limit::perHour(2)->by($user), Limit::perDay(3)->by('all'), Limit::none()],
    });
    RateLimiter::for('own', fn () => Limit::perHour(1)->response(
        fn (Request $request, array $headers) => new Response('calm', 418, $headers),
    ));
    RateLimiter::for('apart', fn () => [Limit::perHour(2)->by('bob'), Limit::perDay(100)->by('dave')]);

    Route::get('/apart', fn () => 'hello')->middleware('throttle:apart');
    Route::get('/api', fn () => 'hello')->middleware('throttle:api');
    Route::get('/own', fn () => 'hello')->middleware('throttle:own');
    Route::get('/plain', fn () => 'hello')->middleware('throttle:2,90');
    Route::get('/nested', fn () => 'hello')->middleware(['throttle:9,60', 'throttle:1,60']);
    if (method_exists(Limit::class, 'after')) {
        RateLimiter::for('missing', fn () => (new Limit('a', 2, 5000))->after(fn ($it) => $it->status() === 404));
        Route::get('/newer/{status}', fn (int $status) => new Response('', $status))
            ->middleware(['throttle:missing', 'throttle:99,1,outer']);
    }
});

$request = Request::capture();
$request->headers->set('Accept', 'application/json');
$kernel->handle($request)->send();
