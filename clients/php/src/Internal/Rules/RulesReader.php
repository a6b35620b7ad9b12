<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Address;
use Ratewell\Internal\Fields;
use Ratewell\Internal\Redis\Rate;
use Ratewell\MisuseException;

/**
 * Checks a rules file, and puts into a table what calls that name a rule need. It takes the fields for matching
 * requests, and does not look into them. Twin of file/load.rs and file/limits.rs.
 *
 * @internal
 * @psalm-import-type Labelled from Rule
 */
final class RulesReader
{
    private const FILE_FIELDS = [
        'rules', 'trusted_proxies', 'client_ip_header', 'exempt', 'ipv6_prefix', 'headers', 'case_sensitive', '$schema',
    ];
    private const RULE_FIELDS = [
        'name', 'limit', 'match', 'except', 'key', 'on_missing_key', 'plans', 'plan', 'overrides', 'case_sensitive',
        'cost', 'mode', 'on_store_failure',
    ];
    private const HEADERS = ['x-ratelimit', 'draft-10'];
    private const MAX_RULES = 10_000;
    private const MAX_PLANS = 1_000;
    /** With aliases written out, a small file can hold a great many. */
    private const MAX_PLANS_AND_OVERRIDES = 1_250_000;

    /** @var array<string, mixed> */
    private readonly array $file;
    /** @var list<int> */
    private array $exemptLengths = [];
    private int $plansAndOverrides = 0;

    public function __construct(mixed $file, private readonly Table $table)
    {
        $this->file = Values::map($file, self::FILE_FIELDS);
        if (!\array_key_exists('rules', Values::entries($file))) {
            throw new MisuseException('the field rules is missing');
        }
    }

    public function read(): void
    {
        array_map($this->readExempt(...), Values::texts($this->file['exempt'] ?? [], 'exempt'));
        $rules = $this->file['rules'] ?? [];
        if (!\is_array($rules) || !array_is_list($rules) || \count($rules) > self::MAX_RULES) {
            throw new MisuseException('rules must be a list of up to ' . self::MAX_RULES . ', with a dash before each');
        }
        $names = [];
        foreach ($rules as $place => $written) {
            $name = Values::within('rule ' . ($place + 1), static fn (): string
                => self::name(Values::entries($written)['name'] ?? null, 'name'));
            if (isset($names[$name])) {
                throw new MisuseException("rule \"$name\": an earlier rule has that name too; rename one");
            }
            $names[$name] = true;
            $rule = Values::within("rule \"$name\"", fn (): Rule => $this->readRule($name, $written));
            $this->table->add("rule $name", $rule->toArguments());
        }
    }

    private function readExempt(string $text): void
    {
        $parts = explode('/', trim($text), 2);
        $address = Address::parse($parts[0])
            ?? throw new MisuseException('exempt: ' . Fields::quoted($text) . ' is no address or network');
        $length = Values::whole($parts[1] ?? $address->bits(), "exempt: a prefix's length", $address->bits());
        $this->exemptLengths = array_values(array_unique([...$this->exemptLengths, $length]));
        $this->table->add('exempt ' . $address->network($length), true);
    }

    private function readRule(string $name, mixed $written): Rule
    {
        $fields = Values::map($written, self::RULE_FIELDS);
        $match = \is_string($fields['match'] ?? '') ? [] : Values::entries($fields['match'] ?? []);
        $case = $match['case_sensitive'] ?? $fields['case_sensitive'] ?? $this->file['case_sensitive'] ?? false;
        $family = static fn (string $it): string => Values::word($it, 'headers', self::HEADERS);
        $rule = new Rule(
            $name,
            Values::within('key', static fn (): array => self::keyParts($fields['key'] ?? 'ip')),
            Values::flag($case, 'case_sensitive'),
            Values::whole($this->file['ipv6_prefix'] ?? Address::IPV6_PREFIX, 'ipv6_prefix', 128)
                ?: throw new MisuseException('ipv6_prefix must be 1 to 128'),
            Values::word($fields['on_missing_key'] ?? 'ip', 'on_missing_key', ['ip', 'skip', 'deny']),
            Values::whole($fields['cost'] ?? 1, 'cost', Rate::MAX_COUNT),
            Values::word($fields['mode'] ?? 'enforce', 'mode', ['enforce', 'shadow']) === 'shadow',
            Values::word($fields['on_store_failure'] ?? 'local', 'on_store_failure', ['local', 'allow', 'deny']),
            array_map($family, Values::texts($this->file['headers'] ?? self::HEADERS, 'headers')),
            $this->exemptLengths,
        );
        // It is easily written for `plans`.
        Values::text($fields['plan'] ?? '', 'plan');
        $limit = $fields['limit'] ?? throw new MisuseException('the field limit is missing');
        $rule->limits = Values::within('limit', static fn (): array => self::limits($rule, $limit, []));
        Values::within('plans', fn () => $this->readPlans($rule, $this->counted($fields['plans'] ?? [])));
        Values::within('overrides', fn () => $this->readOverrides($rule, $this->counted($fields['overrides'] ?? [])));
        return $rule;
    }

