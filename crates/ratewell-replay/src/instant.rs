//! Replay's times, which are Unix microseconds.

pub(super) const SECOND: u64 = 1_000_000;

pub(super) fn rfc_3339(micros: u64) -> String {
    jiff::Timestamp::from_microsecond(micros as i64)
        .unwrap_or_default()
        .to_string()
}
