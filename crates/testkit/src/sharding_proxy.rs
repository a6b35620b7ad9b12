//! Real proxies that spread keys over three Redis nodes behind one address.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Process, free_port, program};
use crate::redis::Redis;

pub struct ShardingProxy {
    pub nodes: [Redis; 3],
    port: u16,
    _process: Process,
    _folder: TempDir,
}

impl ShardingProxy {
    pub fn twemproxy(uses_hash_tags: bool) -> Self {
        let (nodes, port) = ([(); 3].map(|()| Redis::start()), free_port());
        let mut config =
            format!("limits:\n  listen: 127.0.0.1:{port}\n  redis: true\n  hash: murmur\n");
        if uses_hash_tags {
            config += "  hash_tag: '{}'\n";
        }
        config += "  servers:\n";
        for (nth, node) in nodes.iter().enumerate() {
            config += &format!("    - 127.0.0.1:{}:1 node{nth}\n", node.port);
        }
        let stats_port = free_port().to_string();
        Self::start(
            "nutcracker",
            &["-a", "127.0.0.1", "-s", &stats_port],
            &config,
            port,
            nodes,
        )
    }

    /// Envoy's `redis_proxy` filter.
    pub fn envoy(uses_hash_tags: bool) -> Self {
        let (nodes, port) = ([(); 3].map(|()| Redis::start()), free_port());
        let address =
            |port: u16| json!({"socket_address": {"address": "127.0.0.1", "port_value": port}});
        let endpoints: Vec<Value> = nodes
            .iter()
            .map(|node| json!({"endpoint": {"address": address(node.port)}}))
            .collect();
        let filter = json!({"name": "envoy.filters.network.redis_proxy", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.network.redis_proxy.v3.RedisProxy",
            "stat_prefix": "redis",
            "settings": {"op_timeout": "30s", "enable_hashtagging": uses_hash_tags},
            "prefix_routes": {"catch_all_route": {"cluster": "nodes"}},
        }});
        let config = json!({"static_resources": {
            "listeners": [{"address": address(port), "filter_chains": [{"filters": [filter]}]}],
            "clusters": [{
                "name": "nodes",
                "lb_policy": "MAGLEV",
                "load_assignment": {"cluster_name": "nodes", "endpoints": [{"lb_endpoints": endpoints}]},
            }],
        }});
        let args = ["--disable-hot-restart", "--concurrency", "1", "-l", "warn"];
        Self::start("envoy", &args, &config.to_string(), port, nodes)
    }

    fn start(name: &str, args: &[&str], config: &str, port: u16, nodes: [Redis; 3]) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("proxy.yaml");
        fs::write(&file, config).unwrap();
        let mut process =
            Process::start(Command::new(program(name)).args(args).arg("-c").arg(file));
        process.until_listening(port);
        Self {
            nodes,
            port,
            _process: process,
            _folder: folder,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}
