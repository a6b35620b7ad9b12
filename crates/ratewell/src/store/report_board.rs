//! Where each server, and each program with rules, leaves a short-lived report for the others to
//! read.

use std::time::Duration;

use redis::cmd;

use super::redis::SideChannel;
use crate::error::Error;
use crate::store::api::Store;

const POST_EVERY: Duration = Duration::from_secs(2);
const REPORT_LIFETIME: Duration = Duration::from_secs(5);

/// The list of senders keeps this many of the latest posts, which is room for half as many servers.
const LISTED_POSTS: i64 = 1_024;

/// This time-out is short, because a caller is waiting for the answer.
const READ_WITHIN: Duration = Duration::from_secs(1);

/// One server's access to the reports of all.
pub struct ReportBoard {
    redis: SideChannel,
    senders: String,
    own_id: String,
}

impl ReportBoard {
    /// Returns `None` on a memory store, which has no other server.
    pub fn new(store: &Store, own_id: String) -> Option<Self> {
        let redis = store.redis.as_ref()?.connections.side_channel();
        Some(Self {
            senders: redis.key("servers"),
            redis,
            own_id,
        })
    }

    fn key_of(&self, id: &str) -> String {
        self.redis.key(&format!("server:{id}"))
    }

    pub(super) async fn keep_posting(self, report: impl Fn() -> String) {
        self.redis.first_attempt().await;
        loop {
            let _readers_will_miss_this_process = self.post(&report()).await;
            tokio::time::sleep(POST_EVERY).await;
        }
    }

    async fn post(&self, report: &str) -> Result<(), Error> {
        let (redis, millis) = (&self.redis, REPORT_LIFETIME.as_millis() as u64);
        redis
            .query::<()>(
                cmd("PSETEX")
                    .arg(self.key_of(&self.own_id))
                    .arg(millis)
                    .arg(report),
            )
            .await?;
        let posts: i64 = redis
            .query(cmd("RPUSH").arg(&self.senders).arg(&self.own_id))
            .await?;
        redis
            .query::<()>(cmd("PEXPIRE").arg(&self.senders).arg(millis))
            .await?;
        if posts > 2 * LISTED_POSTS {
            redis
                .query::<()>(cmd("LTRIM").arg(&self.senders).arg(-LISTED_POSTS).arg(-1))
                .await?;
        }
        Ok(())
    }

    /// Removes this server's report. Call it when the server stops.
    pub async fn withdraw(&self) -> Result<(), Error> {
        self.redis
            .query_within(READ_WITHIN, cmd("DEL").arg(self.key_of(&self.own_id)))
            .await
    }

    /// Reads the reports of the other servers.
    pub async fn read(&self) -> Result<Vec<String>, Error> {
        let latest = cmd("LRANGE")
            .arg(&self.senders)
            .arg(-LISTED_POSTS)
            .arg(-1)
            .take();
        let mut ids: Vec<String> = self.redis.query_within(READ_WITHIN, &latest).await?;
        ids.sort_unstable();
        ids.dedup();
        let keys: Vec<_> = ids
            .iter()
            .filter(|id| **id != self.own_id)
            .map(|id| self.key_of(id))
            .collect();
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let reports: Vec<Option<String>> = self
            .redis
            .query_within(READ_WITHIN, cmd("MGET").arg(keys))
            .await?;
        Ok(reports.into_iter().flatten().collect())
    }
}
