//! The actions on a store.

use std::sync::{Arc, Once};
use std::time::Instant;

use ratewell::fork::set_timer;
use ratewell::spec::FromText;
use ratewell::{Decision, Limit, ManualClock};
use ratewell_rules::json;
use ratewell_rules::wire::Verb;

use crate::connection::Connector;
use crate::error::Error;
use crate::figures::{metrics, stats};
use crate::gate::GateHandle;
use crate::handle::{Handle, Pending, Returned};
use crate::log::collect_log;
use crate::pacer::Pacer;
use crate::pending::Call;
use crate::reservation::ReservationHandle;
use crate::rules::RulesFile;
use crate::run::run;
use crate::runtime::sleep;

/// The URL of the store for middleware that is given none.
pub fn default_store() -> String {
    static WARNED: Once = Once::new();
    let url = std::env::var("RATEWELL_STORE").unwrap_or_default();
    if !url.trim().is_empty() {
        return url;
    }
    collect_log();
    WARNED.call_once(|| {
        tracing::warn!(
            "The rate limiter has no store, so each worker process counts alone. Give it a Redis URL \
             as `store`, or in RATEWELL_STORE. For a single process, give \"memory\"."
        );
    });
    "memory".into()
}

pub struct StoreHandle(Arc<Connector>);

impl StoreHandle {
    pub fn new(options: &str, clock: Option<ManualClock>) -> Result<Self, Error> {
        collect_log();
        set_timer(sleep);
        Ok(Self(Arc::new(Connector::new(json::read(options)?, clock)?)))
    }

    /// The commonest call, with no JSON. It gives None on Redis, where [`Self::start_check`] is
    /// needed.
    #[inline]
    pub fn check(&self, limit: &Limit, key: &[u8], cost: u64) -> Result<Option<Decision>, Error> {
        let Connector::Memory(memory, connection) = &*self.0 else {
            return Ok(None);
        };
        let decision = memory.check_all([limit.on(key).cost(cost)])?.summary();
        connection.engine.count_inline(&decision);
        Ok(Some(decision))
    }

    pub fn start_check(
        &self,
        limit: Limit,
        key: Vec<u8>,
        cost: u64,
    ) -> Result<Call<Decision>, Error> {
        Ok(self.0.connection()?.run(move |it| async move {
            let started = Instant::now();
            let outcome = it.store().check_n(&limit, key, cost).await;
            it.observe_check(started, outcome.as_ref().copied());
            Ok(outcome?)
        }))
    }
}

impl Handle for StoreHandle {
    fn call(self: Arc<Self>, action: &str, json: &str) -> Result<Pending, Error> {
        let connection = self.0.connection()?;
        let store = connection.store();
        Ok(Pending::ready(match action {
            "describe" => Returned::of_value(store.to_string()),
            "health" => {
                return Ok(connection.run(|it| async move {
                    Ok(Returned::of_value(
                        it.store().health().err().map(|error| error.to_string()),
                    ))
                }));
            }
            "return_prefetched" => {
                return Ok(connection.run(|it| async move {
                    it.store().return_prefetched().await;
                    Ok(Returned::of_value(()))
                }));
            }
            "close" => {
                return Ok(connection
                    .run(|it| async move { Ok(Returned::of_value(it.store().close().await)) }));
            }
            "stats" => Returned::of_value(stats(&connection)),
            "metrics" => Returned::of_value(metrics(&connection)),
            "reservation" => Returned::of_handle(ReservationHandle::new(
                &connection,
                store.reservation(&json::read::<String>(json)?)?,
            )),
            "rules" => Returned::of_handle(RulesFile::load(
                self.0.clone(),
                json::read::<String>(json)?.into(),
            )?),
            "gate" => Returned::of_handle(GateHandle::new(self.0.clone(), json::read(json)?)?),
            "pacer" => Returned::of_handle(Pacer::new(self.0.clone(), json::read(json)?)?),
            _ => {
                let (verb, body) = (
                    Verb::from_text(action).map_err(Error::Invalid)?,
                    json.to_owned(),
                );
                return Ok(connection
                    .run(move |it| async move { run(&it, &it.engine, verb, &body).await }));
            }
        }))
    }
}
