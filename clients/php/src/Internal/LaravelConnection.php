<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Redis\RedisManager;
use Ratewell\Internal\Redis\Link\Timeout;

/**
 * A Laravel application's default Redis connection. Laravel's stock settings have no time-out, and with phpredis it
 * waits for Redis while it connects. So in that case we connect apart, with the same settings and our time-out.
 *
 * @internal
 */
final class LaravelConnection
{
    private bool $hasOpened = false;

    public function __construct(private readonly Container $app)
    {
    }

    public function open(): mixed
    {
        /** @var Repository $config */
        $config = $this->app->make('config');
        /** @var array<string, mixed> $settings */
        $settings = $config->get('database.redis', []);
        return ($settings['client'] ?? 'phpredis') === 'phpredis' && !self::hasTimeout($settings)
            ? $this->openApart($settings)
            : $this->openShared();
    }

    private function openShared(): mixed
    {
        /** @var RedisManager $manager */
        $manager = $this->app->make('redis');
        // We ask again only after a failure, and a worker that outlives the request must not keep a broken connection.
        if ($this->hasOpened) {
            $manager->purge();
        }
        $this->hasOpened = true;
        return $manager->connection()->client();
    }

    /** @param array<string, mixed> $settings */
    private function openApart(array $settings): mixed
    {
        // A persistent socket would go back to the pool that the application draws from, with our time-out on it.
        $ours = ['timeout' => Timeout::DEFAULT, 'read_timeout' => Timeout::DEFAULT, 'persistent' => false];
        $options = ['options' => $ours + ['max_retries' => 1, 'backoff_cap' => 0]];
        $settings = array_replace_recursive($settings, [self::section($settings) => $options]);
        /** @var Application $app */
        $app = $this->app;
        return (new RedisManager($app, 'phpredis', $settings))->connection()->client();
    }

    /** @param array<string, mixed> $settings */
    private static function section(array $settings): string
    {
        return isset($settings['default']) ? 'default' : 'clusters';
    }

    /** @param array<string, mixed> $settings */
    private static function hasTimeout(array $settings): bool
    {
        $fromUrl = [];
        parse_str((string) parse_url((string) data_get($settings, 'default.url'), PHP_URL_QUERY), $fromUrl);
        /** @var ?numeric $own */
        $own = data_get($settings, self::section($settings) . '.options.read_timeout')
            ?? data_get($settings, 'options.read_timeout')
            ?? $fromUrl['read_timeout']
            ?? data_get($settings, 'default.read_timeout');
        return !(new Timeout(null))->replaces((float) $own);
    }
}