    /** @param array<array-key, mixed> $plans */
    private function readPlans(Rule $rule, array $plans): void
    {
        if (\count($plans) > self::MAX_PLANS) {
            throw new MisuseException('there are too many; the most is ' . self::MAX_PLANS);
        }
        foreach ($plans as $name => $written) {
            $name = self::name($name, "a plan's name");
            $rule->plans[$name] = \is_string($written) && strtolower(trim($written)) === 'unlimited'
                ? []
                : Values::within($name, static fn () => self::limits($rule, $written, $rule->allowance(null)->limits));
        }
    }

    /**
     * An override goes by its place in a message, since its key may be a secret.
     *
     * @param array<array-key, mixed> $overrides
     */
    private function readOverrides(Rule $rule, array $overrides): void
    {
        [$handles, $known] = [[], []];
        foreach ($overrides as $key => $written) {
            $place = 'entry ' . (\count($handles) + 1);
            $handle = Values::within($place, static fn (): string => self::overrideKey($rule, "$key")->handle());
            if (isset($handles[$handle])) {
                throw new MisuseException("$place: an earlier override means the same key; remove one of the two");
            }
            $handles[$handle] = $rule->hasOverrides = true;
            // Many overrides have the same few limits.
            $read = static fn (): array => self::terms($rule, $written);
            $terms = $known[serialize($written)] ??= Values::within($place, $read);
            $this->table->add("override $rule->name $handle", $terms);
        }
    }

    /** @return array<array-key, mixed> */
    private function counted(mixed $map): array
    {
        $entries = Values::entries($map);
        $this->plansAndOverrides += \count($entries);
        return $this->plansAndOverrides <= self::MAX_PLANS_AND_OVERRIDES
            ? $entries
            : throw new MisuseException('the file has over ' . self::MAX_PLANS_AND_OVERRIDES . ' plans and overrides');
    }

    private static function overrideKey(Rule $rule, string $text): RuleKey
    {
        $count = \count($rule->keyParts)
            ?: throw new MisuseException('a global rule has one key; change its limit in place of an override');
        $key = new RuleKey($rule, explode('|', $text, $count));
        $isNetwork = $rule->keyParts === ['ip'] && $key->addresses === [] && Address::parse(explode('/', $text)[0]);
        return $isNetwork
            ? throw new MisuseException('an override is for one address; list each, or put the network in exempt')
            : $key;
    }

    /** @return array<string, mixed> */
    private static function terms(Rule $rule, mixed $written): array
    {
        if ($written instanceof \stdClass ? isset($written->plan) : \is_array($written) && isset($written['plan'])) {
            $plan = Values::text(Values::map($written, ['plan'])['plan'], 'plan');
            $rule->allowance($plan);
            return ['plan' => $plan];
        }
        $changes = Allowance::readChanges($written);
        $rule->allowance(null)->amended($rule->name, $changes, [], $rule->allowance(null));
        $rule->hasConcurrent = $rule->hasConcurrent || array_column($changes['set'], 'concurrent') !== [];
        return ['changes' => $changes];
    }

    /**
     * @param list<RuleLimit> $models
     * @return Labelled
     */
    private static function limits(Rule $rule, mixed $written, array $models): array
    {
        $specs = array_map(Spec::read(...), Values::oneOrMore($written, Allowance::MAX_LIMITS));
        $rule->hasConcurrent = $rule->hasConcurrent || array_column($specs, 'concurrent') !== [];
        $limits = Allowance::build($rule->name, $specs, \is_array($written) && array_is_list($written), $models);
        return array_map(static fn (RuleLimit $limit): array => [$limit->spec, $limit->label], $limits);
    }

    /** @return list<string> */
    private static function keyParts(mixed $written): array
    {
        $parts = [];
        foreach (Values::texts(Values::oneOrMore($written, 8), 'a part') as $text) {
            [$kind, $name] = array_map(trim(...), explode(':', $text, 2) + [1 => '']);
            $kinds = $name === '' ? ['ip', 'global', 'method', 'host', 'path'] : ['header', 'query', 'cookie', 'param'];
            $kind = Values::word($kind, $name === '' ? 'with no name after a colon,' : 'before a name,', $kinds);
            $parts[] = $name === '' ? $kind : "$kind:" . ($kind === 'header' ? strtolower($name) : $name);
        }
        return array_values(array_diff(array_unique($parts), ['global']));
    }

    private static function name(mixed $written, string $field): string
    {
        $name = Values::text($written ?? throw new MisuseException("the field $field is missing"), $field);
        return preg_match('/^[\w.-]{1,64}$/D', $name) === 1
            ? $name
            : throw new MisuseException(
                "$field " . Fields::quoted($name) . ': write up to 64 letters, digits, _, . and -',
            );
    }
}
