//! The commands that operators run beside a server.

mod accounts;
mod backup;
mod client;
mod direct;
pub(crate) mod operate;
mod show;
pub(crate) mod validate;
