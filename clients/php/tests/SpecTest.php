<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Internal\Log;
use Ratewell\Internal\PrivateFolder;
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
