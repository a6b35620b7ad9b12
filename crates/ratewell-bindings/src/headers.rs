//! A verdict's headers, as the packages give them.

use ratewell::http::Verdict;

pub type Headers = Vec<(String, String)>;

/// Users look headers up in a plain map, so they need their usual letter case.
const NAMES: [&str; 6] = [
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "RateLimit-Policy",
    "RateLimit",
    "Retry-After",
];

pub fn headers_of(verdict: &Verdict) -> Headers {
    let lines = verdict.header_lines().map(|(name, value)| {
        let usual = NAMES
            .into_iter()
            .find(|usual| usual.eq_ignore_ascii_case(name.as_str()));
        (
            usual.unwrap_or(name.as_str()).into(),
            String::from_utf8_lossy(&value).into(),
        )
    });
    lines.collect()
}
