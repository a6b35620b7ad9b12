<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Redis\LimitReader;
use Ratewell\MisuseException;

/**
 * What one key may do: the limits of a plan, with the key's overrides laid over them. Twin of allowance.rs, held to it
 * by spec/rules.json.
 *
 * @internal
 * @psalm-import-type LimitFields from Spec
 * @psalm-import-type Calendar from Spec
 * @psalm-type Changes = array{set: list<LimitFields>, lift: list<string>}
 */
final class Allowance
{
    public const MAX_LIMITS = 16;
    private const EVERY_PERIOD = '*';

    /**
     * @param list<RuleLimit> $limits An unlimited plan has none.
     * @param Calendar $calendar What the key's overrides say of its calendar. A call cannot change that.
     */
    public function __construct(public readonly array $limits, public readonly array $calendar = [])
    {
    }

    /**
     * The limits take their options and their labels from the models.
     *
     * @param list<LimitFields> $specs
     * @param list<RuleLimit> $models
     * @return list<RuleLimit>
     */
    public static function build(string $rule, array $specs, bool $isList, array $models): array
    {
        $limits = [];
        foreach ($specs as $spec) {
            $model = isset($spec['algorithm']) ? null : self::firstAlike($models, Spec::period(...), $spec);
            $inherited = $model === null ? $spec : Spec::like($spec, $model->spec);
            Spec::check($inherited);
            if (self::firstAlike($limits, Spec::usage(...), $inherited) !== null) {
                throw new MisuseException('two limits have one algorithm and period; keep one, or write two rules');
            }
            $label = (self::firstAlike($models, Spec::usage(...), $inherited) ?? $model)?->label;
            $usualLabel = $rule . ($isList ? '-' . Spec::period($spec) : '');
            $limits[] = new RuleLimit($inherited, $spec['name'] ?? $label ?? $usualLabel);
        }
        return self::withLabelsApart($limits);
    }

    /**
     * Reads an override's limits, among which `unlimited` and `unlimited/month` lift some.
     *
     * @return Changes
     */
    public static function readChanges(mixed $written): array
    {
        $changes = ['set' => [], 'lift' => []];
        foreach (Values::oneOrMore($written, self::MAX_LIMITS) as $change) {
            $text = \is_string($change) ? strtolower(trim($change)) : '';
            if (!str_starts_with($text, 'unlimited')) {
                $changes['set'][] = Spec::read($change);
            } else {
                $period = substr(trim((string) $change), \strlen('unlimited'));
                $changes['lift'][] = $period === '' ? self::EVERY_PERIOD : Spec::period(Spec::read("1 $period"));
            }
        }
        return $changes;
    }

    /**
     * The limits that are charged. A lifted quota is, so that its usage is whole when the override ends.
     *
     * @return array<int, RuleLimit>
     */
    public function counted(): array
    {
        $isCounted = static fn (RuleLimit $it): bool => !$it->isLifted || Spec::isQuota($it->spec);
        return array_filter($this->limits, $isCounted);
    }

    /**
     * This allowance under an override. A new limit inherits from the one that it replaces, or else from the rule's
     * usual one.
     *
     * @param Changes $changes
     * @param Calendar $calendar The override's own.
     */
    public function amended(string $rule, array $changes, array $calendar, self $usual): self
    {
        $limits = $this->withLifts($changes['lift']);
        $isList = $this->counted() !== [] || \count($changes['set']) > 1;
        $newLimits = self::build($rule, $changes['set'], $isList, [...$this->limits, ...$usual->limits]);
        $replaceable = $limits;
        foreach ($newLimits as $nth => $new) {
            $written = $changes['set'][$nth];
            if (!isset($written['timezone']) && !isset($written['anchor'])) {
                $new = $new->onCalendar($this->calendar);
            }
            // It replaces the limit that has its usage, or else one with its period that is not replaced yet.
            $old = self::firstAlike($limits, Spec::usage(...), $new->spec)
                ?? self::firstAlike($replaceable, Spec::period(...), $new->spec);
            if ($old === null) {
                $limits[] = $new;
                continue;
            }
            if (!isset($written['name'])) {
                $new->label = $old->label;
            }
            $place = (int) array_search($old, $limits, true);
            $limits[$place] = $new;
            unset($replaceable[$place]);
        }
        $onCalendar = static fn (RuleLimit $limit): RuleLimit => $limit->onCalendar($calendar);
        $limits = array_map($onCalendar, self::withLabelsApart(array_values($limits)));
        return new self($limits, Spec::withZone($calendar) + $this->calendar);
    }

    /**
     * Copies of its limits, with those of these periods lifted.
     *
     * @param list<string> $periods
     * @return list<RuleLimit>
     */
    private function withLifts(array $periods): array
    {
        $copies = [];
        foreach ($this->limits as $limit) {
            $copy = clone $limit;
            if (array_intersect($periods, [self::EVERY_PERIOD, Spec::period($limit->spec)]) !== []) {
                $copy->isLifted = true;
            }
            $copies[] = $copy;
        }
        return $copies;
    }

    /**
     * The first limit of which the measure says the same as of this one.
     *
     * @param array<int, RuleLimit> $limits
     * @param \Closure(LimitFields): string $measure
     * @param LimitFields $spec
     */
    private static function firstAlike(array $limits, \Closure $measure, array $spec): ?RuleLimit
    {
        foreach ($limits as $limit) {
            if ($measure($limit->spec) === $measure($spec)) {
                return $limit;
            }
        }
        return null;
    }

    /**
     * Adds its algorithm to each label that an earlier limit has too.
     *
     * @param list<RuleLimit> $limits
     * @return list<RuleLimit>
     */
    private static function withLabelsApart(array $limits): array
    {
        $taken = [];
        foreach ($limits as $limit) {
            $limit->label .= isset($taken[$limit->label]) ? '-' . LimitReader::read($limit->spec)->algorithm : '';
            $taken[$limit->label] = true;
        }
        return $limits;
    }
}
