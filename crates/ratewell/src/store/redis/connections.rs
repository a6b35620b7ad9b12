//! What can be asked of the connections to Redis, apart from usage: their health, their credentials
//! and other keys.

use std::sync::Arc;
use std::{fmt, io};

use super::accounts::RedisAccounts;
use super::keys::KeyShard;
use super::node::connection::within;
use super::side_channel::SideChannel;
use super::tls::TlsOptions;
use super::topology::Topology;
use super::unsent::{self, Unsent};
use super::write_back::WriteBack;
use crate::error::Error;
use crate::store::owned_item::KeyPlace;

#[derive(Clone)]
pub(crate) struct Connections(pub(super) Arc<Topology>);

impl Connections {
    pub(crate) async fn first_attempt(self) -> Result<(), Error> {
        self.0.first_attempt().await?;
        self.0.has_compared_shards.wait().await;
        self.0.ensure_accepted()
    }

    pub(crate) fn health(&self) -> Result<(), Error> {
        self.0.health()
    }

    pub(crate) fn accounts(&self) -> RedisAccounts {
        RedisAccounts(self.0.clone())
    }

    pub(crate) fn side_channel(&self) -> SideChannel {
        SideChannel::new(self.0.clone())
    }

    /// The URL and the key prefix.
    #[cfg(feature = "tower")]
    pub(crate) fn identity(&self) -> String {
        format!("{self} {}", self.0.settings.names.other_key(None, ""))
    }

    /// Whether a key could be at this place, which came from outside.
    pub(crate) fn has_place(&self, place: &KeyPlace) -> bool {
        self.0.settings.names.has(place)
    }

    /// All that the shard has yet to tell Redis, as a file for the spool.
    pub(crate) fn unsent_text(
        &self,
        shard: KeyShard,
        unconfirmed: Option<&WriteBack>,
    ) -> io::Result<String> {
        unsent::to_text(&self.0.settings, shard, unconfirmed)
    }

    pub(crate) fn read_unsent(&self, shard: KeyShard, text: &str) -> io::Result<Unsent> {
        unsent::from_text(&self.0.settings, shard, text)
    }

    pub(crate) async fn renew_password(&self, password: Vec<u8>) -> Result<(), Error> {
        let settings = &self.0.settings;
        settings.renewed_password.store(Some(Arc::new(password)));
        let (login, mut outcome) = (settings.login(), Ok(()));
        for node in self.0.nodes() {
            if let Some(Ok(mut connection)) = node.breaker().current() {
                outcome = outcome.and(
                    within(
                        settings.connect_timeout(),
                        node.address(),
                        connection.log_in(&login),
                    )
                    .await,
                );
            }
        }
        outcome
    }

    pub(crate) fn renew_tls(&self, options: TlsOptions) -> Result<(), Error> {
        let renewed = options.for_url(&self.0.settings.url)?;
        if let (Some(tls), Some(renewed)) = (&self.0.settings.tls, renewed) {
            tls.config.store(renewed.config.into_inner());
        }
        Ok(())
    }
}

impl fmt::Display for Connections {
    /// The URL, without its users and passwords.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.settings.url.fmt(f)
    }
}
