//! What the Redis store is compared with: one EVALSHA a decision, over a multiplexed connection.

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo};

#[derive(Clone)]
pub(crate) struct Baseline {
    connection: MultiplexedConnection,
    sha: String,
    pub(crate) burst: u64,
    per_microsecond: String,
}

impl Baseline {
    pub(crate) async fn connect(url: &str, limit: &ratewell::Limit) -> Self {
        // It gets the settings that suit it best: no Nagle delay, no timer, and room for every caller.
        let info = url.into_connection_info().unwrap().set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(1_024);
        let mut connection =
            Client::open(info).unwrap().get_multiplexed_async_connection_with_config(&config).await.unwrap();
        let sha = redis::Script::new(include_str!("baseline.lua")).load_async(&mut connection).await.unwrap();
        let per_microsecond = format!("{:e}", limit.rate().count() / limit.rate().period().as_micros() as f64);
        Self { connection, sha, burst: limit.capacity(), per_microsecond }
    }

    pub(crate) async fn check(&mut self, key: &str) -> bool {
        let mut command = redis::Cmd::with_capacity(6, 128);
        command.arg("EVALSHA").arg(&self.sha).arg(1).arg(key).arg(self.burst).arg(&self.per_microsecond);
        let (allowed, _remaining, _retry_after): (bool, u64, u64) =
            command.query_async(&mut self.connection).await.unwrap();
        allowed
    }
}
