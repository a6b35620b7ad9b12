//! All the rules of a file: from a request, or from a rule and a key, to checks.

use foldhash::HashMap;
use http::HeaderName;
use ratewell::http::Key;
use ratewell::http::{ClientAddresses, HeaderStyle, IpSet};
use ratewell::spec::LimitSpec;
use ratewell::text::quoted;
use ratewell::{Action, MAX_ITEMS, Mode};
use smallvec::{SmallVec, smallvec};

use crate::check::{CheckSource, Checks};
use crate::error::{Error, ErrorCode};
use crate::keying::{KeyValue, Keying, Refused};
use crate::limits::Limits;
use crate::matching::{Candidates, Conditions, PathIndex};
use crate::overrides::{Overrides, network_of};
use crate::path::Reading;
use crate::readings::Readings;
use crate::request::{Client, RequestView};
use crate::rule::{Asked, Call, Rule};
use crate::rule_limit::RuleLimit;

/// Up to this many rules, trying each is quicker than the index.
const FEW_RULES: usize = 2;

/// How a caller names a key.
pub enum NamedKey<'a> {
    /// One value for each part of the rule's key.
    Values(SmallVec<[KeyValue<'a>; 1]>),
    /// A whole key, read from a handle.
    Whole(Key),
}

/// A rules file that has been loaded.
#[derive(Default)]
pub struct RuleSet {
    /// The rules, in the file's order.
    pub rules: Vec<Rule>,
    /// How to find a request's client.
    pub addresses: ClientAddresses,
    /// The trusted proxies, if the file names any.
    pub proxies: Option<IpSet>,
    /// The header in which a CDN gives the client's address.
    pub client_ip_header: Option<HeaderName>,
    /// Which rate-limit headers to send.
    pub header_style: HeaderStyle,
    /// Equal for files with the same content.
    pub digest: String,
    /// What is doubtful in the file, each with its place.
    pub warnings: Vec<String>,
    /// Whether any rule that requests can match has a concurrent limit.
    pub has_concurrent_limits: bool,
    pub(crate) exempt: IpSet,
    by_name: HashMap<String, usize>,
    by_path: PathIndex,
}

impl RuleSet {
    /// Whether any of the rules has a plan of this name.
    pub fn has_plan(&self, name: &str) -> bool {
        let mut rules = self.rules.iter();
        rules.any(|rule| rule.limits.plans.contains_key(name))
    }

    /// One rule that puts a limit on each client.
    pub fn of_limit(spec: &LimitSpec) -> Result<Self, ratewell::Error> {
        let name = spec.name.as_deref().unwrap_or("limit");
        let mut set = Self::default();
        set.push(Rule {
            source: CheckSource::new(name.into(), 0, None),
            matches_none: false,
            conditions: Conditions::default(),
            exceptions: Vec::new(),
            keying: Keying::by_address(),
            limits: Limits::new(vec![RuleLimit::new(name, spec.clone())?]),
            cost: 1,
            mode: Mode::Enforced,
        });
        Ok(set)
    }

    pub(crate) fn push(&mut self, rule: Rule) {
        let index = self.rules.len();
        if rule.conditions.paths.is_empty() && !rule.matches_none {
            self.by_path.insert(None, index);
        }
        for pattern in &rule.conditions.paths {
            self.by_path.insert(Some(pattern), index);
        }
        self.has_concurrent_limits |= rule.limits.has_concurrent && !rule.matches_none;
        self.by_name.insert(rule.source.name.clone(), index);
        self.rules.push(rule);
    }

    /// The rule of this name.
    pub fn named(&self, name: &str) -> Option<&Rule> {
        self.by_name.get(name).map(|index| &self.rules[*index])
    }

    /// The rule of this name, or an error if there is none.
    pub fn require(&self, name: &str) -> Result<&Rule, Error> {
        self.named(name).ok_or_else(|| {
            Error::new(
                ErrorCode::UnknownRule,
                format_args!("no rule is named {}", quoted(name)),
            )
        })
    }

    /// The checks of every matching rule, in the file's order: 0 to 64 of them.
    pub fn checks(&self, request: &RequestView, overrides: &Overrides) -> Checks<'_> {
        let mut checks = Checks::new();
        if matches!(request.client, Client::Address(address) if self.exempt.contains(address)) {
            return checks;
        }
        let readings = Readings::of(request);
        let call = Call {
            calendar: request.calendar.cloned().unwrap_or_default(),
            preflight: readings.is_preflight(),
            ..Call::default()
        };
        let asked = Asked {
            readings: &readings,
            call: &call,
            overrides,
        };
        for &index in &self.candidates(&readings.paths) {
            let rule = &self.rules[index];
            rule.add_checks(&asked, &mut checks);
            // Leaving out an enforced check would be a way round it.
            if checks.len() > MAX_ITEMS {
                checks.retain(|check| check.mode != Mode::Shadow);
            }
            if let Some(extra) = checks.get(MAX_ITEMS) {
                return [rule.refusal(extra.key.clone())].into_iter().collect();
            }
        }
        checks
    }

    /// Like [`checks`](Self::checks), for a caller that never learns when the request ends. Such a
    /// caller cannot hold a slot, so concurrent limits are left out.
    #[inline]
    pub fn rate_checks(&self, request: &RequestView, overrides: &Overrides) -> Checks<'_> {
        // Returning at once spares most requests a copy of their checks.
        if !self.has_concurrent_limits {
            return self.checks(request, overrides);
        }
        let mut checks = self.checks(request, overrides);
        checks.retain(|check| !check.limit.is_concurrent() || check.block.is_some());
        checks
    }

    /// The checks of one rule on one key, for a caller that names both.
    pub fn checks_for_key<'a>(
        &self,
        action: Action,
        rule: &'a Rule,
        key: &NamedKey,
        call: &Call,
        overrides: &Overrides,
    ) -> Result<Checks<'a>, Error> {
        let mut checks = self.checks_of_all_limits(rule, key, call, overrides)?;
        // Units cannot be added to slots or taken from them, so these two actions are for the
        // rule's rates.
        if matches!(action, Action::Record | Action::Refund)
            && checks.iter().any(|check| !check.limit.is_concurrent())
        {
            checks.retain(|check| !check.limit.is_concurrent());
        }
        Ok(checks)
    }

    fn checks_of_all_limits<'a>(
        &self,
        rule: &'a Rule,
        key: &NamedKey,
        call: &Call,
        overrides: &Overrides,
    ) -> Result<Checks<'a>, Error> {
        let mut checks = Checks::new();
        let values = match key {
            NamedKey::Values(values) => values,
            NamedKey::Whole(key) => {
                let is_exempt =
                    network_of(key).is_some_and(|client| self.exempt.contains(client.addr()));
                return rule
                    .add_named_checks(key, None, call, is_exempt, overrides, &mut checks)
                    .map(|()| checks);
            }
        };
        values
            .iter()
            .try_for_each(KeyValue::validate)
            .map_err(Error::invalid)?;
        let is_exempt = rule
            .keying
            .addresses_in(values)
            .any(|address| self.exempt.contains(address));
        let key = rule.keying.key_of(values).map_err(Error::invalid)?;
        if rule.keying.lacks_a_value(values) {
            let client_stands_in = if is_exempt {
                Ok(false)
            } else {
                rule.keying.client_may_stand_in(call.preflight)
            };
            match client_stands_in {
                Ok(true) => {}
                Ok(false) => return Ok(smallvec![rule.free_pass(key)]),
                Err(Refused) => return Ok(smallvec![rule.refusal(key)]),
            }
        }
        let as_sent = rule
            .keying_as_sent(overrides)
            .and_then(|keying| keying.key_of(values).ok());
        rule.add_named_checks(
            &key,
            as_sent.as_ref(),
            call,
            is_exempt,
            overrides,
            &mut checks,
        )?;
        Ok(checks)
    }

    /// The rules that may match a path, in the file's order.
    fn candidates(&self, readings: &[Reading]) -> Candidates {
        if self.rules.len() <= FEW_RULES || readings.is_empty() {
            return (0..self.rules.len()).collect();
        }
        let mut candidates = Candidates::new();
        for reading in readings {
            self.by_path.find(reading, &mut candidates);
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }
}
