<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

/**
 * The rate-limit headers of a decision. Twin of http/headers.rs, held to it by a test against the server.
 *
 * @internal
 */
final class Headers implements HasHeaders
{
    private const MAX_LISTED = 8;
    private const FAMILIES = [
        'x-ratelimit' => ['X-RateLimit-Limit', 'X-RateLimit-Remaining', 'X-RateLimit-Reset'],
        'draft-10' => ['RateLimit-Policy', 'RateLimit'],
    ];

    /**
     * @param list<StoredLimit> $limits
     * @param list<string> $labels
     * @param list<string> $families
     */
    public function __construct(
        private readonly Reply $reply,
        private readonly array $limits,
        private readonly array $labels,
        private readonly array $families = ['x-ratelimit', 'draft-10'],
    ) {
    }

    /** A client is told nothing of shadows. Null if there is nothing else. */
    public static function of(Request $request, Reply $reply): ?self
    {
        $shown = array_filter($request->items, static fn (Item $item): bool => !$item->isShadow);
        $ofRules = array_column(array_filter(array_column($shown, 'origin')), 'headers');
        $families = $ofRules === [] ? array_keys(self::FAMILIES) : array_merge(...$ofRules);
        $enforced = new Reply($reply->verdict, array_values(array_intersect_key($reply->results, $shown)));
        $labels = array_values(array_intersect_key($request->labels, $shown));
        return $shown === [] ? null : new self($enforced, array_column($shown, 'limit'), $labels, $families);
    }

    public function toArray(): array
    {
        [$reply, $limits] = [$this->reply, $this->limits];
        $policies = [];
        $states = [];
        foreach (self::listed($reply->results, $limits, $this->labels) as $place => $label) {
            $result = $reply->results[$place];
            $name = '"' . addcslashes($label, '"\\') . '"';
            $isConcurrent = $limits[$place]->isConcurrent;
            $hasRetry = $result->allowed === 0 && $result->retryAfter !== Result::NEVER;
            $wait = self::seconds($hasRetry ? $result->retryAfter : $result->resetAfter);
            $policies[] = "$name;q=$result->limit;"
                . ($isConcurrent ? 'qu="concurrent-requests"' : 'w=' . self::seconds($result->window));
            // Slots come back when work ends, and at no time that we know.
            $states[] = "$name;r=$result->remaining" . ($isConcurrent && $result->allowed === 1 ? '' : ";t=$wait");
        }
        $verdict = $reply->verdict;
        $headers = [
            'X-RateLimit-Limit' => (string) $verdict->limit,
            'X-RateLimit-Remaining' => (string) $verdict->remaining,
            'X-RateLimit-Reset' => (string) self::seconds($verdict->at + $verdict->resetAfter),
            'RateLimit-Policy' => implode(', ', $policies),
            'RateLimit' => implode(', ', $states),
        ];
        foreach (array_diff_key(self::FAMILIES, array_flip($this->families)) as $unwanted) {
            $headers = array_diff_key($headers, array_flip($unwanted));
        }
        if ($verdict->allowed === 0 && $verdict->retryAfter !== Result::NEVER) {
            $headers['Retry-After'] = (string) max(1, self::seconds($verdict->retryAfter));
        }
        return $headers;
    }

    /**
     * Of a limit that a request has on several keys, the tightest is listed. Different limits of one name are told
     * apart as `name`, `name~2` and so on.
     *
     * @param list<Result> $results
     * @param list<StoredLimit> $limits
     * @param list<string> $labels
     * @return array<int, string> The name of each one to list, by its place.
     */
    private static function listed(array $results, array $limits, array $labels): array
    {
        if (\count($results) === 1) {
            return $labels;
        }
        [$tightest, $names, $namesakes] = [[], [], []];
        foreach ($results as $place => $result) {
            [$limit, $label] = [$limits[$place]->spelledOut(), $labels[$place]];
            if ($result->failure !== null) {
                continue;
            }
            if (!isset($tightest[$limit])) {
                $namesakes[$label] = ($namesakes[$label] ?? 0) + 1;
                $names[$limit] = $label . ($namesakes[$label] > 1 ? "~$namesakes[$label]" : '');
                $tightest[$limit] = $place;
            } elseif ($result->slack() < $results[$tightest[$limit]]->slack()) {
                $tightest[$limit] = $place;
            }
        }
        $listed = array_combine($tightest, $names);
        if (count($listed) > self::MAX_LISTED) {
            uksort($listed, static fn (int $a, int $b): int => $results[$a]->slack() <=> $results[$b]->slack());
        }
        return array_slice($listed, 0, self::MAX_LISTED, preserve_keys: true);
    }

    private static function seconds(int $micros): int
    {
        return intdiv($micros + 999_999, 1_000_000);
    }
}
