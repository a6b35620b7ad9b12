<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Internal\Log;
use Ratewell\Internal\PrivateFolder;
use Ratewell\Internal\Redis\CheckCall;
use Ratewell\Internal\Redis\Item;
use Ratewell\Internal\Redis\KeyNames;
use Ratewell\Internal\Redis\LimitReader;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Redis\Link\Timeout;
use Ratewell\Internal\Redis\Rate;
use Ratewell\Internal\Redis\Script;
use Ratewell\Internal\Spool;

/** The timelines and vectors in spec/. */
final class SpecTest extends TestCase
{
    use Misuse;

    private static function spec(string $name): array
    {
        return json_decode(file_get_contents(__DIR__ . "/../../../spec/$name.json"), true);
    }

    public function testRates(): void
    {
        foreach (self::spec('rates')['rates'] as $case) {
            $this->assertSame($case['shortest'], (string) Rate::parse($case['text']));
        }
        foreach (self::spec('rates')['errors'] as $case) {
            $this->assertMisuse([$case['cause'] => fn () => Rate::parse($case['text'])]);
        }
    }

    public function testKeyNames(): void
    {
        $spec = self::spec('keys');
        foreach ($spec['keys'] as $case) {
            $names = new KeyNames($case['prefix'] ?? 'rw', $case['shards'] ?? 64);
            $identity = LimitReader::read($case['limit'])->identity;
            $name = $names->head($names->shard($case['key'])) . $identity . KeyNames::ending($case['key']);
            $this->assertSame($case['name'], $name);
        }
        // Each shard of 64 has the slot of one of 192, whose tag must be searched for.
        foreach ($spec['tags'] as $shard => $tag) {
            $this->assertSame("rw:1:{{$tag}}:", (new KeyNames('rw', 64))->head($shard));
            $this->assertSame("rw:1:{{$tag}}:", (new KeyNames('rw', 192))->head(3 * $shard + 1));
        }
    }

    public function testCalendars(): void
    {
        foreach (self::spec('calendars')['windows'] as $case) {
            $window = LimitReader::read($case['limit'])->calendar->windowAt($case['at']);
            $this->assertSame([$case['start'], $case['end']], $window, json_encode($case));
        }
    }

    /** @dataProvider \Ratewell\Tests\Backend::direct */
    public function testTimelines(string $kind): void
    {
        ['start' => $start, 'timelines' => $timelines] = self::spec('timelines');
        foreach ($timelines as $number => $timeline) {
            [$names, $key] = [new KeyNames("timeline-$kind", 64), "key-$number"];
            $script ??= self::script($kind, $names);
            $item = new Item(LimitReader::read($timeline['limit']), $names->shard($key), KeyNames::ending($key), 1);
            foreach ($timeline['steps'] as $step) {
                $own = $item->plain($step['cost'] ?? 1)->with(isset($step['at']) ? ' at=' . $start + $step['at'] : '');
                $got = $script->run($step['op'], [$own], ['now' => $start + $step['t']])->verdict;
                $this->assertSame(
                    [$step['allowed'], $step['remaining'], $step['retry_after_us'] ?? -1, $step['reset_after_us']],
                    [$got->allowed === 1, $got->remaining, $got->retryAfter, $got->resetAfter],
                    "$timeline[name]: " . json_encode($step),
                );
            }
        }
    }

