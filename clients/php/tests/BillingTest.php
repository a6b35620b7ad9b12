<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\Limit;
use Ratewell\UnavailableException;
use Ratewell\Window;

/** Overage, credits and past windows, on Redis and through a server. */
final class BillingTest extends TestCase
{
    use Misuse;

    private const RULES = [
        ['name' => 'api', 'key' => 'header:x-api-key', 'plans' => ['pro' => ['rate' => '20/d', 'keep' => 2]],
            'limit' => ['99/h', ['rate' => '10/d', 'timezone' => 'UTC', 'overage' => 'Unlimited', 'name' => 'day']]],
        ['name' => 'two', 'limit' => ['unlimited/month', '9/year']],
    ];

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAChargeTakesTheWindowThenCreditsThenOverage(string $kind): void
    {
        $quota = Backend::fresh($kind)->limiter(new Limit('10/year', name: 'api', overage: 5));
        $this->assertSame([true, 14], [($grant = $quota->grant('acme', 4, 1042))->granted, $grant->remaining]);
        $this->assertSame([false, 4], [($again = $quota->grant('acme', 4, '1042'))->granted, $again->credits]);
        $this->assertNull($quota->allow('acme', 20)->retryAfter);
        $figures = fn ($it) => [$it->limit, $it->used, $it->remaining, $it->overage, $it->credits];
        $this->assertSame([10, 16, 0, 2, 0], $figures($quota->allow('acme', 16)));
        $this->assertSame([10, 13, 1, 0, 1], $figures($quota->refund('acme', 3)));
        $this->assertSame([10, 0, 11, 0, 1], $figures($quota->reset('acme')));
        $this->assertSame([], $quota->usage('acme')->history);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testAPrepaidAccountHoldsAndSettles(string $kind): void
    {
        $prepaid = Backend::fresh($kind)->limiter(new Limit('0/month', name: 'api'));
        $this->assertFalse($prepaid->allow('acme')->allowed);
        $prepaid->grant('acme', 100, 'a');
        $this->assertSame(70, $prepaid->reserve('acme', 80)->reservation->settle(30)->credits);
        $this->assertSame(0, $prepaid->grant('acme', -500, 'b')->credits);
    }

    /** @dataProvider \Ratewell\Tests\Backend::all */
    public function testABadGrantChangesNothing(string $kind): void
    {
        $client = Backend::fresh($kind);
        $quota = $client->limiter(new Limit('10/year', name: 'api'));
        $quota->grant('acme', 4, 'a');
        $this->assertMisuse([
            'amount must be' => fn () => $quota->grant('acme', 0, 'b'),
            'from -1000000000000' => fn () => $quota->grant('acme', PHP_INT_MIN, 'b'),
            'a whole number' => fn () => $quota->grant('acme', 19.99 * 100, 'b'),
            'id must be' => fn () => $quota->grant('acme', 1, ' '),
            'another amount' => fn () => $quota->grant('acme', 5, 'a'),
            'with a name' => fn () => $client->limiter('10/year')->grant('acme', 1, 'b'),
            '0 to 400' => fn () => $client->limiter(new Limit('10/year', keep: 401))->allow('acme'),
            'unlimited' => fn () => $client->limiter(new Limit('10/year', overage: 'lots'))->allow('acme'),
            'for a calendar quota' => fn () => $client->limiter(new Limit('10/d', overage: 1))->allow('acme'),
        ]);
        $this->assertSame(4, $quota->usage('acme')->credits);
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testARulesClosedWindowIsCorrectedAndListedAsTheServerHasIt(string $kind): void
    {
        file_put_contents($file = Process::folder() . '/rules.json', json_encode(['rules' => self::RULES]));
        $direct = Backend::fresh($kind, rules: $file);
        $server = Backend::server($kind, '--rules', $file);
        [$key, $edge] = ['sk-live-0123456789abcdef', time() + 3];
        $rule = fn (Client $client) => $client->rule('api', plan: 'pro', anchor: gmdate('c', $edge));
        [$ours, $theirs] = [$rule($direct), $rule(Backend::throughServer($kind))];
        $this->assertSame([true, false], [$ours->grant($key, 4, 'a')->granted, $theirs->grant($key, 4, 'a')->granted]);
        $reservation = $ours->reserve($key, 21)->reservation;
        Process::until('the day has ended', fn () => $ours->usage($key)->history !== []);
        $this->assertSame(0, $reservation->settle(30)->used);
        $day = [new Window(($edge - 86_400) * 1_000_000, $edge * 1_000_000, 30, 6, 4)];
        $this->assertEquals([$day, $day], [$ours->usage($key)->history, $theirs->usage($key)->history]);
        $this->assertEquals([null, $day], array_column($direct->rule('api')->usage($key)->results, 'history'));

        foreach ([$direct, Backend::throughServer($kind)] as $client) {
            $usage = $client->rule('api')->usage($key);
            $this->assertEquals([$day, 0], [$usage->history, $usage->credits]);
            $this->assertNull($client->rule('two')->usage('a')->credits);
        }

        $list = [Process::binary(), 'usage', 'api', '--all', '--csv', '--url', $server->url, '--token', Backend::TOKEN];
        $masked = 'sk-l\*\*\*#' . substr(hash('sha256', $key), 0, 6);
        $this->assertMatchesRegularExpression("/^\"$masked\",.*,30,6,4,0$/m", Process::script($list)->finalOutput());
        $this->assertMisuse(['two-1month, two-1year' => fn () => $direct->rule('two')->grant('a', 1, 'b')]);
        $this->assertSame(10, $direct->rule('two')->grant('a', 1, 'b', name: 'two-1year')->remaining);
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testRacersOnPhpAndTwoServersGetTheQuotaTheCreditsAndTheOverage(string $kind): void
    {
        $client = Backend::fresh($kind);
        $second = Process::ratewell(['--store', Backend::url($kind), '--token', Backend::TOKEN]);
        $ways = [['URL' => Backend::server($kind)->url], ['URL' => $second->url], []];
        $ports = json_encode(array_column(Backend::nodes($kind), 'port'));
        $shared = ['KIND' => $kind, 'PORTS' => $ports, 'FOLDER' => Process::folder(), 'RACERS' => '20'];
        $command = [PHP_BINARY, '-d', 'include_path=' . get_include_path(), __DIR__ . '/apps/buyer.php'];
        $racers = array_map(fn ($nth) => Process::script($command, $shared + $ways[$nth % 3]), range(1, 20));
        $counts = array_map(fn ($it) => json_decode($it->finalOutput()) ?? $this->fail($it->output()), $racers);
        $this->assertSame([1, 320], [array_sum(array_column($counts, 0)), array_sum(array_column($counts, 1))]);
        $usage = $client->limiter(new Limit('200/year', name: 'api', overage: 50))->usage('acme');
        $this->assertSame([320, 50, 0], [$usage->used, $usage->overage, $usage->credits]);
    }

    public function testWhatWasGrantedInAnOutageIsBilledToItsOwnWindow(): void
    {
        [$flags, $spool, $edge] = [['--appendonly', 'yes', '--dir', Process::folder()], Process::folder(), time() + 3];
        $redis = Process::redis($flags);
        $port = $redis->port;
        $quota = fn () => Client::redis(fn () => Backend::connect('phpredis', [$port]), spool: $spool)
            ->limiter(new Limit('10/d', name: 'api', anchor: gmdate('c', $edge), overage: 50));
        $quota()->grant('acme', 4, 'a');
        $redis->stop();
        $log = ini_set('error_log', Process::folder() . '/log');
        $this->assertTrue($quota()->allow('acme', 30)->degraded);
        foreach ([fn () => $quota()->usage('acme'), fn () => $quota()->grant('acme', 1, 'b')] as $call) {
            try {
                $call();
                $this->fail('a policy stood in');
            } catch (UnavailableException) {
                $this->addToAssertionCount(1);
            }
        }
        Process::until('the day has ended', fn () => time() > $edge);
        $redis = Process::redis($flags, $port);
        Process::until('it is written back', fn () => !$quota()->peek('acme')->degraded);
        ini_set('error_log', (string) $log);
        [$day] = $quota()->usage('acme')->history;
        $this->assertSame([30, 16, 4], [$day->used, $day->overage, $day->creditsUsed]);
    }
}
