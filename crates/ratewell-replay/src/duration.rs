//! A length of time on the command line.

use std::time::Duration;

/// Parses an amount with its unit, such as `100ms` or `2min`.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let signed = text.parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or("write an amount and a unit, such as 100ms, 30s or 2min")
}
