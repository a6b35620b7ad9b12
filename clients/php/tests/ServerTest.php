<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;

/** What only a client of the server has. */
final class ServerTest extends TestCase
{
    use Misuse;

    private Client $client;

    protected function setUp(): void
    {
        $this->client = Backend::fresh('http');
    }

    public function testRules(): void
    {
        $login = $this->client->rule('login');
        $both = $this->client->allowAll($login->on('203.0.113.7'), $this->client->limiter('0/s')->on('a'));
        $this->assertSame([false, [true, false]], [$both->allowed, array_column($both->results, 'allowed')]);
        $this->assertSame(4, $login->allow('203.0.113.7')->remaining);
        $this->assertSame(95, $this->client->rule('export')->allow(['203.0.113.7', 1])->remaining);
    }

    public function testMisuse(): void
    {
        $url = Backend::server('http')->url;
        $this->assertMisuse([
            'unknown plan' => fn () => $this->client->rule('api', plan: 'gold')->allow('a'),
            'no rule' => fn () => $this->client->rule('nope')->allow('a'),
            'is wrong' => fn () => (new Client($url, 'x', 30))->limiter('1/s')->allow('a'),
            'printable' => fn () => new Client($url, "a\r\nb: c"),
            'URL' => fn () => new Client('localhost:8080'),
            'timeout' => fn () => new Client(timeout: NAN),
            'readable' => fn () => new Client('https://localhost', caFile: __DIR__),
            'https://' => fn () => new Client($url, caFile: __FILE__),
        ]);
        $this->assertStringNotContainsString(Backend::TOKEN, print_r($this->client, true));
    }

    public function testAnUntrustedCertificateIsNamedAndAnAuthorityCanBeGiven(): void
    {
        $folder = Process::folder();
        $key = openssl_pkey_new(['private_key_bits' => 2048]);
        $certificate = openssl_csr_sign(openssl_csr_new(['commonName' => '127.0.0.1'], $key), null, $key, 1);
        openssl_x509_export_to_file($certificate, "$folder/ca.pem");
        openssl_pkey_export_to_file($key, "$folder/key.pem");
        [$port, $upstream] = [Process::freePort(), Backend::server('http')->url];
        $temporary = implode(array_map(fn ($use) => "{$use}_temp_path .;", [
            'client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi',
        ]));
        file_put_contents("$folder/nginx.conf", "daemon off; master_process off; pid pid; events {}
            http { access_log off; $temporary server { listen 127.0.0.1:$port ssl;
            ssl_certificate ca.pem; ssl_certificate_key key.pem; location / { proxy_pass $upstream; } } }");
        $proxy = new Process(['nginx', '-e', 'stderr', '-p', $folder, '-c', 'nginx.conf'], $port);
        $allow = fn (string $host, ?string $caFile) => (
            new Client("https://$host:$proxy->port", Backend::TOKEN, 30, caFile: $caFile)
        )->limiter('9/h')->allow('a');

        $this->assertSame(8, $allow('127.0.0.1', "$folder/ca.pem")->remaining);
        $this->assertMisuse([
            'certificate is not trusted' => fn () => $allow('127.0.0.1', null),
            'did not match' => fn () => $allow('localhost', "$folder/ca.pem"),
        ]);
    }

    public function testADateBringsItsZone(): void
    {
        $tokyo = new \DateTimeZone('Asia/Tokyo');
        $rule = $this->client->rule('api', anchor: new \DateTimeImmutable('2026-03-01', $tokyo));
        $monthly = $rule->allow('acme')->results[1];
        $renewal = new \DateTimeImmutable('first day of next month midnight', $tokyo);
        $this->assertEqualsWithDelta($renewal->getTimestamp(), $monthly->at / 1e6 + $monthly->resetAfter, 0.01);
    }

    public function testAChangeOfPlanKeepsTheUsage(): void
    {
        $this->client->rule('api', anchor: new \DateTimeImmutable('-1 day'))->allow('acme', 15);
        $monthly = $this->client->rule('api', plan: 'pro', timezone: '+09:00')->allow('acme')->results[1];
        $this->assertSame([1_000_000, 16], [$monthly->limit, $monthly->used]);
    }

    public function testSixteenProcessesGetExactlyTheLimit(): void
    {
        $code = 'require $argv[1]; $admitted = 0;
            $limiter = (new Ratewell\Client($argv[2], "sesame", 30, Ratewell\OnFailure::Throw))->limiter("100/d");
            fgets(STDIN);
            for ($sent = 0; $sent < 25; $sent++) { $admitted += (int) $limiter->allow("shared")->allowed; }
            echo $admitted;';
        $command = [PHP_BINARY, '-r', $code, __DIR__ . '/../autoload.php', Backend::server('http')->url];
        [$handles, $pipes] = [[], []];
        for ($nth = 0; $nth < 16; $nth++) {
            $handles[] = proc_open($command, [['pipe', 'r'], ['pipe', 'w']], $pipes[$nth]);
        }
        array_map(fn ($own) => fclose($own[0]), $pipes);
        $this->assertSame(100, array_sum(array_map(fn ($own) => (int) stream_get_contents($own[1]), $pipes)));
        $this->assertSame(array_fill(0, 16, 0), array_map('proc_close', $handles));
    }
}
