<?php

declare(strict_types=1);

namespace Relay;

// phpcs:disable PSR1.Classes.ClassDeclaration.MultipleClasses -- They stand in for one extension.
final class Exception extends \Exception
{
}

final class Relay
{
    public function __construct(private readonly \Redis $redis)
    {
    }

    public function __call(string $method, array $arguments): mixed
    {
        try {
            return match ($method) {
                'getMode', 'getOption', 'setOption', 'rawCommand', 'getLastError'
                    => $this->redis->$method(...$arguments),
                'pclose', 'close' => $this->redis->close(),
            };
        } catch (\RedisException $error) {
            throw new Exception($error->getMessage());
        }
    }
}
