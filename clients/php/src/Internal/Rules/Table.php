<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

/**
 * Lists of values by name, in a folder. A look-up reads one small file however many names there are, so no request has
 * to load the whole.
 *
 * @internal
 */
final class Table
{
    private const FILES = 1_024;
    private const MOST_UNWRITTEN_BYTES = 4 << 20;

    /** @var array<int, string> The lines that each file is yet to get. */
    private array $unwritten = [];
    private int $unwrittenBytes = 0;

    public function __construct(private readonly string $folder)
    {
    }

    /** Removes the tables whose folders' paths start alike, except for the newest two. One may still be being read. */
    public static function removeOld(string $start): void
    {
        $folders = [];
        foreach (preg_grep('/^' . preg_quote(basename($start)) . '/', scandir(\dirname($start)) ?: []) ?: [] as $name) {
            $path = \dirname($start) . "/$name";
            $folders[$path] = (int) @filemtime($path);
        }
        asort($folders);
        foreach (array_filter(\array_slice($folders, 0, -2), static fn (int $at) => $at < time() - 2) as $path => $_) {
            foreach (array_diff(@scandir($path) ?: [], ['.', '..']) as $file) {
                @unlink("$path/$file");
            }
            @rmdir($path);
        }
    }

    /**
     * @param string $name It has no tab or line break.
     * @return list<mixed> In the order in which they were added.
     */
    public function get(string $name): array
    {
        $path = "$this->folder/" . self::fileOf($name);
        $values = [];
        foreach (\array_slice(explode("\n$name\t", (string) @file_get_contents($path)), 1) as $rest) {
            // A line that is still being written cannot be read, and is left out.
            $values[] = json_decode(substr($rest, 0, strcspn($rest, "\n")), true);
        }
        return array_values(array_filter($values, static fn (mixed $value): bool => $value !== null));
    }

    /** It is not there for certain until write(). */
    public function add(string $name, mixed $value): void
    {
        $line = "\n$name\t" . (string) json_encode($value, JSON_INVALID_UTF8_SUBSTITUTE);
        $file = self::fileOf($name);
        $this->unwritten[$file] ??= '';
        $this->unwritten[$file] .= $line;
        $this->unwrittenBytes += \strlen($line);
        if ($this->unwrittenBytes > self::MOST_UNWRITTEN_BYTES) {
            $this->write();
        }
    }

    /** @throws \RuntimeException */
    public function write(): void
    {
        @mkdir($this->folder, 0o700);
        foreach ($this->unwritten as $file => $lines) {
            if (@file_put_contents("$this->folder/$file", $lines, FILE_APPEND) !== \strlen($lines)) {
                throw new \RuntimeException("cannot write in $this->folder");
            }
        }
        [$this->unwritten, $this->unwrittenBytes] = [[], 0];
    }

    private static function fileOf(string $name): int
    {
        return crc32($name) & (self::FILES - 1);
    }
}
