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

    private function start(string $file): Process
    {
        return Process::page(__DIR__ . "/$file", [
            'REDIS_HOST' => '127.0.0.1',
            'REDIS_PORT' => (string) $this->redis->port,
            'REDIS_URL' => "redis://127.0.0.1:{$this->redis->port}",
            'FOLDER' => Process::folder(),
        ]);
    }

    private function assertDenied(array $response, string $policy, int $limit, int $wait): void
    {
        [$got, $headers, $body] = $response;
        $this->assertSame(429, $got, $body);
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

    public function testSymfonysLoginCountsOnlyFailuresAndLocksOut(): void
    {
        $app = $this->start('apps/symfony.php');
        $logIn = fn (string $password) => $app->get(
            '/?from=' . uniqid(),
            'Authorization: Basic ' . base64_encode("alice:$password"),
        )[0];
        // The first success is on the last attempt, and clears the failures before it.
        $passwords = [...array_fill(0, 4, 'guess'), 'right', 'right', ...array_fill(0, 5, 'guess'), 'right'];
        $statuses = [...array_fill(0, 4, 401), 200, 200, ...array_fill(0, 6, 401)];
        $this->assertSame($statuses, array_map($logIn, $passwords), $app->output());
    }

    public function testSymfonyCountsAnIpv6NetworkAsOne(): void
    {
        $paths = preg_replace('/^/', '/?from=2001:db8:', [':1', ':2', ':3', '0:1::1']);
        $this->assertSame([200, 200, 429, 200], self::statuses($this->start('apps/symfony.php'), ...$paths));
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
