<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use Nyholm\Psr7\Factory\Psr17Factory;
use Nyholm\Psr7\Response;
use Nyholm\Psr7\ServerRequest;
use PHPUnit\Framework\TestCase;
use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Server\RequestHandlerInterface;
use Ratewell\Client;
use Ratewell\Decision;
use Ratewell\Limit;
use Ratewell\Limiter;
use Ratewell\RateLimitMiddleware;

final class MiddlewareTest extends TestCase implements RequestHandlerInterface
{
    private const PREFLIGHT = ['Origin' => 'https://a.test', 'Access-Control-Request-Method' => 'PUT'];

    private Limiter $limiter;

    public function handle(ServerRequestInterface $request): ResponseInterface
    {
        return new Response(200, [], 'left: ' . $request->getAttribute(Decision::class)?->remaining);
    }

    private function send(array $headers, string $method = 'GET', string $peer = '::1', ...$options): ResponseInterface
    {
        $key = fn ($request) => $request->hasHeader('Staff') ? null : $request->getHeaderLine('Key');
        $request = new ServerRequest($method, '/', $headers, null, '1.1', ['REMOTE_ADDR' => $peer]);
        $middleware = new RateLimitMiddleware($this->limiter, $key, new Psr17Factory(), ...$options);
        return $middleware->process($request, $this);
    }

