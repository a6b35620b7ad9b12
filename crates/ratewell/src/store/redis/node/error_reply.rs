//! What an error reply to a script call means for its requests, and for the node's breaker.

use redis::ServerError;

use super::breaker::Breaker;
use super::connection::{Connection, is_from_script, refusal, unavailable};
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

/// Redis gives these codes before a script starts. Any other may come after it has, or from a proxy
/// that gave up on it.
pub(super) fn may_have_run(reply: &ServerError) -> bool {
    const BEFORE_THE_START: [&str; 8] = [
        "BUSY",
        "CLUSTERDOWN",
        "MISCONF",
        "NOAUTH",
        "NOPERM",
        "NOREPLICAS",
        "NOSCRIPT",
        "OOM",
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
        "READONLY" | "LOADING" | "MASTERDOWN" => Some(Redirect::NotServing),
        _ => None,
    }
}
