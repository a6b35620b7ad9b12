//! A descriptor's `rate_limit`.

use std::time::Duration;

use prost_types::Struct;
use ratewell::Mode;
use ratewell::spec::{Align, Choice, LimitSpec, Parsed, Whole};
use ratewell::{Algorithm, Limit, Rate};
use ratewell_rules::check::CheckSource;
use ratewell_rules::yaml::{Fault, Node, Read};

use super::fields::Fields;

/// A unit's length in seconds.
#[derive(Clone, Copy)]
pub(crate) struct Unit(pub(crate) u64);

impl Choice for Unit {
    const FIELD: &str = "unit";
    const WORDS: &[(&str, Self)] = &UNITS;
}

/// The units, in the order of their numbers in Envoy's protocol, which start at 1.
pub(crate) const UNITS: [(&str, Unit); 7] = [
    ("second", Unit(1)),
    ("minute", Unit(60)),
    ("hour", Unit(3_600)),
    ("day", Unit(86_400)),
    ("month", Unit(2_592_000)),
    ("year", Unit(31_536_000)),
    ("week", Unit(604_800)),
];

const NAMESPACE: &str = "envoy";

pub(crate) struct RateLimit {
    pub(crate) source: CheckSource,
    /// `None` means unlimited.
    pub(crate) limit: Option<Limit>,
    /// The limit's name in response headers.
    pub(crate) label: String,
    /// The `name` from the config, or an empty string.
    pub(crate) name: String,
    pub(crate) replaces: Vec<String>,
    pub(crate) mode: Mode,
    /// Whether `quota_mode` is set. `mode` does not show this when `shadow_mode` is set too.
    pub(crate) is_quota: bool,
    pub(crate) metadata: Struct,
}

/// The limit that a request's descriptor carries.
pub(crate) fn own_limit(count: u32, unit: i32) -> Option<Limit> {
    let (_, Unit(seconds)) = UNITS.get(usize::try_from(unit).ok()?.checked_sub(1)?)?;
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
    /// Usage is stored under `identity`, so it survives a change of the limit's count.
    pub(super) fn read(node: &Node, identity: &str, warnings: &mut Vec<Fault>) -> Read<Self> {
        let known = [
            "unit",
            "requests_per_unit",
            "unlimited",
            "name",
            "replaces",
            "rate",
            "algorithm",
            "burst",
        ];
        let fields = Fields::of(node, "rate_limit", &known, warnings)?;
        let name = fields.text("name")?.to_owned();
        let replaces = replaced_names(fields.list("replaces")?, &name, warnings)?;
        if fields.flag("unlimited")? {
            // envoyproxy/ratelimit refuses only a valid unit here, so templates write `unit: ""`.
            let unit = fields
                .get("unit")
                .filter(|unit| unit.read::<Parsed<Unit>>("unit").is_ok());
            if let Some(extra) = unit.or(["rate", "algorithm", "burst"]
                .iter()
                .find_map(|name| fields.get(name)))
            {
                return Err(extra.fault(
                    "an unlimited limit has no unit, rate, algorithm or burst; remove this, or \
                     unlimited",
                ));
            }
            return Ok(Self {
                limit: None,
                name,
                replaces,
            });
        }
        let plain = LimitSpec {
            burst: fields.read("burst")?,
            ..LimitSpec::of(rate(node, &fields, warnings)?)
        };
        let default = match fields.get("rate").or(fields.get("burst")) {
            Some(_) => plain.algorithm_in_force(),
            None => Algorithm::FixedWindow,
        };
        let algorithm = fields.read("algorithm")?.unwrap_or(Parsed(default));
        let follows_clock = algorithm.0 == Algorithm::FixedWindow && !plain.is_calendar_quota();
        let spec = LimitSpec {
            algorithm: Some(algorithm),
            align: follows_clock.then_some(Parsed(Align::Clock)),
            ..plain
        };
        let limit = spec
            .builder()
            .named(identity)
            .namespace(NAMESPACE)
            .build()
            .map_err(|error| node.fault(error))?;
        Ok(Self {
            limit: Some(limit),
            name,
            replaces,
        })
    }
}

fn replaced_names(
    entries: &[Node],
    own_name: &str,
    warnings: &mut Vec<Fault>,
) -> Read<Vec<String>> {
    let mut names = Vec::new();
    for entry in entries {
        let name = Fields::of(entry, "an entry of replaces", &["name"], warnings)?.text("name")?;
        if name.is_empty() {
            return Err(entry
                .fault("an entry of replaces has an empty name; write the name of another limit"));
        }
        if name == own_name {
            return Err(entry.fault("replaces has this limit's own name; remove it"));
        }
        names.push(name.to_owned());
    }
    Ok(names)
}

/// Reads Ratewell's `rate`, or else envoyproxy/ratelimit's `requests_per_unit` and `unit`.
fn rate(node: &Node, fields: &Fields, warnings: &mut Vec<Fault>) -> Read<Rate> {
    if let Some(rate) = fields.get("rate") {
        if fields
            .get("unit")
            .or(fields.get("requests_per_unit"))
            .is_some()
        {
            return Err(rate.fault("give rate, or unit and requests_per_unit; not both"));
        }
        return rate.read("rate").map(|Parsed(rate)| rate);
    }
    let unit = fields.read("unit")?;
    let Parsed(Unit(seconds)) =
        unit.ok_or_else(|| node.fault("unit is missing; add one, such as \"unit: minute\""))?;
    let count = fields.read::<Whole<{ u32::MAX as u64 }>>("requests_per_unit")?;
    if count.is_none() {
        warnings.push(node.fault("with no requests_per_unit, this blocks every request"));
    }
    Rate::new(
        count.map_or(0, |count| count.0),
        Duration::from_secs(seconds),
    )
    .map_err(|error| node.fault(error))
}
