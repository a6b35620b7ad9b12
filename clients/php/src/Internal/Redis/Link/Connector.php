<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\ClientInterface;
use Ratewell\Internal\Breaker;
use Ratewell\Internal\Spool;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;
use Relay\Relay;
use Symfony\Component\Cache\Traits\RedisClusterProxy;
use Symfony\Component\Cache\Traits\RedisProxy;

/**
 * The application's connection, whichever library it is from. It turns each library's failures into ours.
 *
 * @internal
 */
final class Connector
{
    private readonly ?\Closure $connect;
    private readonly Breaker $breaker;
    private ?Link $link;
    /** What the closure last gave, and its link, which knows how to mend it if the closure gives it again. */
    private mixed $lastConnection = null;
    private ?Link $lastLink = null;
    /** Whether the present call has been sent. */
    private bool $isSent = false;
    /** The first warning that PHP has given in the present call. */
    private ?string $warning = null;

    /** @param bool $isSharded Whether one address stands for several nodes. */
    public function __construct(
        #[\SensitiveParameter] mixed $connection,
        private readonly Timeout $timeout,
        private bool $isSharded,
        private readonly Spool $spool,
    ) {
        $this->connect = $connection instanceof \Closure ? $connection : null;
        $this->link = $connection instanceof \Closure ? null : $this->linkTo($connection);
        $this->breaker = new Breaker();
    }

    /** @return array{} Without the connection, which knows the password. */
    public function __debugInfo(): array
    {
        return [];
    }

    /** Whether each call must keep to one slot. */
    public function isSharded(): bool
    {
        return $this->isSharded || $this->link()->isCluster();
    }

    /** The same, as far as it is known without connecting. */
    public function isKnownToBeSharded(): bool
    {
        return $this->isSharded || ($this->link ?? $this->lastLink)?->isCluster();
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
        $link = $this->link();
        return $this->attempt($slot, function () use ($link, $command, $script, $keys, $arguments, $slot, $isCounted) {
            $link->connect($slot, $isCounted ? $keys[0] : null);
            // A frozen Redis still takes commands, and may run them later or never. So it must answer one first.
            if ($isCounted && $this->spool->hasRecentFailure()) {
                $link->evaluate('EVAL', 'return 1', [$keys[0]], []);
            }
            $this->isSent = true;
            return $link->evaluate($command, $script, $keys, $arguments);
        });
    }

    /**
     * Calls one of the package's scripts by its SHA-1, and sends its source if Redis lacks it.
     *
     * @param list<string> $keys
     * @param list<string> $arguments
     */
    public function evaluateFile(
        string $file,
        string $sha,
        array $keys,
        array $arguments,
        int $slot,
        bool $isCounted = false,
    ): mixed {
        try {
            return $this->evaluate('EVALSHA', $sha, $keys, $arguments, $slot, $isCounted);
        } catch (UnavailableException $error) {
            $error->hasCode('NOSCRIPT') || throw $error;
        }
        // A checkout on Windows may have changed the ends of the lines, and so the SHA-1.
        $source = str_replace("\r\n", "\n", (string) file_get_contents(__DIR__ . "/../$file"));
        return $this->evaluate('EVAL', $source, $keys, $arguments, $slot);
    }

    /** For a reply that makes no sense. The connection is out of step, so it is closed. */
    public function wrongReply(): UnavailableException
    {
        $this->close();
        return new UnavailableException('Redis sent the reply to some other command');
    }

    public function close(): void
    {
        try {
            @$this->link?->close();
        } catch (\Exception) {
            // The library has closed it.
        }
        $this->forgetLink();
    }

    /**
     * @template T
     * @param \Closure(): T $work
     * @return T
     */
    private function attempt(int $slot, \Closure $work): mixed
    {
        $link = $this->link;
        $node = $link?->node($slot) ?? '';
        $this->breaker->check($node);
        [$start, $this->isSent, $this->warning] = [hrtime(true), false, null];
        // Frameworks turn the warnings of a failing socket into exceptions of their own.
        set_error_handler(function (int $_level, string $message): bool {
            $this->warning ??= $message;
            return true;
        });
        $this->timeout->beginCall();
        try {
            return $work();
        } catch (MisuseException $error) {
            throw $error;
        } catch (\Exception $error) {
            // It can be of any kind, since a framework that connects has its own.
            if (SymfonyLogin::wasRefused($error, $this->timeout, $start)) {
                $error = new \RuntimeException(Diagnosis::REFUSED_LOGIN);
            }
            $failure = Diagnosis::of($error, $this->warning, $this->isSent);
            $this->breaker->note($link?->node($slot) ?? '', $failure, $start);
            $this->recoverFrom($failure);
            throw $failure;
        } finally {
            restore_error_handler();
            $this->timeout->endCall();
        }
    }

    private function recoverFrom(UnavailableException $failure): void
    {
        $this->isSharded = $this->isSharded || $failure->hasCode('CROSSSLOT');
        if ($failure->reply === null && !$failure->isSetupFault) {
            $this->spool->noteFailure();
        }
        // After a failover, the same address can lead to the new master.
        if ($failure->reply === null || $failure->hasCode('READONLY')) {
            $this->close();
        } elseif ($failure->isSetupFault) {
            $this->forgetLink();
        }
    }

    /** The closure is then asked again. */
    private function forgetLink(): void
    {
        if ($this->connect !== null) {
            $this->link = null;
        }
    }

    private function link(): Link
    {
        return $this->link ??= $this->attempt(0, function (): Link {
            $connection = $this->connect === null ? null : ($this->connect)();
            if ($this->lastLink === null || $connection !== $this->lastConnection) {
                $this->lastLink = $this->linkTo($connection);
                $this->lastConnection = $connection;
            }
            return $this->lastLink;
        });
    }

    /** Before 6.2, Symfony's lazy connections have the methods of phpredis's classes but do not extend them. */
    private function linkTo(mixed $connection): Link
    {
        return match (true) {
            $connection instanceof Relay => new RelayLink($connection, $this->timeout),
            $connection instanceof \Redis, $connection instanceof RedisProxy
                => new PhpRedisLink($connection, $this->timeout),
            $connection instanceof \RedisCluster, $connection instanceof RedisClusterProxy
                => new PhpRedisClusterLink($connection, $this->timeout),
            $connection instanceof ClientInterface => PredisLink::to($connection, $this->timeout),
            default => throw new MisuseException(
                'the connection must be a Redis, a RedisCluster, a Relay or a Predis client, not '
                . get_debug_type($connection),
            ),
        };
    }
}
