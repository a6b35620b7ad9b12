<?php

declare(strict_types=1);

namespace Ratewell\Internal;

/**
 * Keeps what could not be sent, until a later request sends it. Entries are appended to one file. That is then closed
 * as a segment, which never grows, so that sending it can be repeated.
 *
 * @internal
 */
final class Spool
{
    private const SEGMENT_BYTES = 262_144;
    private const MAX_SEGMENTS = 1_024;
    /** A request starts no more calls after sending for this many nanoseconds. */
    private const BUDGET = 250_000_000;
    private const RECENT_SECONDS = 300;

    /** Until this Unix second, the folder need not be looked at. */
    private int $quietUntil = 0;
    private int|float $sendUntil = 0;
    private readonly string $path;

    public function __construct(private readonly PrivateFolder $folder, private readonly Log $log)
    {
        $this->path = $folder->path;
    }

    /** @param list<list<mixed>> $entries */
    public function append(array $entries): void
    {
        if ($entries === []) {
            return;
        }
        // Each starts a line, so that one which was cut short spoils no other.
        $text = implode(array_map(static fn (array $entry): string => "\n" . (string) json_encode($entry), $entries));
        $isKept = $this->folder->locked('append', LOCK_EX, function () use ($text): bool {
            $hasRoom = (int) @filesize("$this->path/open") < self::SEGMENT_BYTES || $this->closeSegment();
            return $hasRoom && @file_put_contents("$this->path/open", $text, FILE_APPEND) === strlen($text);
        });
        if ($isKept !== true) {
            $this->log->finding("usage is lost, since $this->path is full, cannot be made, or is not private");
        }
        $this->beDueIn(0);
    }

    /**
     * Says whether this call should do the housekeeping, which then is not due for another two seconds. It costs one
     * look at a file's time.
     */
    public function takeTurn(): bool
    {
        if (time() < $this->quietUntil) {
            return false;
        }
        clearstatcache();
        $due = @filemtime("$this->path/due");
        if ($due !== false && $due > time()) {
            $this->quietUntil = time() + 1;
            return false;
        }
        // With no folder to agree in, requests take their turns by chance.
        return $this->beDueIn(2) ? $due !== false : mt_rand(0, 99) === 0;
    }

    /** Says whether the folder can be used. */
    public function beDueIn(int $seconds): bool
    {
        $this->quietUntil = time() + $seconds;
        return $this->folder->isUsable() && @touch("$this->path/due", $this->quietUntil);
    }

    /** Tells the later requests that a call got no reply. */
    public function noteFailure(): void
    {
        if ($this->folder->isUsable()) {
            @touch("$this->path/failed");
        }
    }

    public function hasRecentFailure(): bool
    {
        clearstatcache();
        return (int) @filemtime("$this->path/failed") > time() - self::RECENT_SECONDS;
    }

    /** Whether the request that is sending may start another call. */
    public function hasTime(): bool
    {
        return hrtime(true) < $this->sendUntil;
    }

    private function isEmpty(): bool
    {
        clearstatcache();
        return !is_file("$this->path/open") && $this->segments() === [];
    }

    /**
     * Sends segments, oldest first, unless another request is doing so.
     *
     * @param \Closure(list<list<mixed>>, string): list<list<mixed>> $send Gets the entries and the segment's name, and
     *     gives those to try again.
     */
    public function drain(\Closure $send): void
    {
        if ($this->isEmpty()) {
            return;
        }
        try {
            $this->folder->locked('drain', LOCK_EX | LOCK_NB, fn (): bool => $this->sendSegments($send));
        } finally {
            if (!$this->isEmpty() && $this->quietUntil > time() + 1) {
                $this->beDueIn(0);
            }
        }
    }

    /**
     * Replaces a note that lasts from one housekeeping to the next.
     *
     * @param \Closure(string): string $change
     */
    public function changeNote(\Closure $change): void
    {
        $path = "$this->path/note";
        $this->folder->locked('drain', LOCK_EX | LOCK_NB, static fn (): bool
            => @file_put_contents($path, $change((string) @file_get_contents($path))) !== false);
    }

    /** @param \Closure(list<list<mixed>>, string): list<list<mixed>> $send */
    private function sendSegments(\Closure $send): bool
    {
        [$this->sendUntil, $isStuck] = [hrtime(true) + self::BUDGET, false];
        foreach ($this->segments() as $name) {
            if (!$this->hasTime()) {
                return false;
            }
            $isStuck = !$this->sendSegment($name, $send) || $isStuck;
        }
        // The open file is closed only now, or an outage would make a segment of each request.
        if (!$isStuck && $this->folder->locked('append', LOCK_EX, $this->closeSegment(...)) === true) {
            $isStuck = !$this->sendSegment($this->segments()[0] ?? '', $send);
        }
        // What Redis has refused is left alone for a second.
        return $isStuck && $this->hasTime() && $this->beDueIn(1);
    }

    /** @param \Closure(list<list<mixed>>, string): list<list<mixed>> $send */
    private function sendSegment(string $name, \Closure $send): bool
    {
        $path = "$this->path/$name";
        $lines = explode("\n", (string) @file_get_contents($path));
        /** @var list<list<mixed>> $entries */
        $entries = array_values(array_filter(array_map(json_decode(...), $lines), is_array(...)));
        $left = $send($entries, $name);
        if ($left === []) {
            return @unlink($path);
        }
        $text = implode("\n", array_map(static fn (array $entry): string => (string) json_encode($entry), $left));
        if (@file_put_contents("$this->path/rest", $text) === strlen($text)) {
            @rename("$this->path/rest", $path);
        }
        return false;
    }

    private function closeSegment(): bool
    {
        $name = sprintf('segment-%.6F-%s', microtime(true), bin2hex(random_bytes(8)));
        return count($this->segments()) < self::MAX_SEGMENTS && @rename("$this->path/open", "$this->path/$name");
    }

    /** @return list<string> */
    private function segments(): array
    {
        return array_values(preg_grep('/^segment-/', @scandir($this->path) ?: []) ?: []);
    }
}
