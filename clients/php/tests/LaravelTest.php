<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;

/**
 * One Laravel application, on its own limiter and on ours.
 *
 * @group frameworks
 */
final class LaravelTest extends TestCase
{
    private const APP = __DIR__ . '/apps/laravel';

    private Process $redis;

    protected function setUp(): void
    {
        $this->redis = Process::redis();
    }

    protected function tearDown(): void
    {
        $this->redis->stop();
    }

    private function environment(array $env): array
    {
        return $env + ['REDIS_PORT' => (string) $this->redis->port, 'FOLDER' => Process::folder()];
    }

    private function start(array $env = []): Process
    {
        return Process::page(self::APP . '/index.php', $this->environment($env));
    }

    private function script(string $file, array $env, string ...$arguments): Process
    {
        return Process::script([PHP_BINARY, self::APP . "/$file", ...$arguments], $this->environment($env));
    }

    private static function statuses(Process $app, string ...$paths): array
    {
        return array_map(fn ($path) => $app->get($path)[0], $paths);
    }

    private function hasOurCounters(): bool
    {
        return $this->redis->command('KEYS', 'rw:1:*:laravel/*') !== [];
    }

    public static function setUps(): array
    {
        return [
            'phpredis' => [[]],
            'predis' => [['REDIS_CLIENT' => 'predis']],
            'the alias, with a file cache' => [['CACHE' => 'file', 'LIMITER' => 'alias']],
            'the config, with a file cache' => [['CACHE' => 'file', 'SETTINGS' => '{"throttle": true}']],
        ];
    }

    /** @dataProvider setUps */
    public function testTheAnswersAreThoseOfLaravelsOwnLimiter(array $env): void
    {
        $facade = fn (string $key, string ...$methods) => array_map(fn ($it) => "/facade/$it$key", $methods);
        $reads = ['attempts', 'remaining', 'retriesLeft', 'tooManyAttempts', 'availableIn'];
        $paths = [
            '/plain', '/wider', '/plain', '/wider', '/wider', '/wider', '/wider', '/plain?from=192.0.2.1',
            '/api?user=a', '/api?user=a', '/api?user=a', '/api?user=staff', '/api?user=banned', '/api?user=b',
            '/api?user=b', '/nested', '/nested', '/years', '/years', '/excused', '/excused',
            '/user?user=1', '/user?user=2', '/user?user=1', '/using', '/guest', '/using',
            '/own', '/own', ...$facade('', ...[...$reads, 'clear', ...$reads]), '/own', '/own',
            ...$facade('?key=a', ...[...$reads, 'hit', ...$reads, 'hit', 'hit', ...$reads, 'clear', ...$reads]),
            ...$facade('?key=%C3%A9+b', 'attempt', 'attempt', 'attempt', ...$reads),
            ...self::hasLimitAfter() ? preg_replace('/^/', '/after/', [200, 404, 200, 404, 200]) : [],
        ];
        $expected = $this->answers($this->start(['LIMITER' => 'stock'] + $env), $paths);
        $this->assertFalse($this->hasOurCounters());
        $this->assertSame([], array_diff([200, 403, 418, 429], array_column($expected, 0)));
        $this->redis->command('FLUSHALL');

        foreach ($this->answers($this->start($env), $paths) as $nth => [$status, $exact, $times]) {
            $this->assertSame(array_slice($expected[$nth], 0, 2), [$status, $exact], "$nth: $paths[$nth]");
            $this->assertEqualsWithDelta($expected[$nth][2], $times, 45, "$nth: $paths[$nth]");
        }
        $this->assertTrue($this->hasOurCounters());
        $this->assertSame([], $this->redis->command('KEYS', '*:timer'));
    }

    /** Each answer's status, what else must be the same, and its times. */
    private function answers(Process $app, array $paths): array
    {
        $answers = [];
        foreach ($paths as $path) {
            [$status, $headers, $body] = $app->get($path);
            $this->assertNotSame(500, $status, "$path: {$app->output()}");
            $times = array_map(intval(...), array_intersect_key($headers, array_flip([
                'retry-after', 'x-ratelimit-reset',
            ])));
            if (str_contains($path, 'availableIn')) {
                [$times['body'], $body] = [json_decode($body)->gives, ''];
            }
            // Laravel gives a count as its cache does, which for Redis is as text.
            $exact = ['body' => preg_replace('/"(\d+)"/', '$1', $body)] + array_diff_key($headers, $times);
            unset($exact['date'], $exact['host']);
            ksort($exact);
            $answers[] = [$status, $exact, $times];
        }
        return $answers;
    }

