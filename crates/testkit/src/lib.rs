//! Real programs for tests and benchmarks, each on a free loopback port and ended when its handle
//! is dropped. A missing program is a panic that names it.

mod cluster;
mod flood;
mod gateway;
mod http;
mod own_runtime;
mod process;
mod proxy;
mod redis;
#[cfg(feature = "schema")]
mod schema;
mod server;
mod sharding_proxy;
mod spool;

pub use crate::cluster::{Cluster, Sentinels};
pub use crate::flood::Flood;
pub use crate::gateway::{Gateway, NGINX_TEMP_PATHS};
pub use crate::http::{Client, Reply};
pub use crate::own_runtime::OwnRuntime;
pub use crate::process::{
    Process, allow_many_files, eventually, free_port, program, repository, resident_bytes,
};
pub use crate::proxy::{Fault, FaultProxy};
pub use crate::redis::Redis;
#[cfg(feature = "schema")]
pub use crate::schema::assert_schema_agrees;
pub use crate::server::Server;
pub use crate::sharding_proxy::ShardingProxy;
pub use crate::spool::{backlogs_in, files_under};

/// Returns the `ACL SETUSER` command that the manual gives as the least ACL.
pub fn documented_acl() -> String {
    let docs = std::fs::read_to_string(repository().join("docs/operating/redis.md")).unwrap();
    docs.lines()
        .find(|line| line.starts_with("ACL SETUSER ratewell"))
        .unwrap()
        .into()
}
