//! The server's front ends. Each only translates a protocol to and from the engine.

pub(crate) mod api;
mod control_bytes;
mod envoy;
pub(crate) mod gateway;
pub(crate) mod listener;
pub(crate) mod playground;
mod response;
