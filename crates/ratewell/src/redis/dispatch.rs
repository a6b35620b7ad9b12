//! Gets one request to the node that can run it. It is sent again only after Redis has refused it unrun.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::connection::timed_out;
use super::request::{Bounce, Delivery, Failure, Parts, Request};
use super::topology::Topology;
use crate::decision::Results;
use crate::error::Error;
use crate::item::Operation;

/// `MOVED`, then `TRYAGAIN`, then `ASK` is an ordinary path. More bounces than that mean a change under way.
const BOUNCES_WITHOUT_PAUSE: u32 = 3;
const PAUSE: Duration = Duration::from_millis(2);

/// How long keys on both sides of a migration wait to be together, at most.
const LONGEST_WAIT_FOR_MIGRATION: Duration = Duration::from_millis(50);

pub(super) enum Undone {
    Failed(Error),
    /// No one script call can reach all of its keys.
    KeysApart,
}

impl From<Error> for Undone {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// `parts` is called for each try, which spares the usual single try a copy.
pub(super) async fn send(
    topology: &Topology,
    operation: Operation,
    parts: impl Fn() -> Parts,
    deadline: Instant,
) -> Result<Results, Undone> {
    let settings = &topology.settings;
    let late = || timed_out(&settings.url, settings.timeout);
    let (mut delivery, mut redirected, mut bounces) = (Delivery::Batched, None, 0);
    loop {
        let parts = parts();
        let (shard, one_key) = (parts[0].shard, parts[1..].iter().all(|part| part.name == parts[0].name));
        if settings.by_slot.load(Relaxed) && parts.iter().any(|part| part.shard != shard) {
            return Err(Undone::KeysApart);
        }
        let lane = redirected.take().map_or_else(|| topology.lane(shard), Ok)?;
        let (caller, answer) = oneshot::channel();
        lane.submit(Request { operation, parts, delivery, deadline, caller: Some(caller) })?;
        // A lane times its requests in order of arrival, and a second try is out of that order.
        let answer = if bounces == 0 {
            answer.await
        } else {
            Box::pin(timeout_at(deadline.into(), answer)).await.map_err(|_| late())?
        };
        let bounce = match answer.map_err(|_| lane.stopped())? {
            Ok(results) => return Ok(results),
            Err(Failure::Final(error)) => return Err(error.into()),
            Err(Failure::Bounced(bounce)) => bounce,
        };
        bounces += 1;
        let left = deadline.checked_duration_since(Instant::now()).ok_or_else(late)?;
        let has_waited = settings.timeout.saturating_sub(left) > LONGEST_WAIT_FOR_MIGRATION.min(settings.timeout / 4);
        if matches!(bounce, Bounce::CrossSlot | Bounce::Moved(_) | Bounce::Ask(_)) {
            // Whatever the URL said, there are slots behind it.
            settings.by_slot.store(true, Relaxed);
        }
        delivery = match bounce {
            Bounce::NotServing | Bounce::CrossSlot => Delivery::Batched,
            Bounce::Moved(node) => {
                redirected = Some(topology.redirect(&node, Some(shard))?);
                Delivery::Batched
            }
            Bounce::Ask(node) => {
                redirected = Some(topology.redirect(&node, None)?);
                Delivery::Asking
            }
            Bounce::TryAgain if !one_key && has_waited && delivery != Delivery::Batched => {
                return Err(Undone::KeysApart);
            }
            Bounce::TryAgain => Delivery::Alone,
        };
        if bounces > BOUNCES_WITHOUT_PAUSE {
            Box::pin(tokio::time::sleep(PAUSE.min(left))).await;
        }
    }
}
