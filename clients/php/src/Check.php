<?php

declare(strict_types=1);

namespace Ratewell;

use Ratewell\Internal\NamedRule;
use Ratewell\Internal\Visitor;

/** One limit or rule on one key, for Client::allowAll(). Limiter::on() makes it. Its properties are internal. */
final class Check implements \JsonSerializable
{
    private const MAX_KEY_BYTES = 4096;

    /**
     * @internal
     * @param string|int|list<string|int> $key
     * @param ?Visitor $visitor From middleware.
     * @param bool $isAsMiddleware Whether the key is counted as every language's middleware counts it.
     */
    public function __construct(
        public readonly Limit|NamedRule $under,
        public readonly string|int|array $key,
        public readonly ?int $cost = null,
        public readonly ?int $at = null,
        public readonly ?Visitor $visitor = null,
        private readonly bool $isAsMiddleware = false,
    ) {
    }

    /** @return array<string, mixed> */
    public function jsonSerialize(): array
    {
        $under = $this->under instanceof Limit ? ['limit' => $this->under] : $this->under->fields();
        $preflight = $this->visitor?->isPreflight ? ['preflight' => true] : [];
        $secret = $this->isSecret() ? ['secret' => true] : [];
        return ['key' => $this->key(), 'cost' => $this->cost, 'at' => $this->at] + $under + $preflight + $secret;
    }

    /** @internal Whether only the key's hash may reach Redis. For a rule, the rules file says that. */
    public function isSecret(): bool
    {
        return $this->isAsMiddleware && $this->under instanceof Limit && $this->key !== '';
    }

    /** @internal Whether the cost is more than the limit can ever hold, as under a limit of 0. */
    public function isTooCostly(): bool
    {
        $limit = $this->under instanceof Limit && !$this->visitor?->isPreflight ? $this->under->stored() : null;
        return $limit?->isTooSmallFor($this->cost ?? 1) ?? false;
    }

    /** @internal */
    public function name(): string
    {
        return $this->under instanceof Limit ? $this->under->label() : $this->under->name;
    }

    /** @internal A preflight is counted apart, with no lock-out. */
    public function canLockOut(): bool
    {
        return $this->under instanceof Limit && $this->under->hasLockout() && !$this->visitor?->isPreflight;
    }

    /**
     * @internal The key as the server's API takes it.
     * @return string|array<array-key, mixed>
     */
    public function key(): string|array
    {
        return \is_array($this->key) ? array_map($this->sendable(...), $this->key) : $this->sendable($this->key);
    }

    /**
     * Keys often come from a request. One that is too long or is not UTF-8 is hashed, so that it is still limited.
     *
     * @return string|array{ip: string, missing: true}
     */
    private function sendable(string|int $key): string|array
    {
        $key = (string) $key;
        if ($key === '' && $this->visitor !== null) {
            // No header can hold a NUL, so no client can send a value that lands among the addresses.
            return $this->under instanceof NamedRule
                ? ['ip' => $this->visitor->address(), 'missing' => true]
                : "\0ip:" . $this->visitor->network();
        }
        $key = $this->isSecret() ? "s:$key" : $key;
        $fits = \strlen($key) <= self::MAX_KEY_BYTES && \preg_match('//u', $key) === 1;
        return $fits ? $key : "\0sha256:" . hash('sha256', $key);
    }
}
