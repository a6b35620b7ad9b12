<?php

declare(strict_types=1);

namespace Ratewell\Internal\Http;

use Ratewell\Internal\Breaker;
use Ratewell\MisuseException;
use Ratewell\UnavailableException;

/**
 * HTTP over a persistent stream socket, which FPM keeps between requests; curl's connections it does not.
 * A request is never sent twice. A socket is kept only after a whole response, so no caller reads another's.
 *
 * @internal
 */
final class Connection
{
    private const URL = '~^(https?)://([\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?((?:/[\w.\~%-]*)*)$~iD';
    private const MAX_TIMEOUT = 60.0;
    private const MAX_WAIT = 60.0;

    /** @var resource|null The socket whose response is still to come. */
    private static $awaited = null;
    private static bool $guardsShutdown = false;

    private readonly string $address;
    private readonly string $pathPrefix;
    private readonly string $headerLines;
    private readonly Breaker $breaker;
    /** The first warning of the present call. For a failure of TLS, PHP gives the cause nowhere else. */
    private ?string $warning = null;

    public function __construct(
        #[\SensitiveParameter] string $url,
        #[\SensitiveParameter] ?string $token,
        private readonly float $timeout,
        private readonly ?string $caFile,
    ) {
        $parts = [];
        if (preg_match(self::URL, $url, $parts) !== 1) {
            throw new MisuseException(
                'the URL must look like http://127.0.0.1:8080, with no user or query; for Redis, use Client::redis()',
            );
        }
        $token = $token === null ? null : trim($token);
        if ($token !== null && preg_match('/^[ -~]+$/D', $token) !== 1) {
            throw new MisuseException('the token must be one or more printable ASCII characters');
        }
        if (!($timeout > 0 && $timeout <= self::MAX_TIMEOUT)) {
            throw new MisuseException('the timeout must be above 0 and at most 60 seconds');
        }
        [, $scheme, $host, $port, $path] = $parts;
        $secure = strtolower($scheme) === 'https';
        if ($caFile !== null && !($secure && is_file($caFile) && is_readable($caFile))) {
            throw new MisuseException($secure ? 'caFile must name a readable file' : 'caFile needs an https:// URL');
        }
        $this->address = ($secure ? 'tls' : 'tcp') . "://$host:" . ($port !== '' ? $port : ($secure ? '443' : '80'));
        $this->breaker = new Breaker();
        $this->pathPrefix = rtrim($path, '/');
        $this->headerLines = "Host: $host" . ($port !== '' ? ":$port" : '')
            . "\r\nContent-Type: application/json\r\n"
            . ($token === null ? '' : "Authorization: Bearer $token\r\n");
    }

    /** @return array<string, string|float> Without the token. */
    public function __debugInfo(): array
    {
        return ['address' => $this->address, 'timeout' => $this->timeout];
    }

    /** @param float $wait Seconds that the server may take, beyond the timeout. It refuses a longer one at once. */
    public function post(string $path, string $body, float $wait = 0.0): Response
    {
        $this->breaker->check($this->address);
        $start = hrtime(true);
        $deadline = (float) $start / 1e9 + $this->timeout + ($wait > 0 ? min($wait, self::MAX_WAIT) : 0.0);
        $request = "POST $this->pathPrefix$path HTTP/1.1\r\n$this->headerLines"
            . 'Content-Length: ' . strlen($body) . "\r\n\r\n$body";
        // Frameworks turn the warnings of a failing socket into exceptions of their own.
        $this->warning = null;
        set_error_handler(function (int $_level, string $message): bool {
            $this->warning ??= $message;
            return true;
        });
        try {
            $socket = $this->open();
            self::await($socket);
            $response = (new Exchange($socket, $deadline))->run($request);
            if (strtolower($response->headers['connection'] ?? '') !== 'close') {
                self::$awaited = null;
            }
            return $response;
        } catch (UnavailableException $error) {
            $this->breaker->note($this->address, $error, $start);
            throw $error;
        } finally {
            self::closeAwaited();
            restore_error_handler();
        }
    }

    /** @return resource */
    private function open()
    {
        $socket = $this->connect();
        stream_set_blocking($socket, false);
        $isStale = fread($socket, 1) !== '' || feof($socket);
        stream_set_blocking($socket, true);
        if (!$isStale) {
            return $socket;
        }
        fclose($socket);
        return $this->connect();
    }

    /** @return resource */
    private function connect()
    {
        // PHP finds a persistent socket by its whole address. The process id keeps a forked child off its parent's,
        // and the authority keeps a client off a socket that it would not have trusted.
        $name = "$this->address/ratewell-" . (int) getmypid() . '-' . md5((string) $this->caFile);
        $trust = $this->caFile === null ? [] : ['ssl' => ['cafile' => $this->caFile]];
        $context = stream_context_create(['socket' => ['tcp_nodelay' => true]] + $trust);
        [$code, $cause, $flags] = [0, '', STREAM_CLIENT_CONNECT | STREAM_CLIENT_PERSISTENT];
        $socket = stream_socket_client($name, $code, $cause, $this->timeout, $flags, $context);
        if ($socket === false) {
            $cause = $cause ?: $this->tlsFault();
            $isDistrusted = preg_match('/certificate verify failed|Peer certificate/', $cause) === 1;
            $message = "cannot connect to Ratewell at $this->address: $cause";
            throw new UnavailableException($message, isSetupFault: $isDistrusted);
        }
        return $socket;
    }

    private function tlsFault(): string
    {
        $fault = strtr(str_replace('stream_socket_client(): ', '', (string) $this->warning), "\n", ' ');
        return "$fault; if its certificate is not trusted because the authority is your own, pass caFile";
    }

    /** @param resource $socket */
    private static function await($socket): void
    {
        self::$awaited = $socket;
        // A fatal error or exit() skips `finally`, and the socket would outlive it with a response on its way.
        if (!self::$guardsShutdown) {
            self::$guardsShutdown = true;
            register_shutdown_function(self::closeAwaited(...));
        }
    }

    private static function closeAwaited(): void
    {
        if (is_resource(self::$awaited)) {
            fclose(self::$awaited);
        }
        self::$awaited = null;
    }
}
