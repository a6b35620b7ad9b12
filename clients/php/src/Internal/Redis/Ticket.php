<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis;

use Ratewell\MisuseException;

/**
 * What a reservation consists of. Its text is that of docs/internals/stored-format.md, so Rust and the server can
 * settle ours, and we theirs.
 *
 * @internal
 */
final class Ticket
{
    private const PREFIX = 'rw1_';
    private const MAX_TOKEN_BYTES = 65_536;
    private const PART = '/^(\d\d?)\t([ -~]*)\t([rmn])\t([eas])\t(\d{1,13})\t(\d{1,5})\t([!-~]{0,65})\t[\w-]*\t(.*)$/D';
    private const MODES = ['e' => 0, 'a' => 1, 's' => 2];

    /**
     * @param string $text The nonce and the parts, with no checksum.
     * @param non-empty-list<Item> $items Each with its hold.
     * @param list<int> $checks Which of the caller's checks each item is from.
     * @param list<string> $labels
     * @param list<bool> $areHeld False for an item that was only checked.
     */
    private function __construct(
        private readonly string $text,
        public readonly array $items,
        private readonly array $checks,
        public readonly array $labels,
        private readonly array $areHeld,
    ) {
    }

    public static function issue(Request $request): self
    {
        [$homes, $lines] = ['', ''];
        foreach ($request->items as $place => $item) {
            $holdsNothing = $item->origin?->isLookOnly || $item->limit->isClosed();
            [$home, $mode] = [$holdsNothing ? 'n' : 'r', $item->isShadow ? 's' : 'e'];
            $fields = [$request->numbers[$place], $request->labels[$place], $home, $mode, $item->cost, $item->shard];
            $homes .= $home;
            $lines .= "\n" . implode("\t", [...$fields, $item->ending, '', $item->limit->spelledOut()]);
        }
        return self::read(bin2hex(random_bytes(16)) . "\t$homes$lines", $request->items);
    }

    public static function fromToken(#[\SensitiveParameter] string $token, KeyNames $names): self
    {
        $token = trim($token);
        $isOurs = str_starts_with($token, self::PREFIX) && strlen($token) <= self::MAX_TOKEN_BYTES;
        $whole = $isOurs ? (string) base64_decode(strtr(substr($token, 4), '-_', '+/'), true) : '';
        $text = substr($whole, 8);
        $ticket = self::checksum($text) . $text === $whole ? self::read($text, []) : throw self::unreadable();
        return max(array_column($ticket->items, 'shard')) < $names->shards ? $ticket : throw self::unreadable();
    }

    /** The same, marked as granted without Redis. */
    public function degraded(): self
    {
        $firstLineBytes = strcspn($this->text, "\n");
        $text = strtr(substr($this->text, 0, $firstLineBytes), 'r', 'p') . substr($this->text, $firstLineBytes);
        return new self($text, $this->items, $this->checks, $this->labels, $this->areHeld);
    }

    public function isDegraded(): bool
    {
        return preg_match('/^\w+\t\w*p/', $this->text) === 1;
    }

    public function token(): string
    {
        return self::PREFIX . rtrim(strtr(base64_encode(self::checksum($this->text) . $this->text), '+/', '-_'), '=');
    }

    /**
     * @param int|array<mixed>|null $cost
     * @return non-empty-list<Item>
     */
    public function toSettle(int|array|null $cost): array
    {
        /** @var positive-int $wanted */
        $wanted = max([0, ...$this->checks]) + 1;
        if (is_int($cost) && $wanted > 1) {
            throw new MisuseException("this reservation has $wanted checks; give costs, with one for each or null");
        }
        $costs = is_array($cost) ? $cost : array_fill(0, $wanted, $cost);
        if (count($costs) !== $wanted || !array_is_list($costs)) {
            throw new MisuseException(
                "costs must have one entry for each check, which is $wanted, not " . count($costs),
            );
        }
        $items = [];
        foreach ($this->items as $place => $item) {
            $actual = Item::cost($costs[$this->checks[$place]] ?? $item->cost);
            $items[] = $item->with(' actual=' . ($this->areHeld[$place] ? $actual : 0));
        }
        return $items;
    }

    /** @return list<Item> */
    public function toRenew(): array
    {
        return array_values(array_intersect_key($this->items, array_filter($this->areHeld)));
    }

    /**
     * The holds follow from all that was asked for, so a text that was altered names holds that do not exist.
     *
     * @param list<Item> $known Those of the parts, if they are at hand.
     */
    private static function read(string $text, array $known): self
    {
        $lines = explode("\n", $text);
        // Stored format 1 has only the nonce on the first line, and leaves the homes out of the holds' names.
        [$nonce, $chargedIn] = array_pad(explode("\t", array_shift($lines), 2), 2, null);
        $hasParts = $lines !== [] && count($lines) <= Request::MAX_ITEMS;
        if ($nonce === null || preg_match('/^[0-9a-f]{32}$/D', $nonce) !== 1 || !$hasParts) {
            throw self::unreadable();
        }
        [$parts, $asked] = [[], (string) hex2bin($nonce)];
        foreach ($lines as $line) {
            $part = [];
            $parts[] = preg_match(self::PART, $line, $part) === 1 ? $part : throw self::unreadable();
            [, $check, $label, $home, $mode, $cost, $shard, $ending, $limit] = $part;
            $asked .= pack('P4', (int) $check, self::MODES[$mode], (int) $cost, (int) $shard);
            $asked .= "$label\n$ending\n$limit\n" . ($chargedIn === null ? '' : $home);
        }
        $hold = substr(hash('sha256', $asked, true), 0, 16);
        [$items, $checks, $labels, $areHeld] = [[], [], [], []];
        foreach ($parts as $place => [, $check, $label, $home, $mode, $cost, $shard, $ending, $limit]) {
            $items[] = isset($known[$place]) ? $known[$place]->heldAs(bin2hex($hold)) : new Item(
                StoredLimit::fromSpelledOut($limit) ?? throw self::unreadable(),
                (int) $shard,
                $ending,
                (int) $cost,
                hold: bin2hex($hold),
                isShadow: $mode === 's',
            );
            $checks[] = (int) $check;
            $labels[] = $label;
            $areHeld[] = ($chargedIn[$place] ?? $home) !== 'n';
            $hold = self::plusOne($hold);
        }
        return new self($text, $items, $checks, $labels, $areHeld);
    }

    /** Of a big-endian number. */
    private static function plusOne(string $bytes): string
    {
        $front = rtrim($bytes, "\xff");
        $raised = $front === '' ? '' : substr($front, 0, -1) . chr(ord($front[-1]) + 1);
        return str_pad($raised, strlen($bytes), "\0");
    }

    private static function checksum(string $text): string
    {
        return substr(hash('sha256', $text), 0, 8);
    }

    /** The message does not repeat the text, which can settle a reservation. */
    private static function unreadable(): MisuseException
    {
        return new MisuseException('this is no reservation; pass the text that reserve gave, unchanged');
    }
}
