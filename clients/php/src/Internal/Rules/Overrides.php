<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Log;
use Ratewell\Internal\PrivateFolder;
use Ratewell\Internal\Redis\KeyNames;
use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\UnavailableException;

/**
 * This machine's copy of the run-time overrides and blocks. It follows their log in Redis, as store/replicated/log.rs
 * does, and keeps the records in a table. On one node each call of the script says whether the copy is up to date. On
 * Cluster the log is in another slot, so one request reads it twice a second.
 *
 * @internal
 * @psalm-type Terms = array{blocked?: bool, limit?: mixed, plan?: string, timezone?: string, anchor?: string}
 * @psalm-type Entry = array{id: string, number: int, ends: int, terms: Terms}
 * @psalm-type State = array{
 *     table: string, builtAt: int, records: int, last: string, lengths: list<int>, clockLead: int, polledAt: ?float,
 * }
 */
final class Overrides
{
    private const PAGE = 1_000;
    private const SECONDS_BETWEEN_POLLS = 0.5;
    /** A secret key's handle has its masked text after these characters. */
    private const HASHED_HANDLE = 25;
    private const EMPTY = [
        'table' => '', 'builtAt' => 0, 'records' => 0, 'last' => '', 'lengths' => [], 'clockLead' => 0,
        'polledAt' => null,
    ];

    /** @var State */
    private array $state = self::EMPTY;

    public function __construct(
        private readonly PrivateFolder $folder,
        private readonly Connector $redis,
        private readonly KeyNames $names,
        private readonly Log $log,
    ) {
    }

    /** Gets ready for a call. Gives what the script must find the log to end with, or null if it cannot look. */
    public function prepare(): ?string
    {
        $this->readState();
        if ($this->isPollDue() || $this->isOld()) {
            $this->catchUp(hasChanged: false);
        }
        $fields = explode(' ', $this->state['last'], 3);
        return $this->state['polledAt'] !== null ? null : implode(',', \array_slice($fields, 0, 2));
    }

    /** Reads what is new. Other requests wait for that, since they must not pass over a block. */
    public function catchUp(bool $hasChanged): void
    {
        $this->folder->locked('overrides', LOCK_EX, function () use ($hasChanged): bool {
            $this->readState();
            if (!$hasChanged && !$this->isPollDue() && !$this->isOld()) {
                return true;
            }
            [$state, $start] = [$this->state, microtime(true)];
            try {
                $state = $this->readLog($state);
            } catch (\RuntimeException $error) {
                // The old copy holds meanwhile, so an outage lifts no block.
                $isSetupFault = $error instanceof UnavailableException && $error->isSetupFault;
                $this->log->failure($error->getMessage(), $isSetupFault);
                // The next try waits its turn, or each request would wait for the one before it.
                [$state['builtAt'], $start] = [max($state['builtAt'], time() - 86_400 + 60), microtime(true)];
            }
            $state['polledAt'] = $state['polledAt'] !== null || $this->redis->isKnownToBeSharded() ? $start : null;
            $this->state = $state;
            $path = "{$this->folder->path}/overrides";
            return @file_put_contents("$path.new", json_encode($state)) && @rename("$path.new", $path);
        });
    }

    /** Redis's time, in Unix microseconds. Overrides end by it. */
    public function now(): int
    {
        return (int) (microtime(true) * 1e6) + $this->state['clockLead'];
    }

    /**
     * The overrides that reach a key: its own, and then those of ever wider networks. For each target, those with an
     * end come first. An end of 0 is never.
     *
     * @param list<RuleKey> $spellings The key, and then any other spelling of it.
     * @return list<Entry>
     */
    public function of(Rule $rule, array $spellings): array
    {
        if ($this->state['records'] === 0) {
            return [];
        }
        $handles = array_unique(array_map(static fn (RuleKey $key): string => $key->handle(), $spellings));
        $targets = [...$handles, ...$this->networksOf($rule, $spellings[0])];
        [$table, $found] = [$this->table($this->state), []];
        foreach ($targets as $target) {
            /** @var list<Entry> $records */
            $records = $table->get("$rule->name $target");
            $isLive = fn (array $entry): bool => ($entry['ends'] === 0 || (int) $entry['ends'] > $this->now())
                && (int) max([0, ...$table->get("removed:$entry[id]")]) < (int) $entry['number'];
            $live = array_filter(array_column($records, null, 'id'), $isLive);
            usort($live, static fn (array $a, array $b): int => ($a['ends'] === 0) <=> ($b['ends'] === 0));
            $found = [...$found, ...$live];
        }
        return $found;
    }

