//! A limit as text or as JSON.
#![no_main]

use ratewell::{Limit, Limiter, Rate};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(rate) = text.parse::<Rate>() {
        assert_eq!(rate.to_string().parse::<Rate>().ok(), Some(rate));
    }
    let from_json = || {
        ratewell_rules::json::limit(text)
            .ok()?
            .builder()
            .build()
            .ok()
    };
    let limit = text.parse::<Limit>().ok().or_else(from_json);
    if let Some(limit) = limit.filter(|limit| !limit.is_concurrent()) {
        let has_room = limit.capacity() > 0;
        assert_eq!(Limiter::new(limit).check("key").is_allowed(), has_room);
    }
});
