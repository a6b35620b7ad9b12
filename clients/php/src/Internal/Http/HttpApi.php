<?php

declare(strict_types=1);

namespace Ratewell\Internal\Http;

use Ratewell\Check;
use Ratewell\Decision;
use Ratewell\Internal\Api;
use Ratewell\Internal\FailurePolicy;
use Ratewell\Internal\Fields;
use Ratewell\Internal\Grant;
use Ratewell\Internal\Spool;
use Ratewell\MisuseException;
use Ratewell\Reservation;
use Ratewell\UnavailableException;
use Ratewell\Window;

/**
 * Asks a Ratewell server, and turns its responses into decisions.
 *
 * @internal
 */
final class HttpApi extends Api
{
    private const HEADERS = [
        'X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset', 'RateLimit-Policy', 'RateLimit',
        'Retry-After',
    ];

    public function __construct(
        private readonly Connection $connection,
        FailurePolicy $policy,
        private readonly Spool $spool,
    ) {
        parent::__construct($policy);
    }

    public function usage(Check $check): Decision
    {
        $fields = array_diff_key($check->jsonSerialize(), ['cost' => true, 'at' => true]);
        return $this->decision(self::read($this->post('usage', $fields, 0.0), 'allowed'));
    }

    public function grant(Check $check, Grant $grant): Decision
    {
        $fields = $check->jsonSerialize() + ['amount' => $grant->amount, 'id' => $grant->id, 'name' => $grant->name];
        return $this->decision(self::read($this->post('grant', $fields, 0.0), 'granted'));
    }

    protected function tryCall(string $operation, Check|array $checks, array $times): Decision
    {
        $fields = $checks instanceof Check ? $checks->jsonSerialize() : ['checks' => $checks];
        $response = $this->post($operation, $fields + array_map(Fields::seconds(...), $times), $times['wait'] ?? 0.0);
        // Whatever the status: a 503 with a decision is the server's policy "deny".
        $decision = $this->decision(self::read($response, 'allowed'), self::headers($response));
        if ($this->spool->takeTurn()) {
            $this->spool->drain($this->sendSettlements(...));
        }
        return $decision;
    }

    protected function trySettle(#[\SensitiveParameter] string $token, int|array|null $cost): Decision
    {
        try {
            return $this->sendSettlement($token, $cost);
        } catch (UnavailableException $error) {
            $this->spool->append([[$token, $cost]]);
            throw $error;
        }
    }

    private function sendSettlement(#[\SensitiveParameter] mixed $token, mixed $cost): Decision
    {
        $response = $this->post('settle', ['reservation' => $token, is_array($cost) ? 'costs' : 'cost' => $cost], 0.0);
        return $this->decision(self::read($response, 'allowed'));
    }

    /**
     * @param list<list<mixed>> $entries
     * @return list<list<mixed>> Those that are still to be sent.
     */
    private function sendSettlements(array $entries): array
    {
        foreach ($entries as $place => $entry) {
            if (!$this->spool->hasTime()) {
                return array_slice($entries, $place);
            }
            try {
                $this->sendSettlement($entry[0] ?? null, $entry[1] ?? null);
            } catch (MisuseException $error) {
                $this->policy->log->finding('a refused settlement is dropped from the spool: ' . $error->getMessage());
            } catch (UnavailableException) {
                return array_slice($entries, $place);
            }
        }
        return [];
    }

    protected function tryRenew(#[\SensitiveParameter] string $token, float $ttl): bool
    {
        $response = $this->post('renew', ['reservation' => $token, 'ttl' => Fields::seconds($ttl)], 0.0);
        return (self::read($response, 'renewed')['renewed'] ?? null) === true;
    }

    /** @param array<string, mixed> $fields */
    private function post(string $operation, array $fields, float $wait): Response
    {
        try {
            $body = json_encode($fields, JSON_THROW_ON_ERROR | JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES);
        } catch (\JsonException $error) {
            throw new MisuseException("a limit, a rule's name or a plan is not UTF-8", previous: $error);
        }
        return $this->connection->post("/v1/$operation", $body, $wait);
    }

    /**
     * @param string $verdict The flag that every answer of this kind has.
     * @return array<array-key, mixed>
     */
    private static function read(Response $response, string $verdict): array
    {
        $fields = self::entries(json_decode($response->body, true, 8));
        if (is_bool($fields[$verdict] ?? null)) {
            return $fields;
        }
        $status = $response->status;
        $message = "Ratewell answered $status: " . (self::text($fields['detail'] ?? null) ?? 'no decision');
        $isMisuse = $status >= 300 && $status < 500 && $status !== 408 && $status !== 429;
        throw $isMisuse ? new MisuseException($message, $status) : new UnavailableException($message, $status);
    }

    /** @return array<string, string> */
    private static function headers(Response $response): array
    {
        $headers = [];
        foreach (self::HEADERS as $name) {
            $value = $response->headers[strtolower($name)] ?? null;
            if ($value !== null) {
                $headers[$name] = $value;
            }
        }
        return $headers;
    }

    /**
     * @param array<array-key, mixed> $fields
     * @param array<string, string> $headers
     */
    private function decision(array $fields, array $headers = []): Decision
    {
        $number = static fn (mixed $value): ?int => is_int($value) ? $value : null;
        $result = fn (mixed $own): Decision => $this->decision(self::entries($own));
        $retryAfter = $number($fields['retry_after_ms'] ?? null);
        $token = self::text($fields['reservation'] ?? null);
        return new Decision(
            allowed: ($fields['allowed'] ?? null) === true,
            limit: $number($fields['limit'] ?? null) ?? 0,
            remaining: $number($fields['remaining'] ?? null) ?? 0,
            retryAfter: $retryAfter === null ? null : $retryAfter / 1e3,
            resetAfter: ($number($fields['reset_after_ms'] ?? null) ?? 0) / 1e3,
            at: $number($fields['at'] ?? null),
            degraded: ($fields['degraded'] ?? null) === true,
            name: self::text($fields['name'] ?? null),
            results: array_map($result, array_values(self::entries($fields['results'] ?? null))),
            headers: $headers,
            used: $number($fields['used'] ?? null) ?? 0,
            reason: self::text($fields['reason'] ?? null),
            reservation: $token === null ? null : new Reservation($this, $token),
            settled: ($fields['settled'] ?? null) === true,
            overage: $number($fields['overage'] ?? null),
            credits: $number($fields['credits'] ?? null),
            history: isset($fields['history'])
                ? array_map(self::window(...), array_values(self::entries($fields['history'])))
                : null,
            granted: ($fields['granted'] ?? null) === true,
        );
    }

    private static function window(mixed $fields): Window
    {
        $number = static fn (string $name): int => (int) (self::entries($fields)[$name] ?? 0);
        return new Window($number('from'), $number('to'), $number('used'), $number('overage'), $number('credits_used'));
    }

    /** @return array<array-key, mixed> */
    private static function entries(mixed $value): array
    {
        return is_array($value) ? $value : [];
    }

    private static function text(mixed $value): ?string
    {
        return is_string($value) ? $value : null;
    }
}
