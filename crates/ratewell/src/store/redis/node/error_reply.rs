//! What an error reply to a script call means for its requests, and for the node's breaker.

use redis::ServerError;

use super::breaker::Breaker;
use super::connection::{Connection, unavailable};
use super::refusal::{is_from_script, refusal};
use crate::store::redis::request::{Failure, Redirect};
use crate::store::redis::url::Address;

pub(super) fn diagnose(breaker: &Breaker, connection: &Connection, reply: &ServerError) -> Failure {
    if let Some(redirect) = redirect(&breaker.address, reply) {
        if matches!(redirect, Redirect::NotServing) {
            breaker.reconnect(connection);
        }
        return Failure::Redirected(redirect);
    }
    let details = reply.details().unwrap_or_default();
    let error = match reply.code() {
        "MOVED" | "ASK" => unavailable(
            &breaker.address,
            format_args!("gave a bad redirection: {details}"),
        ),
        _ => refusal(&breaker.address, reply),
    };
    breaker.trip(Some(connection), error.clone());
    error.into()
}

/// Redis, or the guard at the start of each script, gives these codes before anything is changed.
/// Any other may come after a change, or from a proxy that gave up on the call.
pub(super) fn may_have_run(reply: &ServerError) -> bool {
    const BEFORE_THE_START: [&str; 9] = [
        "BUSY",
        "CLUSTERDOWN",
        "MISCONF",
        "NOAUTH",
        "NOPERM",
        "NOREPLICAS",
        "NOSCRIPT",
        "OOM",
        "UNSUPPORTED",
    ];
    is_from_script(reply) || !BEFORE_THE_START.contains(&reply.code())
}

/// Where to try again, if the reply proves that the call did not run.
pub(crate) fn redirect(node: &Address, reply: &ServerError) -> Option<Redirect> {
    let details = reply.details().unwrap_or_default();
    // A script that has started may have written, whatever the code says.
    if is_from_script(reply) {
        return None;
    }
    let target = || {
        let (_slot, address) = details.split_once(' ')?;
        let (host, port) = address.rsplit_once(':')?;
        Some(node.peer(host, port.parse().ok()?))
    };
    match reply.code() {
        "MOVED" => target().map(Redirect::Moved),
        "ASK" => target().map(Redirect::Ask),
        "TRYAGAIN" => Some(Redirect::TryAgain),
        "CROSSSLOT" => Some(Redirect::CrossSlot),
        // Redis Cloud can give it under the general code.
        "ERR" if details.starts_with("CROSSSLOT") => Some(Redirect::CrossSlot),
        "READONLY" | "LOADING" | "MASTERDOWN" => Some(Redirect::NotServing),
        _ => None,
    }
}