    /** Two prefixes get the same history, but only one has its checks made by check.lua. */
    public function testTheScriptForChecksAnswersAndStoresAsThePortableOneDoes(): void
    {
        mt_srand($seed = (int) (getenv('SEED') ?: 1));
        $pick = fn (array $choices) => $choices[mt_rand(0, count($choices) - 1)];
        $rates = ['3/s', '7/min', '100/min', '1000/h', '10000/d', '999999999999/366d', '1000000000000/ms'];
        // Limits of one name and period share their state, so each rate meets what another wrote.
        $newLimit = fn () => LimitReader::read($pick([
            ['rate' => $pick($rates), 'slices' => $pick([null, 1, 7, 1000])],
            ['rate' => $pick($rates), 'algorithm' => 'fixed-window', 'align' => $pick([null, 'clock'])],
            ['rate' => $pick([...$rates, '0.001/ms', '2.5/min']), 'algorithm' => $pick(['gcra', 'token-bucket'])],
            ['rate' => $pick(['1.5/min', '7/min', '5000/min']), 'burst' => mt_rand(1, 9)],
            ['rate' => $pick(['2/min', '50/min']), 'algorithm' => 'token-bucket', 'burst' => $pick([1, 9, 10 ** 7])],
            ['rate' => $pick(['5/month', '9/year', '1000000000000/month']), 'overage' => $pick([null, 3, 'unlimited'])],
            ['rate' => '5/d', 'timezone' => $pick(['UTC', 'Asia/Tokyo']), 'keep' => $pick([null, 0, 3])],
        ]) + ['name' => $pick([null, 'plan', 'plan'])]);
        $quick = self::script('phpredis', new KeyNames('quick', 64));
        $portable = self::script('phpredis', new KeyNames('portable', 64));
        $redis = Backend::plain('phpredis', Backend::nodes('phpredis')[0]->port, database: Backend::DATABASE);
        [$quickCalls, $denials] = [0, 0];

        for ($case = 0; $case < 150; $case++) {
            $redis->flushDb();
            [$limits, $now] = [array_map($newLimit, range(1, 4)), 1_900_000_000_000_000];
            for ($step = 0; $step < 40; $step++) {
                $now += $pick([0, 0, 1, mt_rand(0, 10 ** 6), mt_rand(0, 10 ** 8), mt_rand(0, 10 ** 11), -3_000_000]);
                $newItem = function () use ($pick, $limits) {
                    $limit = $pick($limits);
                    $cost = $pick([1, 1, 2, mt_rand(1, $limit->capacity), $limit->capacity]);
                    return new Item($limit, 0, $pick([':a', '#b']), $cost, handle: $pick([null, 'handle']));
                };
                $items = array_map($newItem, range(1, $pick([1, 1, 2, 3])));
                $operation = $pick(['check', 'check', 'check', 'check', 'record', 'refund']);
                if (mt_rand(0, 9) === 0 && $items[0]->limit->calendar && $items[0]->limit->name) {
                    $times = ['amount' => mt_rand(1, 9), 'now' => $now];
                    self::grant($quick, $items[0], $times, "quick:1:{40821}:grant:$step");
                    self::grant($portable, $items[0], $times, "portable:1:{40821}:grant:$step");
                }
                $got = $quick->run($operation, $items, ['now' => $now]);
                // An option, even one that says nothing, is for the portable script.
                $spaced = array_map(fn (Item $item) => $item->with(' '), $items);
                $expected = $portable->run($operation, $spaced, ['now' => $now]);
                $where = "seed $seed, case $case, step $step: " . json_encode($items);
                $this->assertSame(json_encode($expected), json_encode($got), $where);
                $this->assertSame(self::stored($redis, 'portable'), self::stored($redis, 'quick'), $where);
                $isQuick = $operation === 'check' && CheckCall::of($items, new KeyNames('rw', 64), 0, $now);
                [$quickCalls, $denials] = [$quickCalls + $isQuick, $denials + ($isQuick && !$got->isAllowed())];
            }
        }
        $this->assertGreaterThan(2500, $quickCalls);
        $this->assertGreaterThan(400, $denials);
    }

    /** A grant at a given time, which the client has no call for. */
    private static function grant(Script $script, Item $item, array $times, string $receipt): void
    {
        (fn () => $this->send('grant', [$item], $times, $receipt, $times['now']))->call($script);
    }

    /** Each string under a prefix, and whether it has an expiry. */
    private static function stored(\Redis $redis, string $prefix): array
    {
        $stored = [];
        foreach ($redis->keys("$prefix:*") as $name) {
            $stored[substr($name, strlen($prefix))] = [bin2hex((string) $redis->get($name)), $redis->ttl($name) > 0];
        }
        ksort($stored);
        return $stored;
    }

    public function testACalendarQuotaGoesByRedissClockHoweverFarOursIs(): void
    {
        $item = new Item(LimitReader::read(['rate' => '5/d', 'timezone' => 'UTC']), 0, ':a', 1);
        $noon = strtotime('2100-01-01T12:00Z') * 1_000_000;
        $result = self::script('phpredis', new KeyNames('rw', 64))->run('check', [$item], ['now' => $noon])->verdict;
        $this->assertSame([1, 43_200_000_000], [$result->used, $result->resetAfter]);
    }

    private static function script(string $kind, KeyNames $names): Script
    {
        $connection = Backend::connect($kind, array_column(Backend::nodes($kind), 'port'));
        $folder = PrivateFolder::in(Process::folder(), $kind);
        $spool = new Spool($folder, new Log(null, $folder));
        return new Script(new Connector($connection, new Timeout(null), false, $spool), $names);
    }
}
