<?php

declare(strict_types=1);

namespace Ratewell\Internal\Laravel;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Contracts\Container\Container;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Redis\RedisManager;
use Ratewell\Internal\Redis\Link\Timeout;

/**
 * A Laravel application's Redis connection. Laravel's stock settings have no time-out, and with phpredis it
 * waits for Redis while it connects. So in that case we connect apart, with the same settings and our time-out.
 *
 * @internal
 */
final class Connection
{
    private bool $hasOpened = false;

    public function __construct(
        private readonly Container $app,
        private readonly string $name,
        private readonly ?float $timeout,
    ) {
    }

    /** What tells this Redis from others, without its password. */
    public function address(): string
    {
        $settings = $this->settings();
        /** @var string|array{url?: ?string, host?: string, port?: numeric, database?: numeric} $node */
        $node = $settings[$this->name] ?? data_get($settings, "clusters.$this->name.0", []);
        $node = \is_string($node) ? ['url' => $node] : $node;
        $url = (string) preg_replace('~//.*@|\?.*~s', '', $node['url'] ?? '');
        return implode(' ', [$url, $node['host'] ?? '', $node['port'] ?? '', $node['database'] ?? '']);
    }

    public function open(): mixed
    {
        $settings = $this->settings();
        return ($settings['client'] ?? 'phpredis') === 'phpredis' && !$this->hasTimeout($settings)
            ? $this->openApart($settings)
            : $this->openShared();
    }

    /** @return array<string, mixed> */
    private function settings(): array
    {
        /** @var Repository $config */
        $config = $this->app->make('config');
        /** @var array<string, mixed> */
        return $config->get('database.redis', []);
    }

    private function openShared(): mixed
    {
        /** @var RedisManager $manager */
        $manager = $this->app->make('redis');
        // We ask again only after a failure, and a worker that outlives the request must not keep a broken connection.
        if ($this->hasOpened) {
            $manager->purge($this->name);
        }
        $this->hasOpened = true;
        return $manager->connection($this->name)->client();
    }

    /** @param array<string, mixed> $settings */
    private function openApart(array $settings): mixed
    {
        $seconds = $this->timeout ?? Timeout::DEFAULT;
        // A persistent socket would go back to the pool that the application draws from, with our time-out on it.
        $ours = ['timeout' => $seconds, 'read_timeout' => $seconds, 'persistent' => false];
        $options = ['options' => $ours + ['max_retries' => 1, 'backoff_cap' => 0]];
        $settings = array_replace_recursive($settings, [$this->section($settings) => $options]);
        /** @var Application $app */
        $app = $this->app;
        return (new RedisManager($app, 'phpredis', $settings))->connection($this->name)->client();
    }

    /** @param array<string, mixed> $settings */
    private function section(array $settings): string
    {
        return isset($settings[$this->name]) ? $this->name : 'clusters';
    }

    /** @param array<string, mixed> $settings */
    private function hasTimeout(array $settings): bool
    {
        $fromUrl = [];
        parse_str((string) parse_url((string) data_get($settings, "$this->name.url"), PHP_URL_QUERY), $fromUrl);
        /** @var ?numeric $own */
        $own = data_get($settings, $this->section($settings) . '.options.read_timeout')
            ?? data_get($settings, 'options.read_timeout')
            ?? $fromUrl['read_timeout']
            ?? data_get($settings, "$this->name.read_timeout");
        return !(new Timeout(null))->replaces((float) $own);
    }
}
