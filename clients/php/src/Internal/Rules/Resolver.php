<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Check;
use Ratewell\Internal\Address;
use Ratewell\Internal\NamedRule;
use Ratewell\Internal\Redis\Item;
use Ratewell\Internal\Redis\KeyNames;
use Ratewell\Internal\Redis\LimitReader;
use Ratewell\Internal\Redis\Origin;
use Ratewell\Internal\Redis\Rate;
use Ratewell\Internal\Redis\Result;
use Ratewell\Internal\Redis\StoredLimit;
use Ratewell\MisuseException;
use Ratewell\OnFailure;

/**
 * Finds the limits that hold for the key of one check that names a rule. Twin of rule.rs and limits.rs, held to them by
 * spec/rules.json.
 *
 * @internal
 * @psalm-import-type Entry from Overrides
 * @psalm-import-type Changes from Allowance
 */
final class Resolver
{
    private readonly Rule $rule;
    private readonly RuleKey $key;
    private readonly bool $isExempt;
    /** @var array{plan?: string, changes?: Changes} */
    private readonly array $inFile;
    /** @var list<Entry> */
    private readonly array $found;
    private readonly int $now;

    public function __construct(
        private readonly Check $check,
        private readonly NamedRule $named,
        RulesFile $file,
        Overrides $overrides,
        private readonly KeyNames $names,
    ) {
        $rule = $this->rule = $file->rule($named->name);
        $key = $this->key = new RuleKey($rule, $check->key());
        $this->isExempt = array_filter($key->addresses, static fn (Address $it) => $file->isExempt($rule, $it)) !== [];
        $this->inFile = $file->overrideOf($rule, $key);
        $hasCredential = preg_grep('/authorization$/', $rule->keyParts) !== [];
        $spellings = $hasCredential ? [$key, new RuleKey($rule, $check->key(), asSent: true)] : [$key];
        $this->found = $this->isExempt ? [] : $overrides->of($rule, $spellings);
        $this->now = $overrides->now();
    }

    /**
     * @param int $ahead In microseconds, to look past the end of a temporary override. A block has its own wait.
     * @return non-empty-list<Item>
     */
    public function items(int $ahead = 0): array
    {
        $changes = [];
        foreach ($this->found as $entry) {
            if (!self::isBlock($entry) && ($entry['ends'] === 0 || $entry['ends'] > $this->now + $ahead)) {
                $changes[] = $entry;
            }
        }
        $allowance = $this->allowance($this->named->plan, $this->inFile, $changes);
        if ($this->key->lacksValue && ($this->isExempt || $this->rule->onMissingKey === 'skip')) {
            return [$this->unlimited(null, null)];
        }
        // A browser puts no credentials on a preflight.
        if ($this->key->lacksValue && $this->rule->onMissingKey === 'deny' && !$this->check->visitor?->isPreflight) {
            $nothing = LimitReader::read(['rate' => '0/s']);
            return [$this->item($nothing, 1, $this->rule->isShadow, $this->origin($this->rule->name))];
        }
        /** @var array<int, int> $ends */
        $ends = array_filter(array_column($changes, 'ends'));
        return $this->itemsOf($allowance, $this->blockedFor(), $ends === [] ? null : min($ends) - $this->now);
    }

    /**
     * A reset or a pause must hold if the key then changes plan, or loses an override. So it reaches these too.
     *
     * @return list<Item>
     */
    public function itemsUnderOtherLimits(): array
    {
        $plans = array_map(strval(...), array_keys($this->rule->plans));
        $allowances = array_map($this->rule->allowance(...), [null, ...$plans]);
        $allowances[] = $this->allowance(null, $this->inFile, []);
        foreach (array_filter($this->found, static fn (array $it): bool => !self::isBlock($it)) as $entry) {
            $allowances[] = $this->allowance(null, [], [$entry]);
        }
        $items = [];
        foreach (array_merge(...array_column($allowances, 'limits')) as $limit) {
            $stored = $limit->stored($this->rule->name);
            // Only a limit that has lock-outs resets them.
            $usage = $stored->identity . ($stored->lockout === [] ? '' : ' lockout');
            $items[$usage] ??= $this->item($stored, 1, false, null);
        }
        return array_values($items);
    }

