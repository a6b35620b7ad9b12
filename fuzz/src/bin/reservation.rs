//! A reservation's text, altered and given a right checksum again.
#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ratewell::digest::hex_digest;
use ratewell::{Limit, Store};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static STORE: LazyLock<Store> = LazyLock::new(Store::memory);

/// The text of a real reservation. Only its own store can read the keys in it.
static REAL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let limits =
        ["100/min", "1.5/s", "9/month", "3 concurrent"].map(|it| it.parse::<Limit>().unwrap());
    let reserving = STORE.reserve(
        limits.iter().map(|it| it.on("alice")),
        Duration::from_secs(60),
    );
    let token = RUNTIME.block_on(reserving).unwrap().1.unwrap().into_token();
    URL_SAFE_NO_PAD.decode(&token[4..]).unwrap()[8..].to_vec()
});

libfuzzer_sys::fuzz_target!(|edits: Vec<(u16, u8, &[u8])>| {
    let mut text = REAL.clone();
    for (start, length, bytes) in edits {
        let start = usize::from(start) % (text.len() + 1);
        let end = text.len().min(start + usize::from(length));
        text.splice(start..end, bytes.iter().copied());
    }
    let whole = [hex_digest(&text, 4).into_bytes(), text].concat();
    if let Ok(reservation) = STORE.reservation(&format!("rw1_{}", URL_SAFE_NO_PAD.encode(whole))) {
        let _any_answer_will_do = RUNTIME.block_on(async {
            reservation.renew(Duration::from_secs(1)).await?;
            reservation
                .settle_each(&[Some(0), Some(7), None, None])
                .await
        });
    }
});
