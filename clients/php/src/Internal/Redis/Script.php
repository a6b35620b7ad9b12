<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\Internal\Redis\Link\Connector;
use Ratewell\Internal\Redis\Link\ErrorReply;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;

/**
 * One call of the portable script. It is sent again only after a refusal that says it has done nothing.
 *
 * @internal
 * @psalm-import-type Row from Result
 */
final class Script
{
    /** Of ratewell.lua. scripts/assemble-script writes it. */
    private const SHA = '327a7d842c0730734e0174d2e0eac4c1a0925f7c';

    private bool $mustClaimShards;

    public function __construct(private readonly Connector $redis, private readonly KeyNames $names)
    {
        // A claim is one more call for each request that PHP serves, so the default number makes none.
        $this->mustClaimShards = $names->shards !== KeyNames::DEFAULT_SHARDS;
    }

    /**
     * @param non-empty-list<Item> $items On Cluster, all of one shard.
     * @param array<string, int> $times The operation's options.
     */
    public function run(string $operation, array $items, array $times = []): Reply
    {
        try {
            return $this->send($operation, $items, $times, null);
        } catch (ErrorReply $error) {
            $time = [];
            if (preg_match('/\bWRONG_TIME (\d+):/', $error->getMessage(), $time) !== 1) {
                throw self::explain($error->getMessage(), count($items));
            }
        }
        // This machine's clock is far from Redis's.
        try {
            return $this->send($operation, $items, $times, (int) $time[1]);
        } catch (ErrorReply $error) {
            throw self::explain($error->getMessage(), count($items));
        }
    }

    /** @return Row */
    public function checkOne(string $name, string $item, int $slot): array
    {
        try {
            return $this->rows($this->evaluate([$name], ['check', $item], $slot), 1)[0];
        } catch (ErrorReply $error) {
            throw self::explain($error->getMessage(), 1);
        }
    }

    /**
     * @param non-empty-list<Item> $items
     * @param array<string, int> $times
     * @param ?int $now The time for calendar quotas' edges, in place of this machine's.
     */
    private function send(string $operation, array $items, array $times, ?int $now): Reply
    {
        $hasPauses = $operation === 'reset' || $operation === 'pause' || isset($times['wait']);
        $first = $operation;
        foreach ($times as $name => $micros) {
            $first .= " $name=$micros";
        }
        $keys = [];
        $arguments = [$first];
        foreach ($items as $item) {
            $limit = $item->limit;
            $head = $this->names->head($item->shard);
            $keys[] = "$head$limit->identity$item->ending";
            $argument = $limit->argument . $item->options . ($item->cost === 1 ? '' : " cost=$item->cost");
            if ($limit->lockout !== []) {
                $keys[] = "{$head}offences~$limit->identity$item->ending";
            }
            if ($hasPauses) {
                $keys[] = "{$head}paused~$limit->identity$item->ending";
            }
            if ($item->hold !== null) {
                $argument .= " hold=$item->hold" . ($item->isShadow ? ' mode=shadow' : '');
                $keys = $limit->isConcurrent ? $keys : [...$keys, "{$head}held:$item->hold"];
            }
            if ($limit->calendar !== null) {
                $argument .= ' edges=' . implode(',', $limit->calendar->edgesNear($now ?? time() * 1_000_000));
            }
            $arguments[] = $argument;
        }
        $rows = $this->rows($this->evaluate($keys, $arguments, $this->names->slot($items[0]->shard)), \count($items));
        $results = array_map(Result::fromRow(...), $rows);
        return new Reply($results[0], array_slice($results, -\count($items)));
    }

    /**
     * @param list<string> $keys
     * @param list<string> $arguments
     */
    private function evaluate(array $keys, array $arguments, int $slot): mixed
    {
        if ($this->mustClaimShards) {
            KeyShards::claim($this->redis, $this->names);
            $this->mustClaimShards = false;
        }
        try {
            return $this->redis->evaluate('EVALSHA', self::SHA, $keys, $arguments, $slot);
        } catch (ErrorReply $error) {
            if (!str_starts_with($error->getMessage(), 'NOSCRIPT')) {
                throw $error;
            }
        }
        // A checkout on Windows may have changed the ends of the lines, and so the SHA-1.
        $source = str_replace("\r\n", "\n", (string) file_get_contents(__DIR__ . '/ratewell.lua'));
        return $this->redis->evaluate('EVAL', $source, $keys, $arguments, $slot);
    }

    /** @return non-empty-list<Row> */
    private function rows(mixed $reply, int $itemCount): array
    {
        // One item may come with or without a verdict before it.
        $fits = \is_array($reply) && (\count($reply) === $itemCount + 1 || \count($reply) * $itemCount === 1);
        if ($fits && \is_array($reply[0]) && \is_int($reply[0][6] ?? null) && \is_string($reply[0][8] ?? null)) {
            /** @var non-empty-list<Row> */
            return $reply;
        }
        $this->redis->close();
        throw new UnavailableException('Redis sent the reply to some other command');
    }

    private static function explain(string $message, int $itemCount): MisuseException|UnavailableException
    {
        $parts = [];
        if (preg_match('/ratewell: (?:item (\d+): )?(.*)/', $message, $parts) === 1) {
            $place = $parts[1] !== '' && $itemCount > 1 ? 'checks[' . ((int) $parts[1] - 1) . ']: ' : '';
            return new MisuseException($place . $parts[2]);
        }
        // Lua quotes the token that it cannot read, and an older Redis cannot read the script's first line.
        $hint = str_contains($message, "'#'") ? '; Ratewell needs Redis 7 or later' : '';
        return new UnavailableException("Redis answered: $message$hint");
    }
}
