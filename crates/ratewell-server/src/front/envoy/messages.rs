//! The messages of `envoy.service.ratelimit.v3`. Text from a request is bytes here, because Envoy
//! puts header values that are not UTF-8 in those strings, and a decoding error would let the
//! request through.

use bytes::Bytes;
use prost::Message;

pub(super) const OK: i32 = 1;
pub(super) const OVER_LIMIT: i32 = 2;

#[derive(Message)]
pub(super) struct RateLimitRequest {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) domain: Bytes,
    #[prost(message, repeated, tag = 2)]
    pub(super) descriptors: Vec<Descriptor>,
    #[prost(uint32, tag = 3)]
    pub(super) hits_addend: u32,
}

#[derive(Message)]
pub(super) struct Descriptor {
    #[prost(message, repeated, tag = 1)]
    pub(super) entries: Vec<Pair>,
    #[prost(message, optional, tag = 2)]
    pub(super) limit: Option<PerUnit>,
    #[prost(message, optional, tag = 3)]
    pub(super) hits_addend: Option<u64>,
    #[prost(bool, tag = 4)]
    pub(super) is_negative_hits: bool,
}

/// A descriptor's entry, or a header.
#[derive(Message)]
pub(super) struct Pair {
    #[prost(bytes = "bytes", tag = 1)]
    pub(super) key: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub(super) value: Bytes,
}

/// A descriptor's own limit, which has no name, or the limit in a status.
#[derive(Message)]
pub(super) struct PerUnit {
    #[prost(uint32, tag = 1)]
    pub(super) requests_per_unit: u32,
    #[prost(int32, tag = 2)]
    pub(super) unit: i32,
    #[prost(string, tag = 3)]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct RateLimitResponse {
    #[prost(int32, tag = 1)]
    pub(super) overall_code: i32,
    #[prost(message, repeated, tag = 2)]
    pub(super) statuses: Vec<DescriptorStatus>,
    #[prost(message, repeated, tag = 3)]
    pub(super) response_headers_to_add: Vec<Pair>,
    #[prost(message, optional, tag = 6)]
    pub(super) dynamic_metadata: Option<prost_types::Struct>,
}

#[derive(Message)]
pub(super) struct DescriptorStatus {
    #[prost(int32, tag = 1)]
    pub(super) code: i32,
    #[prost(message, optional, tag = 2)]
    pub(super) current_limit: Option<PerUnit>,
    #[prost(uint32, tag = 3)]
    pub(super) limit_remaining: u32,
    #[prost(message, optional, tag = 4)]
    pub(super) duration_until_reset: Option<prost_types::Duration>,
}
