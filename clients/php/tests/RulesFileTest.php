<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use PHPUnit\Framework\TestCase;
use Ratewell\Client;
use Ratewell\MisuseException;
use Symfony\Component\Yaml\Yaml;

/** How PHP reads a rules file. */
final class RulesFileTest extends TestCase
{
    private const YAML = <<<'YAML'
        ---
        # The plans of the café.
        rules:
          - name: api
            match: {path: /api/**}
            key: header:X-Api-Key
            limit: &usual
              - 1_000 per Hour
              - {rate: 90/month, anchor: 2026-01-31, timezone: +09:00}
            plans: {2024: 50/h, same: *usual}
            overrides:
              007: 7/h
              1e3: 8/h
              2026-01-02: 9/h
              "no": 10/h
              12345678901234567890123: 11/h

        YAML;

    private static function saved(string $text, string $name = 'rules.yaml'): string
    {
        file_put_contents($file = Process::folder() . "/$name", $text);
        return $file;
    }

    private static function client(string|array $rules, ?string $spool = null): Client
    {
        return Backend::fresh('phpredis', rules: $rules, spool: $spool ?? Process::folder());
    }

    private function refusal(string|array $rules): string
    {
        try {
            self::client($rules);
        } catch (MisuseException $error) {
            return $error->getMessage();
        }
        $this->fail('it was taken: ' . (is_string($rules) ? file_get_contents($rules) : json_encode($rules)));
    }

    public function testAFileMeansWhatItDoesToTheServerHoweverItIsSaved(): void
    {
        $text = self::YAML;
        $texts = [
            $text, "\u{feff}$text", str_replace("\n", "\r\n", $text), str_replace("\n", "  \n\n", $text), rtrim($text),
            "\xff\xfe" . iconv('UTF-8', 'UTF-16LE', $text), "# Ours.\n\n$text", "# Ours.\r\n\r\n$text",
        ];
        $keys = ['007' => 7, 7 => 1000, '1e3' => 8, 1000 => 1000, '2026-01-02' => 9, 'no' => 10];
        foreach (array_map(self::saved(...), $texts) as $nth => $file) {
            $direct = self::client($file);
            Backend::server('phpredis', '--rules', $file);
            foreach ($keys + ['12345678901234567890123' => 11] as $key => $limit) {
                [$ours, $theirs] = array_map(
                    fn ($client) => $client->rule('api')->allow($key)->results,
                    [$direct, Backend::throughServer('phpredis')],
                );
                $got = [$ours[0]->limit, $theirs[0]->limit, $theirs[1]->used];
                $this->assertSame([$limit, $limit, 2], $got, "$nth $key");
                $this->assertEqualsWithDelta($theirs[1]->resetAfter, $ours[1]->resetAfter, 60);
            }
            $this->assertSame(50, $direct->rule('api', plan: '2024')->allow('acme')->limit);
        }
    }

    public function testEachBadFileIsRefusedWithItsRuleAndField(): void
    {
        $errors = json_decode(file_get_contents(__DIR__ . '/../../../spec/rules.json'), true)['errors'];
        foreach ($errors as ['file' => $rules, 'words' => $words]) {
            $json = self::saved(json_encode($rules), 'rules.json');
            $yaml = self::saved(Yaml::dump($rules, 9, 2, Yaml::DUMP_EMPTY_ARRAY_AS_SEQUENCE));
            foreach ([$rules, $json, $yaml] as $form) {
                $message = $this->refusal($form);
                array_map(fn ($word) => $this->assertStringContainsString($word, $message), $words);
            }
            exec(escapeshellarg(Process::binary()) . " validate $json 2>&1", $lines, $status);
            $this->assertSame(1, $status, json_encode($rules));
        }
    }

    public function testAFileThatCannotBeReadSaysWhyAndShowsNoKey(): void
    {
        $start = "rules:\n  - name: api\n    key: header:key\n    limit: 1/s\n    overrides:\n";
        $causes = [
            'no such rules file' => '/nowhere/rules.yaml',
            'cannot be read' => Process::folder(),
            'rules' => self::saved(''),
            'line 6' => self::saved("$start\tsesame: 2/s\n"),
            'Duplicate key' => self::saved("$start      sesame: 2/s\n      sesame: 3/s\n"),
            'overrides: entry 1' => self::saved("$start      sesame: fast\n"),
            'larger than 16 MiB' => self::saved(str_repeat('#', 17 << 20)),
        ];
        foreach ($causes as $cause => $file) {
            $this->assertStringContainsString($cause, $this->refusal($file));
            $this->assertStringNotContainsString('sesame', $this->refusal($file));
        }
    }

    public function testAFileIsParsedOnceForAllRequestsAndAgainWhenItChanges(): void
    {
        $file = self::saved('rules: [{name: api, limit: 5/h}]');
        $request = <<<'PHP'
            [, $loader, $port, $file, $spool] = $argv;
            require $loader;
            $redis = new Predis\Client(['port' => $port]);
            $client = Ratewell\Client::redis($redis, spool: $spool, timeout: 30, rules: $file);
            echo $client->rule('api')->peek('a')->limit;
            echo class_exists(Symfony\Component\Yaml\Yaml::class, false) ? ' parsed' : '';
            PHP;
        $port = (string) Backend::nodes('predis')[0]->port;
        $command = [PHP_BINARY, '-r', $request, __DIR__ . '/autoload.php', $port, $file, Process::folder()];
        $run = fn () => Process::script($command)->finalOutput();
        $this->assertSame('5 parsed', $run());
        // A file that has just been written is looked at closely for two seconds.
        sleep(3);
        $run();
        $this->assertSame('5', $run());
        foreach ([6, 7] as $count) {
            file_put_contents($file, "rules: [{name: api, limit: $count/h}]");
            $this->assertSame("$count parsed", $run());
        }
    }

    public function testAWorkerKeepsItsRulesWhenTheFileGoesBad(): void
    {
        [$file, $log] = [self::saved('rules: [{name: api, limit: 5/h}]'), new Logger()];
        $api = Backend::fresh('phpredis', rules: $file, spool: Process::folder(), logger: $log)->rule('api');
        file_put_contents($file, 'rules: [{name: api, limit: many}]');
        Process::until('it is logged', fn () => $api->peek('a')->limit === 5 && $log->lines !== []);
        $this->assertStringContainsString('the old rules stay', $log->lines[0]);
        file_put_contents($file, 'rules: [{name: api, limit: 6/h}]');
        Process::until('it is read', fn () => $api->peek('a')->limit === 6);
    }
}
