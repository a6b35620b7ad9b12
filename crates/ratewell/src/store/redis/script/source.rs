//! The Lua scripts. Redis runs a script's definitions on every call, and most calls need only one
//! algorithm. So each algorithm has a script of its own, and one more script has them all.

use std::sync::{LazyLock, OnceLock};

macro_rules! lua {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $name, ".lua"))
    };
}

pub(crate) static PROBE: LazyLock<Script> = LazyLock::new(|| Script::new(0, lua!("probe").into()));

/// Stands for the instructions of reservations, waiters and carrying over, which only the script
/// with everything has.
pub(super) const INSTRUCTIONS_KIND: u8 = 11;

/// The first line makes Redis refuse the script before it starts on a replica or when out of
/// memory, so that it never stops half-way for those reasons.
const START: &str = concat!("#!lua\n", lua!("prelude"), lua!("batch/program"));

/// The sources are in the order of the kinds in `lua/prelude.lua`, which start at 1.
const ALGORITHMS: [&str; 11] = [
    lua!("algorithms/bucket"),
    lua!("algorithms/fixed_window"),
    lua!("algorithms/sliding_counter"),
    lua!("algorithms/charge_log"),
    lua!("algorithms/calendar_window"),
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
    /// A unique number below 64, which is the script's bit in a connection's `known_scripts`.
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

    /// Returns a script that has all of these kinds. Kind 0, a limit of 0, is in every script.
    pub(crate) fn with(kinds: &[u8]) -> &'static Self {
        const ALL: usize = ALGORITHMS.len();
        static SCRIPTS: [OnceLock<Script>; ALL + 1] = [const { OnceLock::new() }; _];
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
        SCRIPTS[place].get_or_init(|| {
            let algorithms = if place == ALL {
                &ALGORITHMS[..]
            } else {
                &ALGORITHMS[place..=place]
            };
            Self::new(
                1 + place,
                [START, &algorithms.concat(), lua!("batch/driver")].concat(),
            )
        })
    }
}