    /** The status of a request with no key from each of these addresses. */
    private function statuses(string ...$peers): array
    {
        return array_map(fn ($peer) => $this->send([], peer: $peer)->getStatusCode(), $peers);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAllowsWithHeadersThenAnswers429(string $kind): void
    {
        $this->limiter = Backend::fresh($kind)->limiter('2/h');
        $allowed = $this->send(['Key' => 'a']);
        $this->assertSame('left: 1', (string) $allowed->getBody());
        $this->assertSame(['1'], $allowed->getHeader('X-RateLimit-Remaining'));

        $denied = $this->send(['Key' => 'a'], cost: fn () => 2);
        $this->assertSame(429, $denied->getStatusCode());
        $this->assertEqualsWithDelta(3600, (int) $denied->getHeaderLine('Retry-After'), 60);
        $this->assertSame(['default'], json_decode((string) $denied->getBody(), true)['violated-policies']);

        $own = $this->send(['Key' => 'a'], cost: fn () => 2, onDenied: fn () => new Response(418));
        $this->assertSame([418, true], [$own->getStatusCode(), $own->hasHeader('Retry-After')]);
        $this->assertFalse($this->send(['Staff' => '1'])->hasHeader('RateLimit'));
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAClosurePicksTheLimiter(string $kind): void
    {
        $client = Backend::fresh($kind);
        $limiter = fn ($request) => $client->limiter($request->getAttribute('paying') ? '100/h' : '2/h');
        $middleware = new RateLimitMiddleware($limiter, fn () => 'a', new Psr17Factory());
        $request = (new ServerRequest('GET', '/'))->withAttribute('paying', true);
        $this->assertSame('left: 99', (string) $middleware->process($request, $this)->getBody());
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAMissingKeyCountsByAddressOrNetwork(string $kind): void
    {
        $client = Backend::fresh($kind);
        foreach ([$client->limiter('2/h'), ...($kind === 'http' ? [$client->rule('by-address')] : [])] as $limiter) {
            $this->limiter = $limiter;
            $peers = ['10.0.0.1', '::ffff:10.0.0.1', '10.0.0.1', '10.0.0.2'];
            $this->assertSame([200, 200, 429, 200], $this->statuses(...$peers));
            $peers = ['2001:db8::1', '2001:DB8::2', '2001:db8::3%eth0', '2001:db8:0:1::1'];
            $this->assertSame([200, 200, 429, 200], $this->statuses(...$peers));
            $peers = ['64:ff9b::10.0.1.1', '64:ff9b::a00:101', '10.0.1.1', '64:ff9b::10.0.1.2'];
            $this->assertSame([200, 200, 429, 200], $this->statuses(...$peers));
            $this->assertSame(200, $this->send(['Key' => '10.0.0.1'])->getStatusCode());
        }
    }

    public function testARuleTreatsAMissingKeyAsAtTheGateway(): void
    {
        $client = Backend::fresh('http');
        $expected = ['by-address' => [200, 200, 429], 'skips' => [200, 200, 200], 'denies' => [429, 429, 429]];
        foreach ($expected as $rule => $statuses) {
            $this->limiter = $client->rule($rule);
            $this->assertSame($statuses, $this->statuses('10.0.0.1', '10.0.0.1', '10.0.0.1'), $rule);
            $this->assertSame([200, 200, 200], $this->statuses('192.0.2.1', '192.0.2.1', '192.0.2.1'), $rule);
            $this->assertFalse($this->send([], peer: '192.0.2.1')->hasHeader('RateLimit'), $rule);
            $this->assertSame(200, $this->send(self::PREFLIGHT, 'OPTIONS', '10.0.0.1')->getStatusCode(), $rule);
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testPreflightsGetTenTimesTheLimitAndSpendNoneOfIt(string $kind): void
    {
        $client = Backend::fresh($kind);
        $inline = $client->limiter(new Limit('2/h', lockout: '1d'));
        foreach ([$inline, ...($kind === 'http' ? [$client->rule('by-address')] : [])] as $limiter) {
            $this->limiter = $limiter;
            $preflight = fn () => $this->send(['Key' => 'a'] + self::PREFLIGHT, 'OPTIONS')->getStatusCode();
            $this->assertSame([200 => 20, 429 => 1], array_count_values(array_map($preflight, range(1, 21))));
            $this->assertSame('left: 1', (string) $this->send(['Key' => 'a'])->getBody());
        }
        $this->limiter = Backend::throughServer($kind)->limiter(new Limit('2/h', lockout: '1d'));
        $this->assertSame(429, $this->send(['Key' => 'a'] + self::PREFLIGHT, 'OPTIONS')->getStatusCode());
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAKeyIsHashedInRedis(string $kind): void
    {
        $this->limiter = Backend::fresh($kind)->limiter('2/h');
        $this->send(['Key' => 'sk-live']);
        $names = array_merge(...array_map(function ($node) use ($kind) {
            $database = str_ends_with($kind, 'cluster') ? 0 : Backend::DATABASE;
            return Backend::plain('phpredis', $node->port, database: $database)->keys('*/h*');
        }, Backend::nodes($kind)));
        $this->assertCount(1, $names);
        $this->assertStringEndsWith('#' . substr(hash('sha256', 's:sk-live'), 0, 32), $names[0]);
        $this->assertSame(1, $this->limiter->asMiddleware()->peek('sk-live')->used);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testLongLivedUsageUnderThePlainKeyIsCarriedOverOnce(string $kind): void
    {
        $client = Backend::fresh($kind);
        $statuses = fn (string $key, int $count)
            => array_map(fn () => $this->send(['Key' => $key])->getStatusCode(), range(1, $count));
        $this->limiter = $client->limiter('5/month');
        $this->limiter->allow('some', 3);
        $this->limiter->allow('all', 5);
        $this->assertSame('left: 1', (string) $this->send(['Key' => 'some'])->getBody());
        $this->assertSame([[200, 429], [429, 429]], [$statuses('some', 2), $statuses('all', 2)]);
        $this->assertSame(5, $this->limiter->asMiddleware()->peek('all')->used);
        $this->limiter->asMiddleware()->reset('all');
        $this->assertSame('left: 4', (string) $this->send(['Key' => 'all'])->getBody());

        $this->limiter = $client->limiter(new Limit('2/min', lockout: '1d'));
        array_map($this->limiter->allow(...), ['locked', 'locked', 'locked']);
        $this->limiter->refund('locked', 2);
        $this->assertSame([429, 429], $statuses('locked', 2));
    }

    /** @dataProvider \Ratewell\Tests\Backend::oneNode */
    public function testOfNestedLimitersTheClosestToDenyingGivesTheHeaders(string $kind): void
    {
        $client = Backend::fresh($kind);
        foreach ([['1000/h', '1/min'], ['1/h', '1000/min']] as $rates) {
            [$outer, $inner] = array_map(
                fn ($rate) => new RateLimitMiddleware($client->limiter($rate), fn () => 'a', new Psr17Factory()),
                $rates,
            );
            $next = $this->createStub(RequestHandlerInterface::class);
            $next->method('handle')->willReturnCallback(fn ($request) => $inner->process($request, $this));
            foreach ([200, 429] as $status) {
                $response = $outer->process(new ServerRequest('GET', '/'), $next);
                $figures = array_map($response->getHeaderLine(...), ['X-RateLimit-Limit', 'X-RateLimit-Remaining']);
                $this->assertSame([$status, '1', '0'], [$response->getStatusCode(), ...$figures]);
            }
        }
    }

    public function testAStoppedServerLetsRequestsThrough(): void
    {
        $this->limiter = (new Client('http://127.0.0.1:' . Process::freePort()))->limiter('2/h');
        $this->assertSame(200, $this->send(['Key' => 'a'])->getStatusCode());
    }

    public function testAProxyAndALimitThatIsSharedByAccidentAreLogged(): void
    {
        $redis = Process::redis();
        $logger = new Logger();
        $client = Client::redis(Backend::plain('phpredis', $redis->port), spool: Process::folder(), logger: $logger);
        $first = $this->limiter = $client->limiter('4/min');
        $this->send(['X-Forwarded-For' => '192.0.2.1'], peer: '8.8.8.8');
        $this->send(['X-Forwarded-For' => '192.0.2.1', 'Key' => 'a'], peer: '10.0.0.1');
        $this->assertSame([], $logger->lines);

        $this->send(['X-Forwarded-For' => '192.0.2.1'], peer: '10.0.0.1');
        $this->limiter = $client->limiter('4/min');
        $this->send(['X-Forwarded-For' => '192.0.2.2'], peer: '10.0.0.1');
        $this->assertNotSame($first, $this->limiter);
        $this->assertCount(2, $logger->lines);
        $this->assertStringContainsString('trusted proxies', $logger->lines[0]);
        $this->assertStringContainsString('`name`', $logger->lines[1]);
    }
}
