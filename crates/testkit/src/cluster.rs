//! A Redis Cluster of three masters, and a master with a replica under three Sentinels.

use crate::process::eventually;
use crate::redis::Redis;

const SLOTS: usize = 16_384;
const MASTERS: usize = 3;

pub struct Cluster {
    /// The three masters, then their replicas in the same order.
    pub nodes: Vec<Redis>,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with_config(String::new)
    }

    /// `config` gives more lines of redis.conf, for each node in turn.
    pub fn with_config(config: impl FnMut() -> String) -> Self {
        Self::of(MASTERS, config)
    }

    pub fn with_replicas() -> Self {
        let cluster = Self::of(2 * MASTERS, String::new);
        for (master, replica) in cluster.nodes.iter().zip(&cluster.nodes[MASTERS..]) {
            replica.run(&format!("CLUSTER REPLICATE {}", id(master)));
        }
        eventually("every node knows the replicas", || {
            cluster.nodes.iter().all(|node| {
                node.query::<String>("CLUSTER NODES")
                    .matches("slave")
                    .count()
                    == MASTERS
            })
        });
        cluster.nodes[MASTERS..]
            .iter()
            .for_each(Redis::until_replicating);
        cluster
    }

    fn of(size: usize, mut more_config: impl FnMut() -> String) -> Self {
        let config = "cluster-node-timeout \
                      1500\ncluster-require-full-coverage no\ncluster-replica-validity-factor \
                      0\ncluster-migration-barrier 100\nrepl-ping-replica-period 1";
        let nodes: Vec<_> = (0..size)
            .map(|_| Redis::cluster_node(&format!("{config}\n{}", more_config())))
            .collect();
        for (nth, node) in nodes.iter().enumerate() {
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", nth + 1));
            if nth < MASTERS {
                node.add_slots(nth * SLOTS / MASTERS..(nth + 1) * SLOTS / MASTERS);
            }
        }
        for (nth, node) in nodes.iter().enumerate() {
            for other in &nodes[..nth] {
                node.run(&format!(
                    "CLUSTER MEET 127.0.0.1 {} {}",
                    other.port,
                    bus_port(other)
                ));
            }
        }
        let formed = |node: &Redis| {
            let (info, known): (String, String) =
                (node.query("CLUSTER INFO"), node.query("CLUSTER NODES"));
            info.contains("cluster_state:ok")
                && info.contains("slots_ok:16384")
                && known.matches("master").count() == size
        };
        eventually("the cluster has formed", || nodes.iter().all(formed));
        Self { nodes }
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", addresses(&self.nodes[..MASTERS]))
    }

    /// The slots in which a node has usage.
    pub fn used_slots(&self, node: usize) -> Vec<u16> {
        let node = &self.nodes[node];
        let mut tags: Vec<_> = node
            .keys()
            .iter()
            .filter(|key| !key.ends_with(":key-shards"))
            .map(|key| key[..=key.find('}').unwrap()].to_owned())
            .collect();
        tags.dedup();
        tags.iter()
            .map(|tag| node.query(&format!("CLUSTER KEYSLOT {tag}")))
            .collect()
    }

    /// Moves a slot as `redis-cli --cluster reshard` does, but a key at a time, and calls
    /// `meanwhile` between keys.
    pub fn move_slot(&self, slot: u16, from: usize, to: usize, mut meanwhile: impl FnMut()) {
        let (source, target) = (&self.nodes[from], &self.nodes[to]);
        target.run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(source)));
        source.run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(target)));
        while let [key] =
            &source.query::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1"))[..]
        {
            source.run(&format!("MIGRATE 127.0.0.1 {} {key} 0 10000", target.port));
            meanwhile();
        }
        // Redis 6 does not announce a move. A master that has missed it can undo it, or take the
        // same epoch for the next one.
        let others = (0..MASTERS).filter(|node| ![from, to].contains(node));
        for node in [to, from].into_iter().chain(others) {
            self.nodes[node].run(&format!("CLUSTER SETSLOT {slot} NODE {}", id(target)));
        }
        eventually("the masters know the new epoch", || {
            let mut masters = self.nodes[..MASTERS].iter();
            masters.all(|node| current_epoch(node) == current_epoch(target))
        });
    }
}

fn id(node: &Redis) -> String {
    node.query("CLUSTER MYID")
}

fn current_epoch(node: &Redis) -> Option<String> {
    let info: String = node.query("CLUSTER INFO");
    info.lines()
        .find_map(|line| line.strip_prefix("cluster_current_epoch:"))
        .map(str::to_owned)
}

/// With TLS, it follows from the TLS port.
fn bus_port(node: &Redis) -> String {
    let nodes: String = node.query("CLUSTER NODES");
    let own = nodes.lines().find(|line| line.contains("myself")).unwrap();
    let after_at = own.split_once('@').unwrap().1;
    after_at.chars().take_while(char::is_ascii_digit).collect()
}

fn addresses(nodes: &[Redis]) -> String {
    nodes
        .iter()
        .map(|node| format!("127.0.0.1:{}", node.port))
        .collect::<Vec<_>>()
        .join(",")
}

pub struct Sentinels {
    pub nodes: Vec<Redis>,
}

impl Sentinels {
    /// Three Sentinels of the service "limits", whose master is at `port`. `config` is more lines
    /// for each.
    pub fn watching(port: u16, config: &str) -> Self {
        let config = format!(
            "sentinel monitor limits 127.0.0.1 {port} 2\nsentinel down-after-milliseconds limits \
             1000\nsentinel failover-timeout limits 3000\n{config}"
        );
        Self {
            nodes: (0..3).map(|_| Redis::with_config(&config)).collect(),
        }
    }

    /// Waits until they know each other and a replica, and so can fail over.
    pub fn until_ready(&self) {
        let ready = |node: &Redis| {
            node.query::<String>("INFO sentinel")
                .contains("slaves=1,sentinels=3")
        };
        eventually("the Sentinels are ready", || self.nodes.iter().all(ready));
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/limits", addresses(&self.nodes))
    }
}
