<?php

declare(strict_types=1);

namespace Ratewell\Internal;

use Psr\Log\LoggerInterface;

/**
 * Writes to the application's logger, or else to PHP's error log. A fault that every request meets is logged only now
 * and then.
 *
 * @internal
 */
final class Log
{
    private const SECONDS_BETWEEN_FAILURES = 5;
    private const SECONDS_BETWEEN_FINDINGS = 60;

    /** @var array<string, int> The Unix second until which each topic has been logged often enough. */
    private array $quietUntil = [];

    public function __construct(private readonly ?LoggerInterface $logger, private readonly PrivateFolder $folder)
    {
    }

    /** @return array{} Without the logger, which may know passwords. */
    public function __debugInfo(): array
    {
        return [];
    }

    /** Each worker logs that it got no decision. */
    public function failure(string $message, bool $isSetupFault): void
    {
        $level = $isSetupFault ? 'error' : 'warning';
        if ($this->isDue($level . (int) getmypid(), self::SECONDS_BETWEEN_FAILURES)) {
            $this->write($level, "Ratewell gave no decision. $message");
        }
    }

    /** One worker on each machine logs what has been found out, such as a loss. */
    public function finding(string $message): void
    {
        if ($this->isDue(md5($message), self::SECONDS_BETWEEN_FINDINGS)) {
            $this->write('warning', "Ratewell: $message");
        }
    }

    private function isDue(string $topic, int $seconds): bool
    {
        if (time() < ($this->quietUntil[$topic] ?? 0)) {
            return false;
        }
        // This object may last for one request only, so the times are in a file too.
        $path = "{$this->folder->path}/logged";
        $this->quietUntil[$topic] = time() + $seconds;
        return $this->folder->locked('log', LOCK_EX, function () use ($path, $topic): bool {
            /** @var array<string, int> $known */
            $known = json_decode((string) @file_get_contents($path), true) ?? [];
            $known = array_filter($known, static fn (int $until): bool => time() < $until);
            $this->quietUntil = $known + [$topic => $this->quietUntil[$topic]];
            if (isset($known[$topic])) {
                return false;
            }
            @file_put_contents($path, json_encode($this->quietUntil));
            return true;
        }) ?? true;
    }

    private function write(string $level, string $line): void
    {
        try {
            $this->logger === null ? error_log($line) : $this->logger->log($level, $line);
        } catch (\Exception) {
            // The logger may write to the Redis that is down.
            error_log($line);
        }
    }
}
