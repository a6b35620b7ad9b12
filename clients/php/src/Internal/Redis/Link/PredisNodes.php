<?php

declare(strict_types=1);

namespace Ratewell\Internal\Redis\Link;

use Predis\Connection\AbstractConnection;
use Predis\Connection\NodeConnectionInterface;
use Predis\Connection\Parameters;

/**
 * Opens Predis's connections to nodes, and keeps our time-out on them for one call. Predis has no way to change a
 * time-out, so this reaches into its objects.
 *
 * @internal
 */
final class PredisNodes
{
    public function __construct(private readonly Timeout $timeout)
    {
    }

    public function connect(NodeConnectionInterface $node): void
    {
        /** @var ?numeric $given */
        $given = $node->getParameters()->toArray()['read_write_timeout'] ?? null;
        // Predis takes 0 to mean no end.
        $own = $given === null ? $this->timeout->phpDefault : ((float) $given > 0 ? (float) $given : -1.0);
        // A node that runs on Relay has no socket from which ours could be taken off again.
        $hasSocket = $node instanceof AbstractConnection && !method_exists($node, 'getClient');
        if (!$hasSocket || !$this->timeout->replaces($own)) {
            $node->connect();
            return;
        }
        if (!$node->isConnected()) {
            $this->open($node);
        }
        // Predis 3 wraps the socket in an object.
        $resource = $node->getResource();
        $parts = \is_object($resource) ? get_mangled_object_vars($resource) : [$resource];
        /** @var resource $socket */
        foreach (array_filter($parts, is_resource(...)) as $socket) {
            $this->timeout->putOnSocket($socket, $own);
        }
    }

    /** Predis logs in as soon as it has a socket, so the time-out must be among its parameters by then. */
    private function open(NodeConnectionInterface $node): void
    {
        [$own, $seconds] = [$node->getParameters(), $this->timeout->seconds];
        $property = new \ReflectionProperty(AbstractConnection::class, 'parameters');
        $ours = ['read_write_timeout' => $seconds] + $own->toArray() + ['timeout' => $seconds];
        $property->setValue($node, new Parameters($ours));
        try {
            $node->connect();
        } finally {
            $property->setValue($node, $own);
        }
    }
}
