<?php

declare(strict_types=1);

namespace Ratewell;

use Ratewell\Internal\Api;

/**
 * Work in progress, whose estimate is charged and whose slots are held. If it is not settled by the time PHP destroys
 * it, it settles itself at the estimate. A settlement that fails is kept, and a later request sends it.
 */
final class Reservation
{
    /** @var ?array{cost: int|list<?int>|null} What is yet to be settled at, or null if nothing is. */
    private ?array $owed;
    private readonly int|false $process;

    /**
     * @internal
     * @param ?string $token Null if there was no answer, and so nothing is held that we know of.
     * @param bool $isOurs Otherwise the work may be another process's, and destroying this settles nothing.
     */
    public function __construct(
        private readonly Api $api,
        #[\SensitiveParameter] private readonly ?string $token,
        bool $isOurs = true,
    ) {
        $this->owed = $isOurs ? ['cost' => null] : null;
        $this->process = getmypid();
    }

    public function __destruct()
    {
        $this->finish();
    }

    /** @return array<string, mixed> */
    public function __serialize(): array
    {
        throw new MisuseException('a reservation cannot be serialized; pass on its intoToken()');
    }

    /** @return array<string, bool> Without the token. */
    public function __debugInfo(): array
    {
        return ['open' => $this->owed !== null];
    }

    /**
     * Ends it at its actual cost, and gives the usage afterwards. It is safe to repeat.
     *
     * @param int|list<?int>|null $cost One for each check if there are several. Null is as reserved.
     */
    public function settle(int|array|null $cost = null): Decision
    {
        $before = $this->owed;
        $this->owed = ['cost' => $cost];
        try {
            return $this->settleOwed();
        } catch (MisuseException $error) {
            $this->owed = $before;
            throw $error;
        }
    }

    /** Makes it last for $ttl seconds from now. False if it has expired, and null if there was no answer. */
    public function renew(float $ttl = 60.0): ?bool
    {
        return $this->token === null ? null : $this->api->renew($this->token, $ttl);
    }

    /** Hands it over as text, for Client::reservation() in another process. This object then settles nothing. */
    public function intoToken(): ?string
    {
        $this->owed = null;
        return $this->token;
    }

    /** @internal Settles what is still owed, and throws nothing. A forked child leaves that to its parent. */
    public function finish(): void
    {
        try {
            if ($this->owed !== null && $this->process === getmypid()) {
                $this->settleOwed();
            }
        } catch (RatewellException) {
            // The spool has it.
            $this->owed = null;
        }
    }

    private function settleOwed(): Decision
    {
        if ($this->token === null) {
            return new Decision(allowed: true, degraded: true, failure: 'the reserve call got no answer');
        }
        [$cost, $this->owed] = [$this->owed['cost'] ?? null, null];
        return $this->api->settle($this->token, $cost);
    }
}
