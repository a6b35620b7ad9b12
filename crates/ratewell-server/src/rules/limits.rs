//! A rule's `limit` and `overrides`.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use ratewell::Limit;
use ratewell::http::preflight_limit;

use super::keying::{Given, Keying, Part};
use crate::engine::Key;
use crate::limit_spec::{LimitSpec, period_text};
use crate::yaml::{Node, Read};

const MAX_LIMITS: usize = 16;

/// Inline limits have no namespace, so no request can name a rule's usage.
const NAMESPACE: &str = "rule";

pub(crate) struct RuleLimit {
    pub(crate) limit: Limit,
    pub(crate) label: String,
    preflight: OnceLock<Limit>,
}

impl RuleLimit {
    /// Usage goes by the rule's name, so it outlasts a change of count. A limit's own name is only its label.
    pub(super) fn new(rule: &str, spec: &LimitSpec) -> Result<Self, ratewell::Error> {
        // Built once as written, to check the name that the next line replaces.
        spec.builder().build()?;
        let limit = spec.builder().named(rule).namespace(NAMESPACE).build()?;
        Ok(Self { limit, label: spec.name.as_deref().unwrap_or(rule).into(), preflight: OnceLock::new() })
    }

    pub(super) fn for_request(&self, preflight: bool) -> &Limit {
        if preflight { self.preflight.get_or_init(|| preflight_limit(&self.limit)) } else { &self.limit }
    }
}

pub(crate) struct Limits {
    pub(crate) usual: Arc<[RuleLimit]>,
    pub(crate) overrides: HashMap<Key, Arc<[RuleLimit]>>,
}

impl Limits {
    pub(super) fn read(rule: &str, limit: &Node, overrides: Option<&Node>, keying: &Keying) -> Read<Self> {
        // Many overrides have the same few plans.
        let mut known = HashMap::<_, Arc<[RuleLimit]>>::default();
        let mut read = |node: &Node| {
            let nodes = node.one_or_more("limit", MAX_LIMITS)?;
            let written = (nodes.iter().map(LimitSpec::from_yaml).collect::<Read<Vec<_>>>()?, node.is_list());
            if let Some(limits) = known.get(&written) {
                return Ok(limits.clone());
            }
            let limits: Arc<[_]> = build(rule, nodes, &written.0, written.1)?.into();
            known.insert(written, limits.clone());
            Ok(limits)
        };
        let mut limits = Self { usual: read(limit)?, overrides: HashMap::default() };
        for (name, value) in overrides.map_or(Ok(&[][..]), |it| it.entries("overrides"))? {
            if limits.overrides.insert(override_key(name, keying)?, read(value)?).is_some() {
                return Err(name.fault("an earlier override means the same key; remove one of the two"));
            }
        }
        Ok(limits)
    }

    pub(super) fn of(&self, key: &Key) -> &[RuleLimit] {
        self.overrides.get(key).unwrap_or(&self.usual)
    }
}

fn build(rule: &str, nodes: &[Node], specs: &[LimitSpec], is_list: bool) -> Read<Vec<RuleLimit>> {
    let mut limits = Vec::<RuleLimit>::new();
    for (node, spec) in nodes.iter().zip(specs) {
        let mut new = RuleLimit::new(rule, spec).map_err(|error| node.fault(error))?;
        if limits.iter().any(|earlier| earlier.limit.shares_usage_with(&new.limit)) {
            return Err(
                node.fault("an earlier limit in this list has the same algorithm and period; keep one of the two")
            );
        }
        if is_list && spec.name.is_none() {
            new.label += &format!("-{}", period_text(spec.rate));
        }
        if limits.iter().any(|earlier| earlier.label == new.label) {
            new.label += &format!("-{}", spec.algorithm);
        }
        limits.push(new);
    }
    Ok(limits)
}

/// The values of a key of several parts are a list, or are joined by `|`. Errors do not repeat them: they may be secrets.
fn override_key(name: &Node, keying: &Keying) -> Read<Key> {
    let values: Vec<&str> = match keying.parts.len() {
        0 => return Err(name.fault("a global rule has one key; change its limit in place of an override")),
        _ if name.is_list() => {
            name.list("")?.iter().map(|value| value.text("an override's key")).collect::<Read<_>>()?
        }
        parts => name.text("an override's key")?.splitn(parts, '|').collect(),
    };
    let given: Vec<_> = values.iter().map(|&value| Given::Value(value.into())).collect();
    let is_network = |(part, value): (&Part, &&str)| {
        *part == Part::Ip && value.split_once('/').is_some_and(|(start, _)| start.parse::<std::net::IpAddr>().is_ok())
    };
    if keying.parts.iter().zip(&values).any(is_network) && keying.addresses_in(&given).next().is_none() {
        return Err(name.fault("an override is for one address; list each, or put the network in exempt"));
    }
    keying.key_of(&given).map_err(|why| name.fault(format_args!("{why}; join them with |")))
}
