<?php

declare(strict_types=1);

// A whole Laravel application. It gives its HTTP kernel. FOLDER is where it may write. LIMITER is "stock" for Laravel
// alone, "ours" for the provider as Composer's discovery adds it, "alias" for our middleware's name as well, or
// "alias alone" for that with no provider.

use Illuminate\Auth\GenericUser;
use Illuminate\Auth\Middleware\Authenticate;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Foundation;
use Illuminate\Http\Request;
use Illuminate\Routing\Middleware\ThrottleRequests;

require_once 'Illuminate/autoload.php';
require_once __DIR__ . '/../../autoload.php';

$base = getenv('FOLDER');
$limiter = getenv('LIMITER') ?: 'ours';
$package = json_decode(file_get_contents(__DIR__ . '/../../../composer.json'));
$config = [
    'app' => ['env' => getenv('APP_ENV') ?: 'production', 'debug' => false, 'providers' => [
        Illuminate\Auth\AuthServiceProvider::class,
        Illuminate\Bus\BusServiceProvider::class,
        Illuminate\Cache\CacheServiceProvider::class,
        Illuminate\Database\DatabaseServiceProvider::class,
        Illuminate\Filesystem\FilesystemServiceProvider::class,
        Illuminate\Queue\QueueServiceProvider::class,
        Illuminate\Redis\RedisServiceProvider::class,
        Illuminate\View\ViewServiceProvider::class,
        ...$limiter === 'ours' || $limiter === 'alias' ? $package->extra->laravel->providers : [],
    ]],
    'auth' => ['defaults' => ['guard' => 'nobody'], 'guards' => [
        'nobody' => ['driver' => 'nobody'], 'token' => ['driver' => 'query'],
    ]],
    'cache' => ['default' => getenv('CACHE') ?: 'redis', 'prefix' => 'cache', 'stores' => [
        'array' => ['driver' => 'array'],
        'file' => ['driver' => 'file', 'path' => "$base/cache"],
        'redis' => ['driver' => 'redis', 'connection' => 'default'],
    ]],
    'database' => ['redis' => [
        'client' => getenv('REDIS_CLIENT') ?: 'phpredis',
        'options' => ['prefix' => getenv('REDIS_PREFIX') ?: 'laravel_database_'],
        // These are Laravel's stock settings, which have no time-out.
        'default' => [
            'host' => '127.0.0.1', 'port' => getenv('REDIS_PORT'), 'database' => '0',
            'password' => getenv('REDIS_PASSWORD') ?: null, 'max_retries' => 3,
            'backoff_algorithm' => 'decorrelated_jitter', 'backoff_base' => 100, 'backoff_cap' => 1000,
        ],
    ]],
    'queue' => ['default' => 'redis', 'connections' => [
        'redis' => ['driver' => 'redis', 'queue' => 'default', 'retry_after' => 90],
    ]],
    'ratewell' => json_decode(getenv('SETTINGS') ?: '{}', true),
    'view' => ['paths' => [], 'compiled' => $base],
    'logging' => ['default' => 'errorlog', 'channels' => ['errorlog' => ['driver' => 'errorlog']]],
];
if (getenv('REDIS_IS_CLUSTER')) {
    $config['database']['redis']['clusters']['default'] = [$config['database']['redis']['default']];
    $config['database']['redis']['options']['cluster'] = 'redis';
    unset($config['database']['redis']['default']);
}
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
getenv('SERVER') && $app->instance(Ratewell\Client::class, new Ratewell\Client(getenv('SERVER'), timeout: 30));
$throttle = str_starts_with($limiter, 'alias') ? Ratewell\Laravel\ThrottleRequests::class : ThrottleRequests::class;
$app->booted(function () use ($app): void {
    $app['auth']->viaRequest('nobody', fn () => null);
    $app['auth']->viaRequest('query', fn (Request $request) => new GenericUser(['id' => $request->query('user')]));
    require __DIR__ . '/routes.php';
});
$app->instance('request', Request::create('/'));

return new class ($app, $throttle) extends Foundation\Http\Kernel {
    public function __construct(Foundation\Application $app, string $throttle)
    {
        $this->routeMiddleware = ['auth' => Authenticate::class, 'throttle' => $throttle];
        parent::__construct($app, $app['router']);
    }
};
