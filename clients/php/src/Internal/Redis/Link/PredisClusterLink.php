<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\Connection\Aggregate\RedisCluster;
use Predis\Connection\NodeConnectionInterface;
use Predis\PredisException;
use Predis\Response\ErrorInterface;
use Ratewell\Internal\Redis\KeyNames;

/**
 * Predis, to a Cluster. Predis would send a command again if its reply is lost, so redirections are followed here.
 *
 * @internal
 */
final class PredisClusterLink implements Link
{
    private const MAX_REDIRECTIONS = 5;
    /** If a slot's node is down, the nodes of so many slots in all are tried. One of them will know its successor. */
    private const SLOTS_TO_TRY = 8;

    /** @var array<int, NodeConnectionInterface> By slot, where Redis has said that it is. */
    private array $owners = [];
    /** @var array<string, NodeConnectionInterface> By address, the nodes that Predis did not know. */
    private array $strangers = [];
    private ?NodeConnectionInterface $node = null;
    private int $slot = 0;

    /** @param RedisCluster $cluster */
    public function __construct(private readonly object $cluster, private readonly PredisNodes $nodes)
    {
    }

    public function isCluster(): bool
    {
        return true;
    }

    public function node(int $slot): string
    {
        return (string) $this->owner($slot);
    }

    public function connect(int $slot, ?string $key): void
    {
        $this->slot = $slot;
        $this->node = $this->connectedNode($slot);
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments): mixed
    {
        $node = $this->node ?? throw new \LogicException('connect() comes first');
        for ($redirections = 0; $redirections <= self::MAX_REDIRECTIONS; $redirections++) {
            $reply = PredisLink::send($node, $command, $script, (string) \count($keys), ...$keys, ...$arguments);
            if (!$reply instanceof ErrorInterface) {
                return $reply;
            }
            $parts = [];
            if (preg_match('/^(MOVED|ASK) \d+ (.*):(\d+)$/D', $reply->getMessage(), $parts) !== 1) {
                throw new ErrorReply($reply->getMessage());
            }
            $host = $parts[2] ?: (string) $node->getParameters()->toArray()['host'];
            $node = $this->node = $this->nodeAt($host, (int) $parts[3]);
            if ($parts[1] === 'MOVED') {
                $this->owners[$this->slot] = $node;
            }
            $this->connectAfterRedirection($node);
            if ($parts[1] === 'ASK') {
                PredisLink::send($node, 'ASKING');
            }
        }
        throw new ErrorReply('TRYAGAIN the nodes keep redirecting to each other');
    }

    public function close(): void
    {
        $this->node?->disconnect();
    }

    /** The last node refused the command, so it has not run if this one is down. */
    private function connectAfterRedirection(NodeConnectionInterface $node): void
    {
        try {
            $this->nodes->connect($node);
        } catch (PredisException $error) {
            throw new \RuntimeException('CLUSTERDOWN ' . $error->getMessage());
        }
    }

    private function owner(int $slot): NodeConnectionInterface
    {
        return $this->owners[$slot] ?? $this->cluster->getConnectionBySlot($slot);
    }

    private function connectedNode(int $slot): NodeConnectionInterface
    {
        [$tried, $failure] = [[], null];
        for ($step = 0; $step < KeyNames::SLOTS; $step += intdiv(KeyNames::SLOTS, self::SLOTS_TO_TRY)) {
            $node = $this->owner(($slot + $step) % KeyNames::SLOTS);
            try {
                if (!in_array($node, $tried, true)) {
                    $this->nodes->connect($node);
                    return $node;
                }
            } catch (PredisException $error) {
                // Predis 3 has an exception for a failure to connect that is no CommunicationException.
                [$tried[], $failure] = [$node, $failure ?? $error];
            }
        }
        throw $failure ?? new \LogicException('no node was tried');
    }

    private function nodeAt(string $host, int $port): NodeConnectionInterface
    {
        return $this->cluster->getConnectionById("$host:$port") ?? $this->strangers["$host:$port"]
            ??= $this->cluster->getConnectionFactory()->create(['host' => $host, 'port' => $port]);
    }
}
