<?php

declare(strict_types=1);

namespace Ratewell\Laravel;

use Illuminate\Cache\RateLimiter as LaravelRateLimiter;
use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Routing\Events\RouteMatched;
use Illuminate\Routing\Middleware\ThrottleRequests as LaravelThrottleRequests;
use Illuminate\Routing\Router;
use Illuminate\Support\Facades\Facade;
use Illuminate\Support\ServiceProvider;
use Psr\Log\LoggerInterface;
use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Internal\Laravel\Connection;
use Ratewell\Internal\Laravel\RateLimiter;
use Ratewell\Internal\Laravel\Throttling;
use Ratewell\Internal\Rules\Values;
use Ratewell\OnFailure;

/** Binds Ratewell\Client to the application's Redis, and puts Ratewell behind Laravel's throttling. */
final class RatewellServiceProvider extends ServiceProvider
{
    private const CONFIG = __DIR__ . '/../../config/ratewell.php';
    private const ON_FAILURE = ['allow' => OnFailure::Allow, 'deny' => OnFailure::Deny, 'throw' => OnFailure::Throw];

    public function register(): void
    {
        $this->mergeConfigFrom(self::CONFIG, 'ratewell');
        $this->app->singletonIf(Client::class, self::client(...));
        $this->app->singleton(Throttling::class, static fn (Container $app): Throttling => new Throttling($app));
        $this->app->extend(LaravelRateLimiter::class, self::limiter(...));
        Facade::clearResolvedInstance(LaravelRateLimiter::class);
        $this->app->bindIf(LaravelThrottleRequests::class, self::middleware(...));
    }

    public function boot(Dispatcher $events, Router $router): void
    {
        $this->publishes([self::CONFIG => $this->app->configPath('ratewell.php')], 'ratewell-config');
        // Middleware priority and withoutMiddleware() know only Laravel's class, so our alias leads through that.
        $takeAliases = function () use ($router): void {
            foreach (array_keys($router->getMiddleware(), ThrottleRequests::class, true) as $alias) {
                self::throttling($this->app)->isAskedFor = true;
                $router->aliasMiddleware("$alias", LaravelThrottleRequests::class);
            }
        };
        $takeAliases();
        // The kernel gives the router its aliases again at each change.
        $events->listen(RouteMatched::class, $takeAliases);
    }

    private static function limiter(LaravelRateLimiter $stock, Container $app): LaravelRateLimiter
    {
        $throttling = self::throttling($app);
        return $throttling->isTest() ? $stock : new RateLimiter($stock, $throttling);
    }

    private static function middleware(Container $app): mixed
    {
        /** @var LaravelRateLimiter $limiter */
        $limiter = $app->make(LaravelRateLimiter::class);
        return self::throttling($app)->isOurs()
            ? $app->make(ThrottleRequests::class)
            : new LaravelThrottleRequests($limiter);
    }

    private static function client(Container $app): Client
    {
        /** @var Repository $config */
        $config = $app->make('config');
        /** @var array<string, mixed> $settings */
        $settings = $config->get('ratewell');
        /**
         * @var array{
         *     connection?: string, rules?: string|array<mixed>, on_failure?: string, timeout?: numeric,
         *     key_prefix?: string, key_shards?: numeric, sharded?: bool, spool?: string,
         * } $own
         */
        $own = array_filter($settings, static fn (mixed $it): bool => $it !== null && $it !== '');
        $timeout = isset($own['timeout']) ? (float) $own['timeout'] : null;
        $onFailure = isset($own['on_failure'])
            ? Values::word($own['on_failure'], 'on_failure', ['allow', 'deny', 'throw'])
            : '';
        /** @var LoggerInterface $logger */
        $logger = $app->make('log');
        /** @var Dispatcher $events */
        $events = $app->make('events');
        return Client::redis(
            new Connection($app, $own['connection'] ?? 'default', $timeout),
            self::ON_FAILURE[$onFailure] ?? null,
            $own['key_prefix'] ?? 'rw',
            (int) ($own['key_shards'] ?? 64),
            $own['spool'] ?? null,
            $logger,
            $timeout,
            $own['sharded'] ?? false,
            $own['rules'] ?? null,
            /** @param list<string|int|list<string|int>> $keys */
            static fn (Decision $decision, string $name, array $keys): mixed
                => $events->dispatch(new Decided($decision, $name, $keys)),
        );
    }

    private static function throttling(Container $app): Throttling
    {
        /** @var Throttling */
        return $app->make(Throttling::class);
    }
}
