<?php

declare(strict_types=1);

namespace Ratewell\Tests;

use Ratewell\Client;
use Ratewell\OnFailure;

/** Each way to a decision. They share one Redis and one Cluster, which a test gets empty. */
final class Backend
{
    public const TOKEN = 'sesame';
    public const DATABASE = 3;

    private static array $running = [];

    public static function all(): array
    {
        return ['http' => ['http']] + self::direct();
    }

    public static function direct(): array
    {
        return self::oneNode() + self::clusters();
    }

    public static function oneNode(): array
    {
        return ['phpredis' => ['phpredis'], 'predis' => ['predis']];
    }

    public static function clusters(): array
    {
        return ['phpredis-cluster' => ['phpredis-cluster'], 'predis-cluster' => ['predis-cluster']];
    }

    /** A client on an empty store. It throws on a failure, so that none passes for a decision. */
    public static function fresh(string $kind, mixed ...$options): Client
    {
        array_map(fn ($node) => $node->command('FLUSHALL'), self::nodes($kind));
        // A server remembers denials.
        self::$running['server'] = null;
        $options += ['onFailure' => OnFailure::Throw];
        return $kind === 'http'
            ? self::throughServer($kind, ...$options)
            : Client::redis(self::connect($kind, array_column(self::nodes($kind), 'port')), ...$options);
    }

    /** A client of a server on the same store. */
    public static function throughServer(string $kind, OnFailure $onFailure = OnFailure::Throw): Client
    {
        return new Client(self::server($kind)->url, self::TOKEN, 30, $onFailure);
    }

    public static function server(string $kind, string ...$flags): Process
    {
        $rules = in_array('--rules', $flags, true) ? [] : ['--rules', __DIR__ . '/rules.yaml'];
        $flags = ['--store', self::url($kind), '--token', self::TOKEN, ...$rules, ...$flags];
        return self::$running['server'] ??= Process::ratewell($flags);
    }

    public static function url(string $kind): string
    {
        $port = self::nodes($kind)[0]->port;
        return str_ends_with($kind, 'cluster')
            ? "redis+cluster://127.0.0.1:$port"
            : "redis://127.0.0.1:$port/" . self::DATABASE;
    }

    /** @return list<Process> */
    public static function nodes(string $kind): array
    {
        return str_ends_with($kind, 'cluster')
            ? (self::$running['cluster'] ??= new Cluster())->nodes
            : [self::$running['redis'] ??= Process::redis()];
    }

    /** The ways to connect to one node. phpredis 6 has a constructor, with which it connects only when it must. */
    public static function ways(): array
    {
        return self::oneNode() + ((int) phpversion('redis') < 6 ? [] : ['phpredis-lazy' => ['phpredis-lazy']]);
    }

    /** As most people connect: with no time-out. */
    public static function plain(string $way, int $port, ?string $password = null, int $database = 0): object
    {
        if ($way === 'predis') {
            $parameters = ['port' => $port, 'password' => $password, 'database' => $database];
            return new \Predis\Client(array_filter($parameters));
        }
        if ($way === 'phpredis-lazy') {
            $redis = new \Redis(array_filter(['host' => '127.0.0.1', 'port' => $port, 'auth' => $password]));
        } else {
            $redis = new \Redis();
            $redis->connect('127.0.0.1', $port);
            $password === null || $redis->auth($password);
        }
        $database === 0 || $redis->select($database);
        return $redis;
    }

    /** With every setting that could split the state or garble it. */
    public static function connect(string $kind, array $ports, float $timeout = 30, array|string|null $login = null)
    {
        $addresses = array_map(fn ($port) => "127.0.0.1:$port", $ports);
        if (str_starts_with($kind, 'predis')) {
            $parameters = ['read_write_timeout' => $timeout] + ($login === null ? [] : ['password' => $login]);
            return $kind === 'predis'
                ? new \Predis\Client(['port' => $ports[0], 'database' => self::DATABASE] + $parameters, [
                    'prefix' => 'app:',
                ])
                : new \Predis\Client(preg_replace('/^/', 'tcp://', $addresses), [
                    'cluster' => 'redis', 'prefix' => 'app:', 'parameters' => $parameters,
                ]);
        }
        if ($kind === 'phpredis') {
            $redis = new \Redis();
            $redis->connect('127.0.0.1', $ports[0], 30, null, 0, 30);
            $login === null || $redis->auth($login);
            $redis->select(self::DATABASE);
            $redis->setOption(\Redis::OPT_READ_TIMEOUT, $timeout);
        } else {
            $redis = new \RedisCluster(null, $addresses, $timeout, $timeout);
        }
        $redis->setOption(\Redis::OPT_PREFIX, 'app:');
        $redis->setOption(\Redis::OPT_SERIALIZER, \Redis::SERIALIZER_PHP);
        $redis->setOption(\Redis::OPT_COMPRESSION, \Redis::COMPRESSION_LZF);
        return $redis;
    }
}
