<?php

declare(strict_types=1);

namespace Ratewell\Internal\Http;

use Ratewell\UnavailableException;

/**
 * One request and its response, under one deadline however slowly the bytes come.
 *
 * @internal
 */
final class Exchange
{
    private const MAX_RESPONSE_BYTES = 1 << 20;

    private string $received = '';
    private int $consumed = 0;

    /**
     * @param resource $socket
     * @param float $deadline In seconds on hrtime()'s clock.
     */
    public function __construct(private $socket, private readonly float $deadline)
    {
    }

    public function run(#[\SensitiveParameter] string $request): Response
    {
        $this->limitWait();
        if (fwrite($this->socket, $request) !== strlen($request)) {
            throw new UnavailableException('the request could not be sent to Ratewell');
        }
        $status = [];
        if (preg_match('~^HTTP/1\.[01] (\d{3})~', $this->line(), $status) !== 1) {
            throw new UnavailableException(
                "Ratewell's address answered with something other than HTTP; for Redis, use Client::redis()",
                isSetupFault: true,
            );
        }
        $headers = $this->headers();
        if (array_key_exists('transfer-encoding', $headers)) {
            return new Response((int) $status[1], $headers, $this->chunks());
        }
        $length = $headers['content-length'] ?? null;
        if ($length === null) {
            $headers['connection'] = 'close';
        }
        return new Response((int) $status[1], $headers, $this->bytes((int) $length));
    }

    /** @return array<string, string> */
    private function headers(): array
    {
        $headers = [];
        while (($line = $this->line()) !== '') {
            $halves = explode(':', $line, 2);
            $headers[strtolower($halves[0])] = trim($halves[1] ?? '');
        }
        return $headers;
    }

    /** Ratewell sends a length, but a proxy in front of it may not. */
    private function chunks(): string
    {
        $body = '';
        while (($chunk = $this->bytes(intval($this->line(), 16))) !== '') {
            $body .= $chunk;
            $this->line();
        }
        $this->headers();
        return $body;
    }

    private function line(): string
    {
        while (strpos($this->received, "\r\n", $this->consumed) === false) {
            $this->receive();
        }
        $end = (int) strpos($this->received, "\r\n", $this->consumed);
        return substr($this->bytes($end + 2 - $this->consumed), 0, -2);
    }

    private function bytes(int $count): string
    {
        $count = max(0, $count);
        while (strlen($this->received) - $this->consumed < $count) {
            $this->receive();
        }
        $this->consumed += $count;
        return substr($this->received, $this->consumed - $count, $count);
    }

    private function receive(): void
    {
        $this->limitWait();
        $more = (string) fread($this->socket, 8192);
        if ($more === '' && feof($this->socket)) {
            throw new UnavailableException('Ratewell closed the connection before it had answered');
        }
        $this->received .= $more;
        if (strlen($this->received) > self::MAX_RESPONSE_BYTES) {
            throw new UnavailableException("Ratewell's address answered with over 1 MiB");
        }
    }

    private function limitWait(): void
    {
        $micros = (int) (($this->deadline - (float) hrtime(true) / 1e9) * 1e6);
        if ($micros <= 0) {
            throw new UnavailableException('Ratewell did not answer in time');
        }
        stream_set_timeout($this->socket, intdiv($micros, 1_000_000), $micros % 1_000_000);
    }
}
