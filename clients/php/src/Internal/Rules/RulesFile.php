<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Address;
use Ratewell\Internal\Fields;
use Ratewell\Internal\Log;
use Ratewell\Internal\PrivateFolder;
use Ratewell\MisuseException;

/**
 * The rules that are in force. A file is read once for each version of it, into a table that all requests share.
 *
 * @internal
 * @psalm-import-type Changes from Allowance
 */
final class RulesFile
{
    /** Raise it when the table's contents change, so that a new release does not read an old one's. */
    private const LAYOUT = 1;

    private string $version = '';
    private Table $table;
    private float $lookedAt = 0.0;
    /** @var array<string, Rule> */
    private array $rules = [];

    /** @param string|array<array-key, mixed> $source A path, or what the file would hold. */
    public function __construct(
        #[\SensitiveParameter] private readonly string|array $source,
        private readonly PrivateFolder $folder,
        private readonly Log $log,
    ) {
    }

    /** @return array{} Without the source, whose overrides may name secret keys. */
    public function __debugInfo(): array
    {
        return [];
    }

    public function rule(string $name): Rule
    {
        $this->version === '' ? $this->load() : $this->reloadIfChanged();
        if (!isset($this->rules[$name])) {
            /** @var ?array<string, mixed> $arguments */
            $arguments = preg_match('/^[\w.-]+$/D', $name) === 1 ? $this->table->get("rule $name")[0] ?? null : null;
            $arguments ??= throw new MisuseException('no rule is named ' . Fields::quoted($name));
            /** @mago-expect analysis:too-few-arguments */
            $this->rules[$name] = new Rule(...$arguments);
        }
        return $this->rules[$name];
    }

    /** @return array{plan?: string, changes?: Changes} */
    public function overrideOf(Rule $rule, RuleKey $key): array
    {
        /** @var array{plan?: string, changes?: Changes} */
        return $rule->hasOverrides ? $this->table->get("override $rule->name {$key->handle()}")[0] ?? [] : [];
    }

    public function isExempt(Rule $rule, Address $address): bool
    {
        foreach ($rule->exemptLengths as $length) {
            if ($length <= $address->bits() && $this->table->get('exempt ' . $address->network($length)) !== []) {
                return true;
            }
        }
        return false;
    }

    /** A worker that outlives a request keeps its old rules if the new ones are bad, as the server does. */
    private function reloadIfChanged(): void
    {
        try {
            if (microtime(true) > $this->lookedAt + 0.5) {
                $this->load();
            }
        } catch (MisuseException $error) {
            $this->log->finding("the old rules stay: {$error->getMessage()}");
        }
    }

    /** Throws if the rules are bad. */
    public function load(): void
    {
        if (!$this->folder->isUsable()) {
            throw new MisuseException("{$this->folder->path} is no private folder for the rules; give another spool:");
        }
        $this->lookedAt = microtime(true);
        $start = "{$this->folder->path}/rules-" . md5(serialize($this->source)) . '-';
        $path = $start . $this->currentVersion();
        clearstatcache();
        if ($path === $this->version && is_dir($path)) {
            return;
        }
        if (!is_dir($path)) {
            $this->folder->locked('rules', LOCK_EX, fn (): bool => is_dir($path) || $this->readInto($start, $path));
        }
        [$this->version, $this->table, $this->rules] = [$path, new Table($path), []];
    }

    /** A new table is made each day too, since a cleaner of temporary files takes old ones file by file. */
    private function currentVersion(): string
    {
        $facts = null;
        if (\is_string($this->source)) {
            clearstatcache(true, $this->source);
            $status = @stat($this->source) ?: throw new MisuseException("$this->source: there is no such rules file");
            // Times are whole seconds, so a file that has just changed may change again unseen.
            $content = $status['ctime'] > time() - 2 ? @md5_file($this->source) : '';
            $facts = [$status['dev'], $status['ino'], $status['size'], $status['mtime'], $status['ctime'], $content];
        }
        return md5(serialize([self::LAYOUT, intdiv(time(), 86_400), $facts]));
    }

    private function readInto(string $start, string $path): bool
    {
        $draft = $start . 'draft-' . bin2hex(random_bytes(8));
        $table = new Table($draft);
        try {
            Values::within(\is_string($this->source) ? $this->source : 'rules', function () use ($table): void {
                $file = \is_string($this->source) ? RulesText::read($this->source) : $this->source;
                (new RulesReader($file, $table))->read();
            });
            $table->write();
        } catch (\RuntimeException $error) {
            throw new MisuseException("the rules cannot be kept: {$error->getMessage()}; give another spool: folder");
        } finally {
            Table::removeOld($start);
        }
        return rename($draft, $path);
    }
}
