//! A key whose slot is migrating can have its usage on one node and its offences on another. This
//! does in two or three calls what `algorithm/lockout.rs` does in one.

use smallvec::smallvec;

use super::dispatch::{SendError, send};
use super::routes::Topology;
use crate::algorithm::lockout::{is_offence, locked_out, on_offences, on_usage};
use crate::decision::{Decision, Effect, Results};
use crate::operation::Operation;
use crate::store::redis::request::RedisItem;

/// The items have one name, and `offences` are those of one of them.
pub(super) async fn send_in_parts(
    topology: &Topology,
    operation: Operation,
    items: &[RedisItem],
    offences: &RedisItem,
) -> Result<Results, SendError> {
    let locked_for_after = async |operation| {
        let results = send(topology, operation, || smallvec![offences.clone()]).await?;
        Ok::<_, SendError>(results[0].reset_after)
    };
    let mut locked_for = locked_for_after(on_offences(operation)).await?;
    let usage = || {
        items
            .iter()
            .map(|item| RedisItem {
                offences: None,
                ..item.clone()
            })
            .collect()
    };
    let mut results = send(topology, on_usage(operation, locked_for), usage).await?;
    let offends =
        |(item, usage): (&RedisItem, &Decision)| is_offence(item.params.step(operation), usage);
    let has_offended = locked_for == 0 && items.iter().zip(&results).any(offends);
    if has_offended {
        locked_for = locked_for_after(Operation::Record).await?;
    }
    if locked_for > 0 {
        // An item that was charged beside the offender stays allowed.
        for result in results
            .iter_mut()
            .filter(|result| !has_offended || !result.allowed)
        {
            let effect = if has_offended {
                Effect::Offence
            } else {
                result.effect
            };
            *result = Decision {
                effect,
                ..locked_out(*result, operation, locked_for)
            };
        }
    }
    Ok(results)
}