    public function testRacersGetExactlyTheLimit(): void
    {
        $env = $this->environment([]);
        $apps = array_map(fn () => $this->start($env), range(1, 4));
        $apps[0]->get('/own');
        $race = 'for ($i = 0; $i < 15; $i++) { echo @file_get_contents($argv[1]) ? 1 : ""; }';
        $racers = array_map(fn ($app) => Process::script([PHP_BINARY, '-r', $race, "$app->url/twenty"]), $apps);
        $this->assertSame(20, strlen(implode(array_map(fn ($racer) => $racer->finalOutput(), $racers))));
    }

    public function testTheAliasNeedsNoDiscovery(): void
    {
        $app = $this->start(['LIMITER' => 'alias alone', 'CACHE' => 'file']);
        $this->assertSame([200, 200, 429], self::statuses($app, '/plain', '/plain', '/plain'));
        $this->assertTrue($this->hasOurCounters());
    }

    public function testAClientOfAServerCountsForTheMiddleware(): void
    {
        $server = Process::ratewell();
        $app = $this->start(['SERVER' => $server->url]);
        $this->assertSame([200, 200, 429, 200], self::statuses($app, '/plain', '/plain', '/plain', '/facade/hit'));
        $this->assertFalse($this->hasOurCounters());
    }

    public function testSitesWithOtherPrefixesCountApart(): void
    {
        foreach (['shop_', 'blog_'] as $prefix) {
            $site = $this->start(['REDIS_PREFIX' => $prefix]);
            $this->assertSame([200, 429], self::statuses($site, '/user?user=1', '/user?user=1'));
        }
    }

    public function testAnIpv6NetworkHasOneAllowance(): void
    {
        $app = $this->start();
        $from = fn (string $path) => self::statuses($app, ...array_map(
            fn ($address) => "$path?from=$address",
            ['2001:db8::1', '2001:db8::2', '2001:db8::3', '2001:db8:0:1::1'],
        ));
        $this->assertSame([[200, 200, 429, 200], [200, 429, 429, 200]], [$from('/plain'), $from('/guest')]);
    }

    public function testALimitOfZeroDeniesWithAWait(): void
    {
        [$status, , $body] = $this->start()->get('/closed');
        $this->assertSame([429, 'wait 60'], [$status, $body]);
    }

    public function testAnApplicationsOwnTestsPassAsTheyDid(): void
    {
        foreach (['stock', 'ours', 'alias'] as $limiter) {
            $env = ['LIMITER' => $limiter, 'CACHE' => 'array', 'APP_ENV' => 'testing'];
            $tests = $this->script('own-tests.php', $env);
            $this->assertSame('200 200 429 200 200 418 200 200', $tests->finalOutput(), $limiter);
        }
        $this->assertSame(0, $this->redis->command('DBSIZE'));
    }

    public function testLaravelsOwnLimiterStaysWhereOursIsNotWantedOrCannotRun(): void
    {
        $withoutPhpRedis = ['PHPRC' => self::iniWithoutRedis(), 'PHP_INI_SCAN_DIR' => Process::folder()];
        $apps = [
            $this->start(['CACHE' => 'file']),
            $this->start(['SETTINGS' => '{"throttle": false}']),
            $this->start(['CACHE' => 'file', 'LIMITER' => 'alias'] + $withoutPhpRedis),
        ];
        foreach ($apps as $app) {
            $this->assertSame([200, 200, 429], self::statuses($app, '/plain', '/plain', '/plain'), $app->output());
        }
        $this->assertFalse($this->hasOurCounters());
    }

    /** A folder of this PHP's settings, less the line that loads phpredis. */
    private static function iniWithoutRedis(): string
    {
        $files = [php_ini_loaded_file(), ...preg_split('/,?\s+/', (string) php_ini_scanned_files())];
        $settings = implode("\n", array_map(file_get_contents(...), array_filter($files)));
        file_put_contents(($folder = Process::folder()) . '/php.ini', preg_replace('/^.*redis.*$/m', '', $settings));
        return $folder;
    }

    public function testTheContainersClientIsOnTheApplicationsRedisWithItsRules(): void
    {
        $app = $this->start(['SETTINGS' => json_encode(['rules' => __DIR__ . '/rules.yaml'])]);
        $this->assertSame(['{"used":1}', '{"used":2}'], [$app->get('/client')[2], $app->get('/client')[2]]);
        $this->assertCount(1, $this->redis->command('KEYS', 'rw:1:*:alice'));
        [$status, $headers, $events] = $app->get('/rule/login');
        $this->assertSame([200, '4', 'login'], [$status, $headers['x-ratelimit-remaining'], $events]);
    }

