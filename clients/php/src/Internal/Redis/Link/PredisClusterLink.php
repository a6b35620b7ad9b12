<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\CommunicationException;
use Predis\Connection\Aggregate\RedisCluster;
use Predis\Connection\NodeConnectionInterface;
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

    /** @param RedisCluster $cluster */
    public function __construct(private readonly object $cluster)
    {
    }

    public function isCluster(): bool
    {
        return true;
    }

    public function connect(int $slot, ?string $key): void
    {
        $this->node = $this->connectedNode($slot);
    }

    public function evaluate(string $command, string $script, array $keys, array $arguments, int $slot): mixed
    {
        $request = PredisLink::command($command, $script, (string) \count($keys), ...$keys, ...$arguments);
        $node = $this->node ??= $this->connectedNode($slot);
        $redirections = 0;
        while (true) {
            $reply = $node->executeCommand($request);
            if (!$reply instanceof ErrorInterface) {
                return $reply;
            }
            $parts = [];
            $isRedirection = preg_match('/^(MOVED|ASK) \d+ (.*):(\d+)$/D', $reply->getMessage(), $parts) === 1;
            if (!$isRedirection || ++$redirections > self::MAX_REDIRECTIONS) {
                throw new ErrorReply($reply->getMessage());
            }
            $host = $parts[2] ?: (string) $node->getParameters()->toArray()['host'];
            $node = $this->node = $this->nodeAt($host, (int) $parts[3]);
            $this->connectAfterRedirection();
            if ($parts[1] === 'MOVED') {
                $this->owners[$slot] = $node;
            } else {
                $node->executeCommand(PredisLink::command('ASKING'));
            }
        }
    }

    public function close(): void
    {
        $this->node?->disconnect();
        $this->owners = [];
    }

    /** The last node refused the command, so it has not run if this one is down. */
    private function connectAfterRedirection(): void
    {
        try {
            $this->node?->connect();
        } catch (CommunicationException $error) {
            $this->close();
            throw new ErrorReply('CLUSTERDOWN ' . $error->getMessage());
        }
    }

    private function connectedNode(int $slot): NodeConnectionInterface
    {
        [$tried, $failure] = [[], null];
        for ($step = 0; $step < KeyNames::SLOTS; $step += intdiv(KeyNames::SLOTS, self::SLOTS_TO_TRY)) {
            $other = ($slot + $step) % KeyNames::SLOTS;
            $node = $this->owners[$other] ?? $this->cluster->getConnectionBySlot($other);
            try {
                if (!in_array($node, $tried, true)) {
                    $node->connect();
                    return $node;
                }
            } catch (CommunicationException $error) {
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
