//! A descriptor's `rate_limit`.

use std::time::Duration;

use prost_types::Struct;
use ratewell::{Algorithm, Limit, Rate};

use super::load::fields;
use crate::engine::{Mode, Origin};
use crate::limit_spec::{LimitSpec, MAX_UNITS, parse, parse_algorithm};
use crate::yaml::{Fault, Node, Read, optional};

/// With their lengths in seconds, in the order of their numbers in the protocol, which start at 1.
pub(crate) const UNITS: [(&str, u64); 7] = [
    ("second", 1),
    ("minute", 60),
    ("hour", 3_600),
    ("day", 86_400),
    ("month", 2_592_000),
    ("year", 31_536_000),
    ("week", 604_800),
];

const NAMESPACE: &str = "envoy";

pub(crate) struct RateLimit {
    pub(crate) origin: Origin,
    /// None is unlimited.
    pub(crate) limit: Option<Limit>,
    /// What headers call it.
    pub(crate) label: String,
    /// Empty if it has none.
    pub(crate) name: String,
    pub(crate) replaces: Vec<String>,
    pub(crate) mode: Mode,
    pub(crate) metadata: Struct,
}

/// The limit that a request's descriptor carries.
pub(crate) fn own_limit(count: u32, unit: i32) -> Option<Limit> {
    let (_, seconds) = UNITS.get(usize::try_from(unit).ok()?.checked_sub(1)?)?;
    Limit::fixed_window(count.into(), Duration::from_secs(*seconds))
        .align_to_clock()
        .named("own")
        .namespace(NAMESPACE)
        .build()
        .ok()
}

/// The fields of a `rate_limit`.
pub(super) struct Written {
    pub(super) limit: Option<Limit>,
    pub(super) name: String,
    pub(super) replaces: Vec<String>,
}

impl Written {
    /// Usage goes by `identity`, so it outlasts a change of count.
    pub(super) fn read(node: &Node, identity: &str, warnings: &mut Vec<Fault>) -> Read<Self> {
        let names = ["unit", "requests_per_unit", "unlimited", "name", "replaces", "rate", "algorithm", "burst"];
        let [unit, count, unlimited, name, replaces, rate, algorithm, burst] =
            fields(node, "rate_limit", &names, warnings)?;
        let name = optional(name, |it| it.text("name"))?.unwrap_or_default().to_owned();
        let mut replaced = Vec::new();
        for entry in optional(replaces, |it| it.list("replaces"))?.unwrap_or_default() {
            let [other] = fields(entry, "an entry of replaces", &["name"], warnings)?;
            match optional(other, |it| it.text("name"))?.unwrap_or_default() {
                "" => {
                    return Err(entry.fault("an entry of replaces has an empty name; write the name of another limit"));
                }
                other if other == name => return Err(entry.fault("replaces has this limit's own name; remove it")),
                other => replaced.push(other.to_owned()),
            }
        }
        if optional(unlimited, |it| it.flag("unlimited"))? == Some(true) {
            return match unit.or(rate).or(algorithm).or(burst) {
                Some(extra) => {
                    Err(extra
                        .fault("an unlimited limit has no unit, rate, algorithm or burst; remove this, or unlimited"))
                }
                None => Ok(Self { limit: None, name, replaces: replaced }),
            };
        }
        let default = if rate.or(burst).is_some() { Algorithm::default() } else { Algorithm::FixedWindow };
        let rate = match (rate, unit) {
            (Some(rate), None) if count.is_none() => rate.parsed("rate", parse)?,
            (Some(rate), _) => return Err(rate.fault("give rate, or unit and requests_per_unit; not both")),
            (None, None) => return Err(node.fault("unit is missing; add one, such as \"unit: minute\"")),
            (None, Some(unit)) => {
                warnings.extend(
                    count.is_none().then(|| node.fault("with no requests_per_unit, this blocks every request")),
                );
                let count = optional(count, |it| it.whole_number("requests_per_unit", u32::MAX.into()))?.unwrap_or(0);
                Rate::new(count, Duration::from_secs(unit.choice("unit", &UNITS)?))
                    .map_err(|error| node.fault(error))?
            }
        };
        let algorithm = optional(algorithm, |it| it.parsed("algorithm", parse_algorithm))?.unwrap_or(default);
        let burst = optional(burst, |it| it.whole_number("burst", MAX_UNITS))?;
        let spec =
            LimitSpec { algorithm, burst, align_to_clock: algorithm == Algorithm::FixedWindow, ..LimitSpec::of(rate) };
        let limit = spec.builder().named(identity).namespace(NAMESPACE).build().map_err(|error| node.fault(error))?;
        Ok(Self { limit: Some(limit), name, replaces: replaced })
    }
}