    public function testABadRulesFileFailsOnlyTheRoutesThatUseIt(): void
    {
        $rules = ['rules' => [['name' => 'login', 'limt' => '5/min']]];
        $app = $this->start(['SETTINGS' => json_encode(['rules' => $rules])]);
        $this->assertSame([200, 200, 500], self::statuses($app, '/plain', '/facade/hit', '/rule/login'));
        $this->assertMatchesRegularExpression('/rule "login": .*limt/', $app->output());
    }

    public function testWhatWaitsForOneRedisIsNotSentToAnother(): void
    {
        $settings = ['SETTINGS' => json_encode(['rules' => __DIR__ . '/rules.yaml'])];
        $this->redis->stop();
        $this->assertSame([200], self::statuses($this->start($settings), '/rule/api'));
        $this->redis = Process::redis();
        $this->start($settings)->get('/client');
        $this->assertSame([], $this->redis->command('KEYS', '*rule@api*'));
    }

    public function testACountOfTheLastReleaseCarriesOver(): void
    {
        // A fixed window's start and count, and two more numbers, of seven bytes each.
        $state = hex2bin(sprintf('%014x%014x%028x', microtime(true) * 1e6, 1, 0));
        $this->redis->command('SETEX', 'rw:1:{931}:own=fw/1h:' . md5('own'), 3600, $state);
        $this->assertSame([418, 200, 200], self::statuses($this->start(), '/own', '/facade/clear', '/own'));
    }

    private function runJobs(string $limit, int $count): array
    {
        // Laravel's queue needs Lua's cjson, which Debian's build of Redis 6.0 lacks.
        $this->redis = new Process(['redis-server', '--bind', '127.0.0.1', '--port', 'PORT', '--save', '']);
        $env = $this->environment([]);
        $this->assertSame('', $this->script('worker.php', $env, $limit, "$count")->finalOutput());
        $workers = array_map(fn () => $this->script('worker.php', $env), range(1, 4));
        $runs = fn () => $this->redis->command('LRANGE', 'laravel_database_runs', 0, -1);
        Process::until('all have run', fn () => count($runs()) >= $count || $workers[0]->output() !== '');
        $this->assertCount($count, $runs(), $workers[0]->output());
        return array_map(json_decode(...), $runs());
    }

    public function testQueueWorkersKeepARate(): void
    {
        $runs = $this->runJobs('3/4s', 6);
        $times = array_column($runs, 'at');
        sort($times);
        // A job notes its time a little after its check.
        $this->assertGreaterThan(3, $times[3] - $times[0]);
        // With too short a delay, a job would come back each second.
        $this->assertContains(max(array_column($runs, 'attempt')), [2, 3]);
    }

    public function testQueueWorkersKeepACapInFlight(): void
    {
        $runs = $this->runJobs('2 concurrent', 10);
        $this->assertSame(2, max(array_column($runs, 'inFlight')));
        // A slot lasts for the workers' own time-out, which still holds.
        $this->assertGreaterThan(890, min(array_column($runs, 'slotEndsIn')));
        $this->assertGreaterThan(890, min(array_column($runs, 'alarm')));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testAnOutageIsLoggedAndFollowsTheConfig(string $kind): void
    {
        $this->redis->stop();
        $app = $this->start(['REDIS_CLIENT' => $kind]);
        $this->assertSame([200, 200, 429], self::statuses($app, '/plain', '/facade/tooManyAttempts', '/closed'));
        $this->assertMatchesRegularExpression('/Ratewell gave no decision.*refused/', $app->output());
        $strict = $this->start(['REDIS_CLIENT' => $kind, 'SETTINGS' => '{"on_failure": "deny"}']);
        $this->assertSame([429], self::statuses($strict, '/plain'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testItWaitsOnceForAFrozenRedis(string $kind): void
    {
        $app = $this->start(['REDIS_CLIENT' => $kind]);
        $path = self::hasLimitAfter() ? '/after/404' : '/nested';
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
    public function testOnAClusterBehindOneAddressAndWithAWrongPassword(string $kind): void
    {
        $this->redis = Process::nodeWithEverySlot();
        $app = $this->start(['REDIS_CLIENT' => $kind]);
        $this->assertSame([200, 200, 429], self::statuses($app, '/apart', '/apart', '/apart'));

        $this->redis->command('CONFIG', 'SET', 'requirepass', 'another');
        $app = $this->start(['REDIS_CLIENT' => $kind, 'REDIS_PASSWORD' => 'sesame']);
        $this->assertSame([500], self::statuses($app, '/apart'));
        $this->assertStringContainsString('check the user and the password', $app->output());
        $this->assertStringNotContainsString('sesame', $app->output());
    }

    /** It came with Laravel 12. */
    private static function hasLimitAfter(): bool
    {
        return str_contains(file_get_contents('Illuminate/Cache/RateLimiting/Limit.php', true), 'function after(');
    }
}
