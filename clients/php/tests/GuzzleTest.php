<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use GuzzleHttp\Client as Guzzle;
use GuzzleHttp\Exception\TransferException;
use GuzzleHttp\HandlerStack;
use GuzzleHttp\Promise\Utils;
use GuzzleHttp\Psr7;
use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\DeniedException;
use Ratewell\Guzzle\Pacer;
use Ratewell\Internal\Guzzle\VendorHeaders;

/** @group frameworks */
final class GuzzleTest extends TestCase
{
    use Misuse;

    private Process $vendor;
    private Client $client;
    private string $calls;

    protected function setUp(): void
    {
        require_once 'GuzzleHttp/autoload.php';
        $this->calls = Process::folder() . '/calls';
        $this->vendor = Process::page(__DIR__ . '/apps/vendor.php', ['CALLS' => $this->calls]);
        $this->client = Backend::fresh('phpredis');
    }

    protected function tearDown(): void
    {
        $this->vendor->stop();
    }

    private function guzzle(string|array $limit = ['100/s', '1 concurrent'], ...$options): Guzzle
    {
        $stack = HandlerStack::create();
        $stack->push(new Pacer($this->client, $limit, ...$options));
        return new Guzzle(['handler' => $stack, 'base_uri' => $this->vendor->url, 'http_errors' => false]);
    }

    private function held(): int
    {
        return $this->client->limiter('1 concurrent')->peek("127.0.0.1:{$this->vendor->port}")->used;
    }

    private function takeCalls(): array
    {
        $calls = file($this->calls, FILE_IGNORE_NEW_LINES);
        file_put_contents($this->calls, '');
        return $calls;
    }

    public function testEachResponseInTheSpecGivesItsPause(): void
    {
        $spec = json_decode(file_get_contents(__DIR__ . '/../../../spec/vendors.json'), true);
        foreach ($spec['responses'] as $case) {
            $response = new Psr7\Response($case['status']);
            foreach ($case['headers'] as [$name, $value]) {
                $response = $response->withAddedHeader($name, $value);
            }
            $pause = (new VendorHeaders($response, $spec['now']))->pause();
            $expected = $case['pause'] === null ? null : (float) $case['pause'];
            $this->assertSame($expected, $pause === null ? null : min($pause, 86_400.0), json_encode($case));
        }
    }

    public function testARefusedCallIsSentAgainOnlyWhereThatIsSafe(): void
    {
        $cases = [
            ['PUT', [], 3],
            ['POST', ['headers' => ['Idempotency-Key' => '1']], 3],
            ['POST', [], 1],
            ['PUT', ['body' => new Psr7\NoSeekStream(Psr7\Utils::streamFor('a'))], 1],
            ['PUT', ['sink' => Psr7\Utils::streamFor('')], 1],
        ];
        foreach ($cases as [$method, $options, $attempts]) {
            $response = $this->guzzle()->request($method, '?after=0.05', $options + ['body' => 'a']);
            $this->assertSame([429, 'whole'], [$response->getStatusCode(), (string) $response->getBody()]);
            $this->assertSame([array_fill(0, $attempts, 'a'), 0], [$this->takeCalls(), $this->held()]);
        }
    }

    public function testAFigureIsCappedAndNonsenseIsIgnored(): void
    {
        $guzzle = $this->guzzle(wait: 0, maxPause: 30);
        $this->assertSame(429, $guzzle->get('?after=soon')->getStatusCode());
        $this->assertSame(429, $guzzle->get('?after=999999999')->getStatusCode());
        try {
            $guzzle->get('');
            $this->fail('it was sent');
        } catch (DeniedException $denial) {
            $this->assertEqualsWithDelta(28, $denial->decision->retryAfter, 2);
        }
        $this->assertSame([2, 0], [count($this->takeCalls()), $this->held()]);
    }

    public function testWithNoTurnARetryGivesTheRefusal(): void
    {
        $this->assertSame('whole', (string) $this->guzzle(wait: 1)->get('?after=7')->getBody());
        $this->assertSame(200, $this->guzzle(key: fn ($it) => $it->getMethod(), wait: 0)->get('')->getStatusCode());
        $this->assertSame([2, 0], [count($this->takeCalls()), $this->held()]);
    }

    public function testASlotIsHeldUntilAStreamIsReadClosedOrLetGo(): void
    {
        $ends = [fn ($it) => $it->getContents(), Psr7\Utils::copyToString(...), fn ($it) => $it->close()];
        foreach ($ends as $end) {
            $body = $this->guzzle()->get('', ['stream' => true])->getBody();
            $this->assertSame(1, $this->held());
            $end($body);
            $this->assertSame(0, $this->held());
        }
        $this->guzzle()->get('', ['stream' => true]);
        $this->assertSame(0, $this->held());
    }

    public function testATimeOutAndACancelledCallLeaveNothingHeld(): void
    {
        try {
            $this->guzzle()->get('?sleep=300', ['timeout' => 0.05]);
            $this->fail('it was answered');
        } catch (TransferException) {
            $this->assertSame(0, $this->held());
        }
        $guzzle = $this->guzzle('2 concurrent', key: 'k');
        $calls = array_map($guzzle->getAsync(...), ['', '?sleep=300', '']);
        $calls[0]->then(fn () => [$calls[1]->cancel(), $calls[2]->cancel()])->wait();
        $this->assertSame(0, $this->client->limiter('2 concurrent')->peek('k')->used);
    }

    public function testAsyncCallsShareOneSlotAndMayCallAgain(): void
    {
        $guzzle = $this->guzzle(wait: 5);
        $call = fn ($query) => $guzzle->getAsync($query)->then(fn () => $guzzle->get('')->getStatusCode());
        $this->assertSame([200, 200, 200], Utils::all(array_map($call, ['', '?after=0.05', '']))->wait());
        $this->assertSame([8, 0], [count($this->takeCalls()), $this->held()]);
    }

    public function testAMistakeShowsAtTheStart(): void
    {
        $this->assertMisuse([
            '1 to 16 limits' => fn () => $this->guzzle([]),
            'many' => fn () => $this->guzzle('many'),
            '0 to 60s' => fn () => $this->guzzle(wait: 61),
            'retries' => fn () => $this->guzzle(retries: -1),
        ]);
    }
}
