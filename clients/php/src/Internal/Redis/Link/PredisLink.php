<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\ClientInterface;
use Predis\Command\RawCommand;
use Predis\Connection\Aggregate\RedisCluster;
use Predis\Connection\Aggregate\SentinelReplication;
use Predis\Connection\NodeConnectionInterface;
use Predis\Response\ErrorInterface;
use Predis\Response\Status;
use Ratewell\MisuseException;

/**
 * Predis, to one node or to the master of several. Commands go straight to that node's connection: Predis's client
 * adds a prefix, and its other connections send a command again if the reply is lost.
 *
 * @internal
 */
final class PredisLink implements Link
{
    private ?NodeConnectionInterface $node = null;

    /** @param NodeConnectionInterface|SentinelReplication $connection Or Predis's other kind of replication. */
    private function __construct(private readonly object $connection)
    {
    }

    /** The classes of connections moved between Predis 1 and 2, so they are known by their methods. */
    public static function to(ClientInterface $client): Link
    {
        $connection = $client->getConnection();
        if ($connection instanceof NodeConnectionInterface || method_exists($connection, 'getMaster')) {
            /** @var NodeConnectionInterface|SentinelReplication $connection */
            return new self($connection);
        }
        if (method_exists($connection, 'useClusterSlots')) {
            /** @var RedisCluster $connection */
            return new PredisClusterLink($connection);
        }
        throw new MisuseException(
            "Predis's own sharding would split the usage; for a Redis Cluster, set its option 'cluster' to 'redis'",
        );
    }

    public static function command(string $name, string ...$words): RawCommand
    {
        /** @var RawCommand */
        return RawCommand::create($name, ...$words);
    }

    public function isCluster(): bool
    {
        return false;
    }

    public function connect(int $slot, ?string $key): void
    {
        /** @var ?NodeConnectionInterface $node */
        $node = $this->connection instanceof NodeConnectionInterface
            ? $this->connection
            : $this->connection->getMaster();
        $this->node = $node ?? throw new MisuseException('Predis knows of no master');
        $this->node->connect();
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments, int $slot): mixed
    {
        $words = [$script, (string) \count($keys), ...$keys, ...$arguments];
        $reply = $this->node?->executeCommand(self::command($command, ...$words));
        if ($reply instanceof Status && $reply->getPayload() === 'QUEUED') {
            throw new MisuseException('the connection is in a transaction; call exec() first');
        }
        if (!$reply instanceof ErrorInterface) {
            return $reply;
        }
        // It is the master no longer.
        if ($reply->getErrorType() === 'READONLY') {
            $this->close();
        }
        throw new ErrorReply($reply->getMessage());
    }

    public function close(): void
    {
        $this->node?->disconnect();
        // Then the Sentinels are asked again.
        if ($this->node !== null && method_exists($this->connection, 'getSentinelConnection')) {
            /** @var SentinelReplication $replication */
            $replication = $this->connection;
            $replication->remove($this->node);
        }
    }
}
