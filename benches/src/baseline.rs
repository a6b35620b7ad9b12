//! What the Redis store is compared with: one EVALSHA a decision, over a multiplexed connection.

use ratewell::Limit;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo};

#[derive(Clone)]
pub(crate) struct Baseline {
    connection: MultiplexedConnection,
    sha: String,
    pub(crate) limit: Limit,
    per_microsecond: String,
    is_increx: bool,
}

impl Baseline {
    pub(crate) async fn connect(url: &str, limit: Limit) -> Self {
        // It gets the settings that suit it best: no Nagle delay, no timer, and room for every
        // caller.
        let info = url
            .into_connection_info()
            .unwrap()
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_pipeline_buffer_size(1_024);
        let mut connection = Client::open(info)
            .unwrap()
            .get_multiplexed_async_connection_with_config(&config)
            .await
            .unwrap();
        let sha = redis::Script::new(include_str!("baseline.lua"))
            .load_async(&mut connection)
            .await
            .unwrap();
        let per_microsecond = format!(
            "{:e}",
            limit.rate().unwrap().count()
                / limit.rate().unwrap().period().typical_length().as_micros() as f64
        );
        Self {
            connection,
            sha,
            limit,
            per_microsecond,
            is_increx: false,
        }
    }

    /// Redis 8.8's own fixed window, in place of the script.
    pub(crate) fn with_increx(self) -> Self {
        Self {
            is_increx: true,
            ..self
        }
    }

    pub(crate) async fn check(&mut self, key: &str) -> bool {
        let mut command = redis::Cmd::with_capacity(6, 128);
        if self.is_increx {
            command
                .arg("INCREX")
                .arg(key)
                .arg("UBOUND")
                .arg(self.limit.capacity());
            command
                .arg("EX")
                .arg(
                    self.limit
                        .rate()
                        .unwrap()
                        .period()
                        .typical_length()
                        .as_secs(),
                )
                .arg("ENX");
            let (_count, added): (u64, u64) =
                command.query_async(&mut self.connection).await.unwrap();
            return added == 1;
        }
        command
            .arg("EVALSHA")
            .arg(&self.sha)
            .arg(1)
            .arg(key)
            .arg(self.limit.capacity())
            .arg(&self.per_microsecond);
        let (allowed, _remaining, _retry_after): (bool, u64, u64) =
            command.query_async(&mut self.connection).await.unwrap();
        allowed
    }
}
