//! Puts an error reply into words that say what to fix.

use redis::ServerError;

use crate::error::{Error, Kind};
use crate::store::redis::url::Address;

/// Whether a script raised the error while it ran. Redis then adds its place in the script, as
/// `@user_script:18`.
pub(super) fn is_from_script(reply: &ServerError) -> bool {
    reply
        .details()
        .is_some_and(|details| details.contains("@user_script"))
}

pub(crate) fn refusal(address: &Address, reply: &ServerError) -> Error {
    let code = reply.code();
    // Redis quotes the arguments of a command that it does not know.
    let details = reply.details().unwrap_or_default();
    let details = details.split(", with args").next().unwrap_or(details);
    let is_unsupported = code == "UNSUPPORTED"
        || [
            "UNSUPPORTED",
            "unknown command",
            "unsupported command",
            "Error compiling script",
        ]
        .iter()
        .any(|sign| details.contains(sign));
    let (kind, what) = match code {
        _ if is_unsupported => (
            Kind::Unsupported,
            "cannot run Ratewell's scripts; use Redis 6.0 or later, or Valkey, with EVAL allowed",
        ),
        "WRONGPASS" => (Kind::Auth, "refused the login: wrong password or user"),
        "NOAUTH" => (Kind::Auth, "needs a password, and the store URL has none"),
        "NOPERM" => (Kind::Auth, "says that the user lacks a permission"),
        // Redis has no code for a command that the ACL refuses inside a script.
        "ERR" if is_from_script(reply) => (
            Kind::Unavailable,
            "stopped a script, most often because the user lacks a permission",
        ),
        "OOM" => (Kind::OutOfMemory, "is out of memory"),
        "READONLY" => (Kind::Unavailable, "is a replica, not a master"),
        _ => (Kind::Unavailable, "refused a command"),
    };
    Error::new(
        kind,
        format_args!("Redis at {address} {what} ({code} {details})"),
    )
}
