<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;

/**
 * Real applications, behind PHP's web server.
 *
 * @group frameworks
 */
final class ApplicationsTest extends TestCase
{
    private Process $redis;

    protected function setUp(): void
    {
        $this->redis = Process::redis();
    }

    protected function tearDown(): void
    {
        $this->redis->stop();
    }

    private function start(string $file, array $env = []): Process
    {
        return Process::page(__DIR__ . "/$file", $env + [
            'REDIS_HOST' => '127.0.0.1',
            'REDIS_PORT' => (string) $this->redis->port,
            'REDIS_URL' => "redis://127.0.0.1:{$this->redis->port}",
            'REDIS_CLIENT' => 'phpredis',
            'FOLDER' => Process::folder(),
        ]);
    }

    private function assertDenied(array $response, string $policy, int $limit, int $wait, int $status = 429): void
    {
        [$got, $headers, $body] = $response;
        $this->assertSame($status, $got, $body);
        $this->assertSame(
            [$policy, "$limit", '0'],
            [$headers['ratelimit-policy'], $headers['x-ratelimit-limit'], $headers['x-ratelimit-remaining']],
        );
        $this->assertEqualsWithDelta($wait, (int) $headers['retry-after'], 30);
        $this->assertStringContainsString(";r=0;t={$headers['retry-after']}", $headers['ratelimit']);
    }

    private static function statuses(Process $app, string ...$paths): array
    {
        return array_map(fn ($path) => $app->get($path)[0], $paths);
    }

    public function testTheExample(): void
    {
        $page = $this->start('../examples/redis.php');
        $this->assertSame("Hello. You have 9 left.\n", $page->get('/')[2]);
        $this->assertSame(array_fill(0, 9, 200), self::statuses($page, ...array_fill(0, 9, '/')));
        $this->assertDenied($page->get('/'), '"default";q=10;w=600', 10, 60);
        $this->redis->stop();
        $this->assertStringContainsString('let through', $page->get('/')[2]);
    }

    /** That build of PHP 8.1 has too few extensions for PHPUnit, so it only serves a page. */
    public function testTheOldestPhp(): void
    {
        $file = __DIR__ . '/apps/predis.php';
        $command = ['php-oldest', '-d', 'include_path=/usr/share/php', '-S', '127.0.0.1:PORT', $file];
        $page = new Process($command, env: ['PORT' => (string) $this->redis->port, 'SPOOL' => Process::folder()]);
        $this->assertSame(['allowed', 'denied'], [$page->get('/')[2], $page->get('/')[2]]);
        $this->redis->stop();
        $this->assertSame('allowed', $page->get('/')[2]);
        $source = escapeshellarg(__DIR__ . '/../src');
        exec("find $source -name '*.php' -print0 | xargs -0 -n1 php-oldest -l", $lines, $status);
        $this->assertSame(0, $status, implode("\n", $lines));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testLaravel(string $kind): void
    {
        $app = $this->start('apps/laravel.php', ['REDIS_CLIENT' => $kind]);
        [$status, $headers, $body] = $app->get('/api?user=a');
        $this->assertSame([200, 'hello', '1'], [$status, $body, $headers['x-ratelimit-remaining'] ?? $app->output()]);
        $app->get('/api?user=a');
        $policy = '"api";q=2;w=3600, "api~2";q=3;w=86400';
        $this->assertDenied($app->get('/api?user=a'), $policy, 2, 3600);
        // That denial has charged the daily limit nothing.
        $this->assertSame([200, 200, 403], self::statuses($app, '/api?user=b', '/api?user=staff', '/api?user=banned'));
        $this->assertDenied($app->get('/api?user=b'), $policy, 3, 86400);

        $this->assertSame([200, 200, 200, 200], self::statuses($app, '/own', '/plain', '/plain', '/nested'));
        $this->assertDenied($app->get('/own'), '"own";q=1;w=3600', 1, 3600, status: 418);
        $this->assertDenied($app->get('/plain'), '"default";q=2;w=5400', 2, 5400);
        $this->assertDenied($app->get('/nested'), '"default";q=1;w=3600', 1, 3600);

        if (self::hasLimitAfter()) {
            $statuses = [200, 404, 200, 200, 404];
            $this->assertSame($statuses, self::statuses($app, ...preg_replace('/^/', '/newer/', $statuses)));
            $this->assertDenied($app->get('/newer/200'), '"missing";q=2;w=5000', 2, 5000);
        }

        $this->redis->stop();
        $this->assertSame([200], self::statuses($app, '/plain'));
        $this->assertMatchesRegularExpression('/Ratewell gave no decision.*refused/', $app->output());
        $strict = $this->start('apps/laravel.php', ['REDIS_CLIENT' => $kind, 'FAILS_CLOSED' => '1']);
        $this->assertSame([429], self::statuses($strict, '/plain'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testLaravelWaitsOnceForAFrozenRedis(string $kind): void
    {
        $app = $this->start('apps/laravel.php', ['REDIS_CLIENT' => $kind]);
        $path = self::hasLimitAfter() ? '/newer/404' : '/nested';
        $app->get($path);
        $watcher = Backend::plain('phpredis', $this->redis->port);
        $watcher->rawCommand('CONFIG', 'RESETSTAT');

        $this->redis->freeze();
        [$start, $status] = [time(), $app->get($path)[0]];
        $this->redis->thaw();
        $this->assertSame(self::hasLimitAfter() ? 404 : 200, $status);
        $this->assertLessThan(15, time() - $start);
        $this->assertStringContainsString('did not answer in time', $app->output());
        // Each wait would have been on a new connection. Redis takes the queued ones before this one.
        $this->assertStringContainsString("total_connections_received:2\r", $this->redis->command('INFO', 'stats'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testLaravelOnAClusterBehindOneAddressAndWithAWrongPassword(string $kind): void
    {
        $this->redis = Process::nodeWithEverySlot();
        $app = $this->start('apps/laravel.php', ['REDIS_CLIENT' => $kind]);
        $this->assertSame([200, 200, 429], self::statuses($app, '/apart', '/apart', '/apart'));

        $this->redis->command('CONFIG', 'SET', 'requirepass', 'another');
        $app = $this->start('apps/laravel.php', ['REDIS_CLIENT' => $kind, 'REDIS_PASSWORD' => 'sesame']);
        $this->assertSame([500], self::statuses($app, '/apart'));
        $this->assertStringContainsString('check the user and the password', $app->output());
        $this->assertStringNotContainsString('sesame', $app->output());
    }

    /** It came with Laravel 12. */
    private static function hasLimitAfter(): bool
    {
        return str_contains(file_get_contents('Illuminate/Cache/RateLimiting/Limit.php', true), 'function after(');
    }

    public function testSymfony(): void
    {
        $app = $this->start('apps/symfony.php');
        [$status, $headers, $body] = $app->get('/');
        $this->assertSame([200, 'hello', '1'], [$status, $body, $headers['x-ratelimit-remaining'] ?? $app->output()]);
        $app->get('/');
        $this->assertDenied($app->get('/'), '"api";q=2;w=3600', 2, 3600);
        $this->redis->stop();
        [$status, , $body] = $app->get('/');
        $this->assertSame(200, $status, $app->output());
        $this->assertStringContainsString('refused', $body);
    }
}
