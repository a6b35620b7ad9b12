<?php

declare(strict_types=1);

namespace Ratewell\Internal\Rules;

use Ratewell\Internal\Address;
use Ratewell\Internal\Redis\KeyNames;
use Ratewell\MisuseException;

/**
 * A rule's key, put together from the values that a caller gives. Twin of keying/from_values.rs and http/key.rs, held
 * to them by spec/rules.json.
 *
 * @internal
 */
final class RuleKey
{
    private const MAX_PLAIN_BYTES = 200;
    private const MAX_JOINED_BYTES = 1_024;
    private const MIN_BYTES_TO_HINT = 16;

    public bool $isSecret = false;
    /** @var list<Address> The addresses among its values. */
    public array $addresses = [];
    /** Whether an address stands in for a value that the client should have sent. */
    public bool $lacksValue = false;
    private string $bytes = '';
    /** @var list<array{string, string}> Each part's tag and value. */
    private array $parts = [];

    /**
     * @param string|array<array-key, mixed> $given As Check::key() gives it.
     * @param bool $asSent Leaves credentials as they are spelled, which is how stored format 1 can name them.
     */
    public function __construct(private readonly Rule $rule, string|array $given, private readonly bool $asSent = false)
    {
        /** @var list<string|array{ip: string}> $values */
        $values = \is_array($given) && array_is_list($given) ? $given : [$given];
        if (\count($values) !== \count($rule->keyParts) && $rule->keyParts !== []) {
            $parts = implode(', ', $rule->keyParts);
            throw new MisuseException("key needs one value for each of this rule's parts: [$parts]");
        }
        foreach ($rule->keyParts as $place => $part) {
            $value = $values[$place];
            $this->lacksValue = $this->lacksValue || (\is_array($value) && $part !== 'ip');
            match (true) {
                $value === '' => throw new MisuseException('key must be a whole number, or a string that is not empty'),
                \is_array($value) => $this->addClient($value['ip']),
                $part === 'ip' => $this->addClient($value),
                default => $this->addValue($part, $value),
            };
        }
    }

    public function text(): string
    {
        return $this->bytes === '' ? 'global' : $this->bytes;
    }

    /** The start of its handle. A secret's has its CRC and its hash there, and its masked text after them. */
    public function handle(): string
    {
        return $this->handleWith('');
    }

    public function wholeHandle(): string
    {
        $masked = [];
        foreach ($this->parts as [$tag, $value]) {
            $hint = \strlen($value) >= self::MIN_BYTES_TO_HINT ? substr($value, 0, 4) : '';
            $masked[] = match (true) {
                \strlen($value) > self::MAX_PLAIN_BYTES => '(long)#' . substr(hash('sha256', "$tag$value"), 0, 6),
                $tag === 's:' => "$hint***#" . substr(hash('sha256', $value), 0, 6),
                default => $value,
            };
        }
        return $this->handleWith(implode(' | ', $masked));
    }

    private function handleWith(string $masked): string
    {
        $hashed = pack('n', KeyNames::crc16($this->bytes)) . substr(hash('sha256', $this->bytes, true), 0, 16);
        $base64 = rtrim(strtr(base64_encode($this->isSecret ? $hashed . $masked : $this->bytes), '+/', '-_'), '=');
        return ($this->isSecret ? 'h' : 'p') . $base64;
    }

    /** The address, if that is the key's only part. */
    public function client(): ?Address
    {
        return \count($this->rule->keyParts) === 1 ? $this->addresses[0] ?? null : null;
    }

    private function addClient(string $text): void
    {
        $address = Address::parse(explode('/', $text)[0]);
        $key = $address?->key($this->rule->ipv6Prefix);
        if ($address === null || (str_contains($text, '/') && $key !== strtolower($text))) {
            $this->add('n:', $text);
            return;
        }
        $this->addresses[] = $address;
        $this->add('ip:', (string) $key);
    }

    private function addValue(string $part, string $value): void
    {
        $kind = explode(':', $part)[0];
        $isSecret = \in_array($kind, ['header', 'query', 'cookie'], true);
        $isCredential = $part === 'header:authorization' || $part === 'header:proxy-authorization';
        $value = match ($kind) {
            'method' => strtoupper($value) === 'HEAD' ? 'GET' : strtoupper($value),
            'host' => strtolower((string) preg_replace('/^(\[.*?\]|[^:]*?)\.?(:.*)?$/sD', '$1', trim($value))),
            'path' => self::normalPath($value),
            'param' => self::decoded($value),
            default => $isCredential && !$this->asSent ? self::usualSpelling($value) : $value,
        };
        $ignoresCase = ($kind === 'path' || $kind === 'param') && !$this->rule->isCaseSensitive;
        $this->isSecret = $this->isSecret || $isSecret;
        $this->add($isSecret ? 's:' : 'v:', $ignoresCase ? strtolower($value) : $value);
    }

    private function add(string $tag, string $value): void
    {
        $hashed = static fn (string $text): string => 'h:' . substr(hash('sha256', $text), 0, 32);
        $before = \strlen($this->bytes) > self::MAX_JOINED_BYTES ? $hashed($this->bytes) : $this->bytes;
        $part = \strlen($value) > self::MAX_PLAIN_BYTES ? $hashed("$tag$value") : $tag . addcslashes($value, '|\\');
        $this->bytes = $before === '' ? $part : "$before|$part";
        $this->parts[] = [$tag, $value];
    }

    private static function normalPath(string $target): string
    {
        $path = (string) preg_replace(['/[?#].*/s', '~^https?://[^/]*~i'], '', $target);
        /** @var list<string> $kept */
        $kept = [];
        foreach (explode('/', self::decoded($path)) as $segment) {
            if ($segment === '..') {
                array_pop($kept);
            } elseif ($segment !== '' && $segment !== '.') {
                $kept[] = $segment;
            }
        }
        return '/' . implode('/', $kept);
    }

    /** Gives each byte one spelling: itself, or an escape where it would change how a path splits. */
    private static function decoded(string $path): string
    {
        $spelled = static fn (string $segment): string
            => strtr(rawurldecode($segment), ['/' => '%2F', '%' => '%25', '?' => '%3F', '#' => '%23']);
        return implode('/', array_map($spelled, explode('/', $path)));
    }

    /** Backends ignore the scheme's case, the spaces after it, and Base64's padding. */
    private static function usualSpelling(string $credential): string
    {
        $words = preg_split('/\s+/', trim($credential), 2) ?: [];
        if (\count($words) !== 2) {
            return $credential;
        }
        $scheme = ucfirst(strtolower($words[0]));
        return "$scheme " . ($scheme === 'Basic' ? base64_encode((string) base64_decode($words[1])) : $words[1]);
    }
}
