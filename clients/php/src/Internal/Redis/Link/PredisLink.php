<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\ClientInterface;
use Predis\Command\RawCommand as Command;
use Predis\Connection\Aggregate\RedisCluster;
use Predis\Connection\Aggregate\SentinelReplication;
use Predis\Connection\NodeConnectionInterface;
use Predis\Response\ErrorInterface;
use Predis\Response\ServerException;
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
    private function __construct(private readonly object $connection, private readonly PredisNodes $nodes)
    {
    }

    /** The classes of connections moved between Predis 1 and 2, so they are known by their methods. */
    public static function to(ClientInterface $client, Timeout $timeout): Link
    {
        $connection = $client->getConnection();
        if ($connection instanceof NodeConnectionInterface || method_exists($connection, 'getMaster')) {
            /** @var NodeConnectionInterface|SentinelReplication $connection */
            return new self($connection, new PredisNodes($timeout));
        }
        if (method_exists($connection, 'useClusterSlots')) {
            /** @var RedisCluster $connection */
            return new PredisClusterLink($connection, new PredisNodes($timeout));
        }
        throw new MisuseException(
            "Predis's own sharding would split the usage; for a Redis Cluster, set its option 'cluster' to 'redis'",
        );
    }

    /** Gives an error reply as a value. */
    public static function send(NodeConnectionInterface $node, string $name, string ...$words): mixed
    {
        /** @var Command $command */
        $command = Command::create($name, ...$words);
        try {
            return $node->executeCommand($command);
        } catch (ServerException $reply) {
            // A node that runs on Relay throws it.
            return $reply;
        }
    }

    public function isCluster(): bool
    {
        return false;
    }

    public function node(int $slot): string
    {
        return '';
    }

    public function connect(int $slot, ?string $key): void
    {
        /** @var ?NodeConnectionInterface $node */
        $node = $this->connection instanceof NodeConnectionInterface
            ? $this->connection
            : $this->connection->getMaster();
        $this->node = $node ?? throw new MisuseException('Predis knows of no master');
        $this->nodes->connect($this->node);
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments): mixed
    {
        $node = $this->node ?? throw new \LogicException('connect() comes first');
        $reply = self::send($node, $command, $script, (string) \count($keys), ...$keys, ...$arguments);
        if ($reply instanceof Status && $reply->getPayload() === 'QUEUED') {
            throw new MisuseException('the connection is in a transaction; call exec() first');
        }
        return $reply instanceof ErrorInterface ? throw new ErrorReply($reply->getMessage()) : $reply;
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
