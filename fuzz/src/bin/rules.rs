//! A rules file, and a request under it.
#![no_main]

use std::path::Path;

use ratewell_rules::overrides::Overrides;
use ratewell_rules::request::{Client, RequestView};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(rules) = ratewell_rules::file::load(Path::new("rules.yaml"), bytes) else {
        return;
    };
    let request = RequestView {
        client: Client::Address([10, 0, 0, 1].into()),
        method: b"POST",
        host: b"example.com",
        target: b"/api/login?key=a",
        headers: &http::HeaderMap::new(),
        plan: Some("pro"),
        calendar: None,
    };
    assert!(rules.checks(&request, Overrides::none()).len() <= ratewell::MAX_ITEMS);
});
