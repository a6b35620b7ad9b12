//! Gets one request to the node that can run it. It is sent again only after Redis has refused it
//! unrun.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::routes::Topology;
use crate::decision::Results;
use crate::error::Error;
use crate::operation::Operation;
use crate::store::redis::node::connection::timed_out;
use crate::store::redis::request::{Delivery, Failure, Queued, Redirect, RedisItems, weight};
use crate::store::redis::script::MAX_CALL_ITEMS;

/// `MOVED`, then `TRYAGAIN`, then `ASK` is an ordinary path. More redirects than that mean a change
/// under way.
const REDIRECTS_WITHOUT_PAUSE: u32 = 3;
const PAUSE: Duration = Duration::from_millis(2);

/// How long keys on both sides of a migration wait to be together, at most.
const LONGEST_WAIT_FOR_MIGRATION: Duration = Duration::from_millis(50);

pub(crate) enum SendError {
    Failed(Error),
    /// No one script call can reach all of its keys.
    KeysApart,
}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// `items` is called for each try, which spares the usual single try a copy.
pub(crate) async fn send(
    topology: &Topology,
    operation: Operation,
    items: impl Fn() -> RedisItems,
) -> Result<Results, SendError> {
    let settings = &topology.settings;
    let mut delivery = Delivery::Batched;
    let mut redirected = None;
    let mut redirects = 0;
    let mut first_redirect_at = None;
    loop {
        let items = items();
        let shard = items[0].shard;
        let one_key = items[1..].iter().all(|item| item.name == items[0].name)
            && items.iter().all(|item| item.offences.is_none());
        if settings.by_slot.load(Relaxed) && items.iter().any(|item| item.shard != shard) {
            return Err(SendError::KeysApart);
        }
        let node = match redirected.take() {
            Some(node) => node,
            None => topology.node(shard)?,
        };
        let (caller, answer) = oneshot::channel();
        let weight = weight(operation, &items).min(MAX_CALL_ITEMS);
        node.submit(Queued {
            operation,
            items,
            weight,
            delivery,
            queued_at: Instant::now(),
            caller: Some(caller),
        })?;
        let redirect = match answer.await.map_err(|_| node.stopped())? {
            Ok(results) => return Ok(results),
            Err(Failure::Final(error)) => return Err(error.into()),
            Err(Failure::Redirected(redirect)) => redirect,
        };
        redirects += 1;
        let waited = first_redirect_at.get_or_insert_with(Instant::now).elapsed();
        if redirects > REDIRECTS_WITHOUT_PAUSE && waited > settings.timeout {
            return Err(timed_out(&settings.url, settings.timeout).into());
        }
        let has_waited = waited > LONGEST_WAIT_FOR_MIGRATION.min(settings.timeout / 4);
        if matches!(
            redirect,
            Redirect::CrossSlot | Redirect::Moved(_) | Redirect::Ask(_)
        ) {
            // Whatever the URL said, there are slots behind it.
            settings.by_slot.store(true, Relaxed);
        }
        delivery = match redirect {
            Redirect::NotServing | Redirect::CrossSlot => Delivery::Batched,
            Redirect::Moved(node) => {
                redirected = Some(topology.redirect(&node, Some(shard))?);
                Delivery::Batched
            }
            // Redis 6 says this if any key of the batch is missing, though ours may still be there.
            Redirect::Ask(_) if delivery == Delivery::Batched => Delivery::Alone,
            Redirect::Ask(node) => {
                redirected = Some(topology.redirect(&node, None)?);
                Delivery::Asking
            }
            Redirect::TryAgain if !one_key && has_waited && delivery != Delivery::Batched => {
                return Err(SendError::KeysApart);
            }
            Redirect::TryAgain => Delivery::Alone,
        };
        if redirects > REDIRECTS_WITHOUT_PAUSE {
            Box::pin(tokio::time::sleep(PAUSE)).await;
        }
    }
}
