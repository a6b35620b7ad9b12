//! The Lua scripts. Redis runs a script's definitions on every call, so each has only the algorithms that it needs.

use std::sync::OnceLock;

/// In the order of their kinds, which start at 1.
const ALGORITHMS: [&str; 4] = [
    include_str!("../algorithm/bucket.lua"),
    include_str!("../algorithm/fixed_window.lua"),
    include_str!("../algorithm/sliding_counter.lua"),
    include_str!("../algorithm/ledger.lua"),
];

pub(super) struct Script {
    pub(super) text: String,
    pub(super) sha: String,
}

impl Script {
    /// Kind 0, a limit of 0, is in every script.
    pub(super) fn with(kinds: impl Iterator<Item = u8>) -> &'static Self {
        static SCRIPTS: [OnceLock<Script>; 1 << ALGORITHMS.len()] = [const { OnceLock::new() }; _];
        let set = kinds.fold(0, |set, kind| set | 1 << kind) >> 1;
        SCRIPTS[set].get_or_init(|| {
            let needed: String =
                ALGORITHMS.iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1).map(|(_, text)| *text).collect();
            let text = [include_str!("prelude.lua"), &needed, include_str!("driver.lua")].concat();
            Self { sha: sha1_smol::Sha1::from(&text).digest().to_string(), text }
        })
    }
}
