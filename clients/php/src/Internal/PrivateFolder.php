<?php

declare(strict_types=1);

namespace Ratewell\Internal;

/**
 * A folder that only this user can read. PHP forgets everything when a request ends, so what must outlast one is kept
 * here.
 *
 * @internal
 */
final class PrivateFolder
{
    private function __construct(public readonly string $path)
    {
    }

    /**
     * @param ?string $parent By default, the system's folder for temporary files.
     * @param string $destination What tells apart the stores of one user.
     */
    public static function in(?string $parent, string $destination): self
    {
        $name = 'ratewell-' . self::user() . '-' . substr(hash('sha256', $destination), 0, 16);
        return new self(($parent ?? sys_get_temp_dir()) . "/$name");
    }

    /**
     * Gives null if the lock cannot be had.
     *
     * @param int $how As for flock().
     * @param \Closure(): bool $work
     */
    public function locked(string $name, int $how, \Closure $work): ?bool
    {
        $mask = umask(0o077);
        $lock = $this->isUsable() ? @fopen("$this->path/$name.lock", 'c') : false;
        try {
            if ($lock === false || !flock($lock, $how)) {
                return null;
            }
            clearstatcache();
            return $work();
        } finally {
            umask($mask);
            if ($lock !== false) {
                fclose($lock);
            }
        }
    }

    /** Makes the folder if need be. Another user could have made it first, to read or to plant entries. */
    public function isUsable(): bool
    {
        clearstatcache();
        if (!is_dir($this->path)) {
            @mkdir($this->path, 0o700, true);
        }
        $status = @lstat($this->path);
        return $status !== false
            && (PHP_OS_FAMILY === 'Windows' || ($status['uid'] === self::user() && ($status['mode'] & 0o77) === 0));
    }

    private static function user(): int
    {
        if (\function_exists('posix_geteuid')) {
            return posix_geteuid();
        }
        $file = @tmpfile();
        return $file === false ? 0 : (int) (fstat($file)['uid'] ?? 0);
    }
}
