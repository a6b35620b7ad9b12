<?php

declare(strict_types=1);

namespace Ratewell\Tests;

/** A real Redis Cluster of three masters. */
final class Cluster
{
    /** @var list<Process> */
    public array $nodes = [];

    public function __construct()
    {
        foreach ([[0, 5460], [5461, 10922], [10923, 16383]] as $slots) {
            $this->addNode()->command('CLUSTER', 'ADDSLOTS', ...range(...$slots));
        }
        $this->waitUntilAgreed();
    }

    public function addReplicaOf(Process $master): Process
    {
        $replica = $this->addNode();
        $this->waitUntilAgreed();
        $replica->command('CLUSTER', 'REPLICATE', $master->command('CLUSTER', 'MYID'));
        Process::until('it is in sync', fn () => str_contains($replica->command('INFO'), 'master_link_status:up'));
        return $replica;
    }

    private function addNode(): Process
    {
        $node = Process::clusterNode('--cluster-require-full-coverage', 'no', '--repl-diskless-sync-delay', '0');
        $this->nodes[] = $node;
        $node->command('CLUSTER', 'SET-CONFIG-EPOCH', count($this->nodes));
        $node->command('CLUSTER', 'MEET', '127.0.0.1', $this->nodes[0]->port);
        return $node;
    }

    public function waitUntilAgreed(): void
    {
        $agreed = '/state:ok.*slots_ok:16384.*known_nodes:' . count($this->nodes) . '/s';
        foreach ($this->nodes as $node) {
            Process::until('the nodes agree', fn () => preg_match($agreed, $node->command('CLUSTER', 'INFO'))
                && !str_contains($node->command('CLUSTER', 'NODES'), 'handshake'));
        }
        $maps = fn () => array_unique(array_map($this->mapOf(...), $this->nodes));
        Process::until('the nodes have one map', fn () => count($maps()) === 1);
    }

    /** Each node that this one knows, with its role, epoch and slots. */
    private function mapOf(Process $node): string
    {
        $lines = explode("\n", trim(str_replace('myself,', '', $node->command('CLUSTER', 'NODES'))));
        sort($lines);
        return preg_replace('/ \d+ \d+ (\d+) (dis)?connected/', ' $1', implode("\n", $lines));
    }
}