    /** @return list<string> The networks round the key's address that may have an override, from the narrowest. */
    private function networksOf(Rule $rule, RuleKey $key): array
    {
        $client = $key->client();
        if ($client === null) {
            return [];
        }
        $longest = $client->bits() === 128 ? $rule->ipv6Prefix : 32;
        $lengths = array_filter($this->state['lengths'], static fn (int $length): bool => $length <= $longest);
        return array_values(array_map($client->network(...), $lengths));
    }

    private function readState(): void
    {
        /** @var ?State $state */
        $state = json_decode((string) @file_get_contents("{$this->folder->path}/overrides"), true);
        $this->state = $state ?? self::EMPTY;
    }

    private function isPollDue(): bool
    {
        $polledAt = $this->state['polledAt'];
        return $polledAt !== null && abs(microtime(true) - $polledAt) > self::SECONDS_BETWEEN_POLLS;
    }

    /** A table is made afresh each day, since a cleaner of temporary files takes old ones file by file. */
    private function isOld(): bool
    {
        return $this->state['records'] > 0 && $this->state['builtAt'] < time() - 86_400;
    }

    /**
     * @param State $state
     * @return State
     */
    private function readLog(array $state): array
    {
        $script = (string) file_get_contents(__DIR__ . '/../Redis/read-log.lua');
        $keys = [$this->names->common('overrides')];
        [$table, $after] = [$this->table($state), $this->isOld() ? '' : $state['last']];
        do {
            $arguments = [$after, (string) self::PAGE];
            /** @var array{int, int, int, list<string>} $page */
            $page = $this->redis->evaluate('EVAL', $script, $keys, $arguments, KeyNames::COMMON_SLOT);
            [$now, $first, $isFromStart, $records] = $page;
            if ($isFromStart === 1) {
                $name = bin2hex(random_bytes(8));
                $state = ['table' => $name, 'builtAt' => time(), 'polledAt' => $state['polledAt']] + self::EMPTY;
                $table = $this->table($state);
            }
            foreach ($records as $record) {
                $length = self::add($table, $record);
                if ($length !== null && !\in_array($length, $state['lengths'], true)) {
                    $state['lengths'][] = $length;
                }
                $state['last'] = $record;
            }
            $state['records'] += \count($records);
            $state['clockLead'] = $now - (int) (microtime(true) * 1e6);
            // Redis trims its log, and the table only grows. So one that has grown far longer is read afresh.
            $isTooLong = $state['records'] > 2 * ((int) $state['last'] - $first + self::PAGE);
            $after = $isTooLong ? '' : $state['last'];
        } while (\count($records) === self::PAGE || $isTooLong);
        rsort($state['lengths']);
        if ($state['records'] > 0) {
            $table->write();
        }
        if ($state['table'] !== $this->state['table'] && $state['records'] + $this->state['records'] > 0) {
            Table::removeOld("{$this->folder->path}/overrides-");
        }
        return $state;
    }

    /** Gives the length of the record's prefix, if it is for a network. One that cannot be read is skipped. */
    private static function add(Table $table, string $record): ?int
    {
        [$number, , $ends, $id, $text] = explode(' ', $record, 5) + ['', '', '', '', ''];
        /** @var ?array{rule?: string, target?: array{keys?: list<string>, network?: string}, terms?: Terms} $entry */
        $entry = json_decode($text, true);
        if (!isset($entry['rule'], $entry['target'], $entry['terms'])) {
            $table->add("removed:$id", (int) $number);
            return null;
        }
        $network = $entry['target']['network'] ?? null;
        foreach ($network === null ? $entry['target']['keys'] ?? [] : [$network] as $target) {
            $name = str_starts_with($target, 'h') ? substr($target, 0, self::HASHED_HANDLE) : $target;
            $value = ['id' => $id, 'number' => (int) $number, 'ends' => (int) $ends, 'terms' => $entry['terms']];
            $table->add("$entry[rule] $name", $value);
        }
        return $network === null ? null : (int) substr((string) strrchr($network, '/'), 1);
    }

    /** @param State $state */
    private function table(array $state): Table
    {
        return new Table("{$this->folder->path}/overrides-$state[table]");
    }
}
