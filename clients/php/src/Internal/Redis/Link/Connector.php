<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\ClientInterface;
use Predis\PredisException;
use Ratewell\Internal\Spool;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;

/**
 * The application's connection, whichever library it is from. It turns each library's failures into ours.
 *
 * @internal
 */
final class Connector
{
    private readonly ?\Closure $connect;
    private ?Link $link;
    /** What the closure last gave, and its link, which knows how to mend it if the closure gives it again. */
    private mixed $lastConnection = null;
    private ?Link $lastLink = null;

    public function __construct(#[\SensitiveParameter] mixed $connection, private readonly Spool $spool)
    {
        $this->connect = $connection instanceof \Closure ? $connection : null;
        $this->link = $connection instanceof \Closure ? null : self::linkTo($connection);
    }

    /** @return array{} Without the connection, which knows the password. */
    public function __debugInfo(): array
    {
        return [];
    }

    public function isCluster(): bool
    {
        return ($this->link ?? $this->open())->isCluster();
    }

    /**
     * @param 'EVAL'|'EVALSHA' $command
     * @param list<string> $keys
     * @param list<string> $arguments
     * @param bool $isCounted Whether usage is lost if a failure does not show that the call was never sent.
     */
    public function evaluate(
        string $command,
        string $script,
        array $keys,
        array $arguments,
        int $slot,
        bool $isCounted = false,
    ): mixed {
        [$link, $isSent] = [$this->link ?? $this->open(), false];
        try {
            // Frameworks turn the warnings of a failing socket into exceptions of their own.
            @$link->connect($slot, $isCounted ? $keys[0] : null);
            // A frozen Redis still takes commands, and may run them later or never. So it must answer one first.
            if ($isCounted && $this->spool->hasRecentFailure()) {
                @$link->evaluate('EVAL', 'return 1', [$keys[0]], [], $slot);
            }
            $isSent = true;
            return @$link->evaluate($command, $script, $keys, $arguments, $slot);
        } catch (\RedisException | \RedisClusterException | PredisException $error) {
            $this->close();
            // phpredis throws for some error replies too.
            $isRefusal = ErrorReply::isRefusal($error->getMessage());
            if (!$isRefusal) {
                $this->spool->noteFailure();
            }
            throw self::unavailable($error, $isSent && !$isRefusal, $isRefusal);
        }
    }

    public function close(): void
    {
        @$this->link?->close();
        if ($this->connect !== null) {
            $this->link = null;
        }
    }

    private function open(): Link
    {
        try {
            $connection = $this->connect === null ? null : @($this->connect)();
        } catch (\Exception $error) {
            // Any kind, since a framework that connects has its own.
            throw self::unavailable($error, false, false);
        }
        if ($this->lastLink === null || $connection !== $this->lastConnection) {
            $this->lastLink = self::linkTo($connection);
            $this->lastConnection = $connection;
        }
        return $this->link = $this->lastLink;
    }

    private static function linkTo(mixed $connection): Link
    {
        return match (true) {
            $connection instanceof \Redis => new PhpRedisLink($connection),
            $connection instanceof \RedisCluster => new PhpRedisClusterLink($connection),
            $connection instanceof ClientInterface => PredisLink::to($connection),
            default => throw new MisuseException(
                'the connection must be a Redis, a RedisCluster or a Predis client, not ' . get_debug_type($connection),
            ),
        };
    }

    /** The library's exception is left behind, since its trace can hold the password. */
    private static function unavailable(\Throwable $error, bool $mayHaveRun, bool $wasAnswered): UnavailableException
    {
        $cause = (string) preg_replace('~://\S*@~', '://', $error->getMessage());
        $message = "Redis failed, or did not answer in time: $cause";
        return new UnavailableException($message, mayHaveRun: $mayHaveRun, wasAnswered: $wasAnswered);
    }
}
