//! The Lua scripts. Redis runs a script's definitions on every call, and most calls need only one
//! algorithm. So each algorithm has a script of its own, and one more script has them all.

use std::sync::{LazyLock, OnceLock};

use redis::{Cmd, cmd};

use super::inline::inlined;

macro_rules! lua {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $name, ".lua"))
    };
}

pub(crate) static PROBE: LazyLock<Script> = LazyLock::new(|| Script::assembled(lua!("probe")));
pub(crate) static FENCE: LazyLock<Script> = LazyLock::new(|| Script::assembled(lua!("fence")));
pub(crate) static GRANT: LazyLock<Script> = LazyLock::new(|| Script::assembled(lua!("grant")));
pub(crate) static SCAN: LazyLock<Script> = LazyLock::new(|| Script::assembled(lua!("scan")));
pub(crate) static SWEEP: LazyLock<Script> = LazyLock::new(|| Script::assembled(lua!("sweep")));

/// The scripts of a replicated log.
pub(crate) mod log {
    use super::{LazyLock, Script};

    pub(crate) static READ: LazyLock<Script> =
        LazyLock::new(|| Script::assembled(lua!("replicated/read")));
    pub(crate) static APPEND: LazyLock<Script> =
        LazyLock::new(|| Script::assembled(lua!("replicated/append")));
    pub(crate) static COMPACT: LazyLock<Script> =
        LazyLock::new(|| Script::assembled(lua!("replicated/compact")));
    pub(crate) static RESTORE: LazyLock<Script> =
        LazyLock::new(|| Script::assembled(lua!("replicated/restore")));
}

pub(crate) static WRITE_BACK: LazyLock<Script> = LazyLock::new(|| {
    let late = concat!(lua!("late_charges"), lua!("batch/write_back"));
    Script::new(
        0,
        [START, KEPT_KEYS, &ALGORITHMS.concat(), late, DRIVER].concat(),
    )
});

/// Stands for the instructions of reservations, waiters and carrying over, which only the script
/// with everything has.
pub(super) const INSTRUCTIONS_KIND: u8 = 11;

/// An inlined script makes a function each time that it calls one. In a larger call, that costs
/// more than to define them all once.
const MOST_INLINED_REQUESTS: usize = 8;

const START: &str = concat!(
    "local runs_when_full = false\n",
    lua!("guard"),
    lua!("prelude"),
    lua!("receipts"),
    lua!("batch/program")
);
const DRIVER: &str = lua!("batch/driver");

/// Only the scripts that can write a quota or a lock-out need this.
const KEPT_KEYS: &str = lua!("kept_keys");

/// The sources are in the order of the kinds in `lua/prelude.lua`, which start at 1.
const ALGORITHMS: [&str; 11] = [
    lua!("algorithms/bucket"),
    lua!("algorithms/fixed_window"),
    lua!("algorithms/sliding_counter"),
    lua!("algorithms/charge_log"),
    concat!(
        lua!("account"),
        lua!("batch/accounts"),
        lua!("algorithms/calendar_window")
    ),
    lua!("algorithms/offences"),
    lua!("algorithms/lockout"),
    lua!("algorithms/pause"),
    lua!("algorithms/slots"),
    concat!(
        lua!("bucket_units"),
        lua!("carry_over"),
        lua!("slices"),
        lua!("algorithms/sliding_slices")
    ),
    concat!(lua!("journal"), lua!("holds"), lua!("batch/instructions")),
];

pub(crate) struct Script {
    /// For a batch's script, a unique number below 64, which is its bit in a connection's
    /// `known_scripts`.
    pub(crate) number: usize,
    pub(crate) text: String,
    pub(crate) sha: String,
}

impl Script {
    fn new(number: usize, text: String) -> Self {
        Self {
            number,
            sha: sha1_smol::Sha1::from(&text).digest().to_string(),
            text,
        }
    }

    /// Puts the shared files in place of a script's `--#include` lines.
    fn assembled(source: &str) -> Self {
        let text = source
            .replace("--#include guard.lua\n", lua!("guard"))
            .replace("--#include prelude.lua\n", lua!("prelude"))
            .replace("--#include receipts.lua\n", lua!("receipts"))
            .replace("--#include kept_keys.lua\n", KEPT_KEYS)
            .replace("--#include account.lua\n", lua!("account"))
            .replace("--#include credits.lua\n", lua!("credits"));
        Self::new(0, text)
    }

    /// `EVALSHA`, or `EVAL` for a node that may not know the script.
    pub(crate) fn command(&self, with_source: bool) -> Cmd {
        match with_source {
            true => cmd("EVAL").arg(&self.text).take(),
            false => cmd("EVALSHA").arg(&self.sha).take(),
        }
    }

    /// Returns a script that has all of these kinds. Kind 0, a limit of 0, is in every script.
    pub(crate) fn with(kinds: &[u8], requests: usize) -> &'static Self {
        const ALL: usize = ALGORITHMS.len();
        static SCRIPTS: [OnceLock<Script>; 2 * (ALL + 1)] = [const { OnceLock::new() }; _];
        let mut needed = kinds
            .iter()
            .filter(|kind| **kind > 0)
            .map(|kind| usize::from(kind - 1));
        let first = needed.next().unwrap_or(0);
        let place = if needed.all(|other| other == first) {
            first
        } else {
            ALL
        };
        let is_inlined = requests <= MOST_INLINED_REQUESTS;
        let variant = 2 * place + usize::from(is_inlined);
        SCRIPTS[variant].get_or_init(|| {
            let algorithms = if place == ALL {
                &ALGORITHMS[..]
            } else {
                &ALGORITHMS[place..=place]
            };
            let algorithms = algorithms.concat();
            let kept_keys = if algorithms.contains("KEPT_FLAG") {
                KEPT_KEYS
            } else {
                ""
            };
            let source = [START, kept_keys, &algorithms, DRIVER].concat();
            let text = if is_inlined { inlined(&source) } else { source };
            Self::new(1 + variant, text)
        })
    }
}