    /**
     * Overrides can move the key to another plan. Their changes are then laid over the plan, so that the last has the
     * say: the file's, and then those from run time, from the least to the most particular.
     *
     * @param array{plan?: string, changes?: Changes} $inFile
     * @param list<Entry> $found
     */
    private function allowance(?string $asked, array $inFile, array $found): Allowance
    {
        // This comes first, so that an unknown plan throws even if an override names another.
        $allowance = $this->rule->allowance($asked);
        $atRunTime = array_column($found, 'terms');
        $plans = array_values(array_filter(array_column($atRunTime, 'plan'), $this->rule->hasPlan(...)));
        $movedTo = $plans[0] ?? $inFile['plan'] ?? null;
        if ($movedTo !== null) {
            $allowance = $this->rule->allowance($movedTo);
        }

        $layers = array_reverse($atRunTime);
        if (isset($inFile['changes'])) {
            array_unshift($layers, $inFile);
        }
        /** @var array{changes?: Changes, limit?: mixed, plan?: string, timezone?: string, anchor?: string} $terms */
        foreach ($layers as $terms) {
            try {
                $allowance = $this->amended($allowance, $terms);
            } catch (MisuseException) {
                // An override that cannot be applied, as when its plan has left the file, changes nothing.
            }
        }
        return $allowance;
    }

    /** @param array{changes?: Changes, limit?: mixed, plan?: string, timezone?: string, anchor?: string} $terms */
    private function amended(Allowance $allowance, array $terms): Allowance
    {
        $this->rule->allowance($terms['plan'] ?? null);
        $changes = $terms['changes']
            ?? (isset($terms['plan']) ? ['set' => [], 'lift' => []] : Allowance::readChanges($terms['limit'] ?? null));
        if (array_column($changes['set'], 'concurrent') !== [] && !$this->rule->hasConcurrent) {
            throw new MisuseException('the rule has no concurrent limit, so its callers do not reserve');
        }
        /** @var array{timezone?: string, anchor?: string} $calendar */
        $calendar = array_intersect_key($terms, ['timezone' => true, 'anchor' => true]);
        return $allowance->amended($this->rule->name, $changes, $calendar, $this->rule->allowance(null));
    }

    /** @return non-empty-list<Item> */
    private function itemsOf(Allowance $allowance, ?int $blockedFor, ?int $changesIn): array
    {
        $calendar = $this->named->calendar();
        $calendar = $calendar === [] ? [] : $allowance->calendar + Spec::withZone($calendar);
        $limits = $allowance->counted();
        // Some item must deny for a block, even if the key has no limit that could.
        $hasLimit = \in_array(false, array_column($limits, 'isLifted'), true);
        $items = [];
        foreach ($limits as $limit) {
            $stored = $limit->stored($this->rule->name, $calendar, $this->isExempt);
            // The script cannot look at a concurrent limit without asking for a slot.
            if ($this->isExempt && $stored->isConcurrent) {
                continue;
            }
            $items[] = $this->item(
                $this->check->visitor?->isPreflight ? $stored->forPreflights() : $stored,
                $this->isExempt ? 0 : $this->check->cost ?? $this->rule->cost,
                $this->rule->isShadow || ($limit->isLifted && ($hasLimit || $blockedFor === null)),
                $this->origin($limit->label, $hasLimit, $this->isExempt, $blockedFor, $changesIn),
            );
        }
        return $items ?: [$this->unlimited($blockedFor, $changesIn)];
    }

    /** It stands for no limit at all, so that the caller still gets an answer. */
    private function unlimited(?int $blockedFor, ?int $changesIn): Item
    {
        $everything = LimitReader::read(['rate' => Rate::MAX_COUNT . '/s']);
        $origin = $this->origin($this->rule->name, false, true, $blockedFor, $changesIn);
        return $this->item($everything, 0, $blockedFor === null, $origin);
    }

    /** That of the block which ends last. A shadow rule blocks nobody. */
    private function blockedFor(): ?int
    {
        $ends = $this->rule->isShadow ? [] : array_column(array_filter($this->found, self::isBlock(...)), 'ends');
        return $ends === [] ? null : (\in_array(0, $ends, true) ? Result::NEVER : max(1, max($ends) - $this->now));
    }

    private function origin(
        string $label,
        bool $hasFigures = true,
        bool $isLookOnly = false,
        ?int $blockedFor = null,
        ?int $changesIn = null,
    ): Origin {
        $onFailure = ['allow' => OnFailure::Allow, 'deny' => OnFailure::Deny][$this->rule->onStoreFailure] ?? null;
        $headers = $hasFigures ? $this->rule->headers : [];
        return new Origin($label, $headers, $onFailure, $isLookOnly, $blockedFor, $changesIn);
    }

    private function item(StoredLimit $limit, int $cost, bool $isShadow, ?Origin $origin): Item
    {
        $key = $this->key->text();
        [$shard, $ending] = [$this->names->shard($key), KeyNames::ending($key, $this->key->isSecret)];
        $options = $this->check->at === null ? '' : " at={$this->check->at}";
        $handle = $limit->calendar !== null && $ending[0] === '#' ? $this->key->wholeHandle() : null;
        return new Item($limit, $shard, $ending, Item::cost($cost), $options, null, $isShadow, $origin, $handle);
    }

    /** @param Entry $entry */
    private static function isBlock(array $entry): bool
    {
        return $entry['terms']['blocked'] ?? false;
    }
}
