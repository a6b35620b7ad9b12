//! The rules: from a request to the checks that it must pass.

mod conditions;
mod keying;
mod limits;
mod load;
mod needs;
mod path;
mod pattern;
mod visit;

use std::sync::LazyLock;

use foldhash::HashMap;
use ratewell::Limit;
use ratewell::http::{ClientAddresses, HeaderStyle, IpSet, is_preflight};

use self::conditions::Conditions;
pub(crate) use self::keying::{Given, OnMissing, Part};
use self::keying::{Keying, Refused};
use self::limits::{Limits, RuleLimit};
pub(crate) use self::needs::Need;
use self::path::Reading;
use self::pattern::{Candidates, PathIndex};
pub(crate) use self::visit::{Client, Visit};
use crate::engine::{Check, Checks, Key, MAX_CHECKS, Mode, Origin};
use crate::limit_spec::LimitSpec;

/// The JSON Schema of a rules file, for editors.
pub(crate) const SCHEMA: &str = include_str!("../../assets/rules.schema.json");

/// Up to this many rules, trying each is quicker than the index.
const FEW_RULES: usize = 2;

/// A refusal is a check against this, and so is counted, reported and shadowed like any denial.
static NOTHING: LazyLock<Limit> = LazyLock::new(|| "0/s".parse().expect("a valid rate"));

pub(crate) struct Rule {
    pub(crate) origin: Origin,
    pub(crate) conditions: Conditions,
    pub(crate) keying: Keying,
    pub(crate) limits: Limits,
    pub(crate) cost: u64,
    pub(crate) mode: Mode,
}

impl Rule {
    fn check<'a>(&'a self, limit: &'a Limit, label: &'a str, key: Key) -> Check<'a> {
        Check { origin: &self.origin, limit, label, key, cost: self.cost, mode: self.mode, charged_at: None }
    }

    fn refusal(&self, key: Key) -> Check<'_> {
        Check { cost: 1, ..self.check(&NOTHING, &self.origin.name, key) }
    }

    /// The backend may read the path in any of the ways that match, so the key of each is charged.
    fn add_checks<'a>(&'a self, visit: &Visit, readings: &[Reading], preflight: bool, checks: &mut Checks<'a>) {
        let start = checks.len();
        for (path, params) in readings.iter().filter_map(|path| Some((path, self.conditions.params(path)?))) {
            let mut add = |key: &Key| {
                if !checks[start..].iter().any(|earlier| earlier.key == *key) {
                    self.checks(key, preflight).for_each(|check| checks.push(check));
                }
            };
            if let Err(Refused(key)) = self.keying.each_key(visit, path, &params, preflight, &mut add) {
                checks.truncate(start);
                return checks.push(self.refusal(key));
            }
        }
    }

    /// One check for each of the limits that hold for a key.
    pub(crate) fn checks<'a>(&'a self, key: &Key, preflight: bool) -> impl Iterator<Item = Check<'a>> {
        self.limits.of(key).iter().map(move |it| self.check(it.for_request(preflight), &it.label, key.clone()))
    }
}

#[derive(Default)]
pub(crate) struct RuleSet {
    pub(crate) rules: Vec<Rule>,
    pub(crate) addresses: ClientAddresses,
    /// The trusted proxies, if the file names any.
    pub(crate) proxies: Option<IpSet>,
    pub(crate) header_style: HeaderStyle,
    exempt: IpSet,
    by_name: HashMap<String, usize>,
    by_path: PathIndex,
}

impl RuleSet {
    /// One rule that puts a limit on each client.
    pub(crate) fn of_limit(spec: &LimitSpec) -> Result<Self, ratewell::Error> {
        let (name, mut set) = (spec.name.as_deref().unwrap_or("limit"), Self::default());
        set.push(Rule {
            origin: Origin::new(name, None),
            conditions: Conditions::default(),
            keying: Keying::by_address(),
            limits: Limits { usual: [RuleLimit::new(name, spec)?].into(), overrides: HashMap::default() },
            cost: 1,
            mode: Mode::Enforce,
        });
        Ok(set)
    }

    fn push(&mut self, rule: Rule) {
        let index = self.rules.len();
        if rule.conditions.paths.is_empty() {
            self.by_path.insert(None, index);
        }
        rule.conditions.paths.iter().for_each(|pattern| self.by_path.insert(Some(pattern), index));
        self.by_name.insert(rule.origin.name.clone(), index);
        self.rules.push(rule);
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.rules.iter().map(|rule| &rule.origin)
    }

    pub(crate) fn origins_mut(&mut self) -> impl Iterator<Item = &mut Origin> {
        self.rules.iter_mut().map(|rule| &mut rule.origin)
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Rule> {
        self.position(name).map(|index| &self.rules[index])
    }

    /// Whether the values given for a rule's key name an exempt client.
    pub(crate) fn exempts(&self, rule: &Rule, given: &[Given]) -> bool {
        rule.keying.addresses_in(given).any(|address| self.exempt.contains(address))
    }

    /// The rules that may match a path, in the file's order.
    fn candidates(&self, readings: &[Reading]) -> Candidates {
        if self.rules.len() <= FEW_RULES {
            return (0..self.rules.len()).collect();
        }
        let mut candidates = Candidates::new();
        readings.iter().for_each(|reading| self.by_path.find(reading, &mut candidates));
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }

    /// The checks of every matching rule, in the file's order: 0 to 64 of them.
    pub(crate) fn checks(&self, visit: &Visit) -> Checks<'_> {
        let mut checks = Checks::new();
        if matches!(visit.client, Client::Address(address) if self.exempt.contains(address)) {
            return checks;
        }
        let readings = path::readings(path::split_target(visit.target).0);
        let candidates = self.candidates(&readings);
        let preflight = is_preflight(visit.method, visit.headers);
        for rule in candidates.iter().map(|index| &self.rules[*index]).filter(|rule| rule.conditions.admit(visit)) {
            rule.add_checks(visit, &readings, preflight, &mut checks);
            // Leaving out an enforced check would be a way round it.
            if checks.len() > MAX_CHECKS {
                checks.retain(|check| check.mode != Mode::Shadow);
            }
            if let Some(extra) = checks.get(MAX_CHECKS) {
                return [rule.refusal(extra.key.clone())].into_iter().collect();
            }
        }
        checks
    }
}
