//! A limit as data: a rate, or an object with a rate and options. The API, the rules file and replay all read it.

use ratewell::{Algorithm, Limit, LimitBuilder, Rate};
use serde_json::value::RawValue;

use crate::json;
use crate::text::unknown;
use crate::yaml::{Node, Read, optional};

/// The most that a cost or a burst may be.
pub(crate) const MAX_UNITS: u64 = 1_000_000_000_000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct LimitSpec {
    pub(crate) rate: Rate,
    pub(crate) algorithm: Algorithm,
    pub(crate) burst: Option<u64>,
    pub(crate) align_to_clock: bool,
    pub(crate) slices: Option<u64>,
    pub(crate) name: Option<String>,
}

pub(crate) fn parse<T: std::str::FromStr<Err = ratewell::Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: ratewell::Error| error.to_string())
}

pub(crate) fn parse_algorithm(text: &str) -> Result<Algorithm, String> {
    text.parse().map_err(|_| unknown("algorithm", text, &Algorithm::ALL.iter().map(|it| it.name()).collect::<Vec<_>>()))
}

pub(crate) fn period_micros(rate: Rate) -> u64 {
    rate.period().as_micros() as u64
}

/// A rate's period with its amount, such as `1min`.
pub(crate) fn period_text(rate: Rate) -> String {
    let text = rate.to_string();
    let period = text.split_once('/').map_or("", |(_, period)| period);
    format!("{}{period}", if period.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" })
}

/// `align` has one value.
pub(crate) fn parse_align(text: &str) -> Result<bool, String> {
    if text.eq_ignore_ascii_case("clock") { Ok(true) } else { Err(unknown("align", text, &["clock"])) }
}

impl LimitSpec {
    pub(crate) const FIELDS: [&str; 6] = ["rate", "algorithm", "burst", "align", "slices", "name"];

    pub(crate) fn of(rate: Rate) -> Self {
        Self { rate, algorithm: Algorithm::default(), burst: None, align_to_clock: false, slices: None, name: None }
    }

    pub(crate) fn from_json(value: &RawValue) -> Result<Self, String> {
        if !value.get().starts_with('{') {
            let text =
                json::string("it", value).map_err(|_| "write a rate such as \"10/min\", or an object with one")?;
            return parse(&text).map(Self::of);
        }
        let [rate, algorithm, burst, align, slices, name] = json::fields(value.get(), &Self::FIELDS)?;
        let rate = rate.ok_or("rate is missing; write one such as \"10/min\"")?;
        Ok(Self {
            rate: parse(&json::string("rate", rate)?)?,
            algorithm: algorithm.map_or(Ok(Algorithm::default()), |it| parse(&json::string("algorithm", it)?))?,
            burst: burst.map(|it| json::whole_number("burst", it, MAX_UNITS)).transpose()?,
            align_to_clock: align.map_or(Ok(false), |it| parse_align(&json::string("align", it)?))?,
            slices: slices.map(|it| json::whole_number("slices", it, MAX_UNITS)).transpose()?,
            name: name.map(|it| json::string("name", it).map(String::from)).transpose()?,
        })
    }

    pub(crate) fn from_yaml(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return node.parsed("limit", parse).map(Self::of);
        }
        let [rate, algorithm, burst, align, slices, name] = node.fields("limit", &Self::FIELDS)?;
        let rate = rate.ok_or_else(|| node.fault("rate is missing; add one, such as \"rate: 100/min\""))?;
        Ok(Self {
            rate: rate.parsed("rate", parse)?,
            algorithm: optional(algorithm, |it| it.parsed("algorithm", parse_algorithm))?.unwrap_or_default(),
            burst: optional(burst, |it| it.whole_number("burst", MAX_UNITS))?,
            align_to_clock: optional(align, |it| it.parsed("align", parse_align))?.unwrap_or(false),
            slices: optional(slices, |it| it.whole_number("slices", MAX_UNITS))?,
            name: optional(name, |it| it.text("name"))?.map(String::from),
        })
    }

    pub(crate) fn builder(&self) -> LimitBuilder {
        let mut builder = Limit::builder(self.algorithm, self.rate);
        if let Some(burst) = self.burst {
            builder = builder.burst(burst);
        }
        if let Some(slices) = self.slices {
            builder = builder.slices(slices.try_into().unwrap_or(u32::MAX));
        }
        if let Some(name) = &self.name {
            builder = builder.named(name);
        }
        if self.align_to_clock { builder.align_to_clock() } else { builder }
    }
}
