<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\Symfony\LimiterFactory;
use Symfony\Component\RateLimiter\CompoundLimiter;
use Symfony\Component\RateLimiter\Exception\MaxWaitDurationExceededException;

/**
 * @group frameworks
 */
final class SymfonyTest extends TestCase
{
    use Misuse;

    public static function setUpBeforeClass(): void
    {
        require_once 'Symfony/Component/RateLimiter/autoload.php';
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testConsumeReserveAndReset(string $kind): void
    {
        $client = Backend::fresh($kind);
        $limiter = (new LimiterFactory($client, '3/3h', 'api'))->create('a');
        $first = $limiter->consume(2);
        $this->assertSame([true, 1, 3], [$first->isAccepted(), $first->getRemainingTokens(), $first->getLimit()]);
        $this->assertEquals(0, $limiter->reserve()->getWaitDuration());

        [$denial, $look] = [$limiter->consume(), $limiter->consume(0)];
        $this->assertSame([false, true, 0], [$denial->isAccepted(), $look->isAccepted(), $look->getRemainingTokens()]);
        $turn = $limiter->lastDecision()->at / 1e6 + $limiter->lastDecision()->retryAfter;
        $this->assertGreaterThan($turn - 0.01, $denial->getRetryAfter()->getTimestamp());
        $this->assertEqualsWithDelta($turn, $look->getRetryAfter()->getTimestamp(), 30);
        $this->assertTrue((new LimiterFactory($client, '3/3h', 'other'))->create('a')->consume()->isAccepted());
        $this->assertMisuse([
            'never fit' => fn () => $limiter->consume(4),
            'name inside' => fn () => new LimiterFactory($client, new Limit('1/s'), 'api'),
        ]);

        $limiter->reset();
        $both = new CompoundLimiter([$limiter, (new LimiterFactory($client, new Limit('9/d')))->create()]);
        $this->assertSame(0, $both->consume(3)->getRemainingTokens());
        $this->expectException(MaxWaitDurationExceededException::class);
        $limiter->reserve(1, 5);
    }

    public function testFailingOpenLeavesATokenForLoginThrottlingToSee(): void
    {
        $look = (new LimiterFactory(Client::redis(new \Redis()), '5/min'))->create('a')->consume(0);
        $this->assertSame([true, 1], [$look->isAccepted(), $look->getRemainingTokens()]);
    }
}
