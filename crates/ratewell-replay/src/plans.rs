//! The plans that a log's events name, and what else they say of their customers.

use foldhash::HashMap;
use ratewell::text::printable;
use ratewell_rules::rule_set::RuleSet;

use crate::read::Customer;
use ratewell::text::counted;

pub(super) struct EventPlans<'a> {
    /// The plans of all rules, by their names as written and in lower case.
    known: HashMap<Vec<u8>, &'a str>,
    pub(super) any_named: bool,
    any_event: bool,
    any_calendar: bool,
    unknown: u64,
    first_unknown: Option<String>,
}

impl<'a> EventPlans<'a> {
    pub(super) fn new(rules: &'a RuleSet) -> Self {
        let names = || rules.rules.iter().flat_map(|rule| rule.limits.plans.keys());
        let in_lower_case =
            names().map(|name| (name.to_ascii_lowercase().into_bytes(), name.as_str()));
        let known = in_lower_case
            .chain(names().map(|name| (name.clone().into_bytes(), name.as_str())))
            .collect();
        Self {
            known,
            any_named: false,
            any_event: false,
            any_calendar: false,
            unknown: 0,
            first_unknown: None,
        }
    }

    /// Finds the customer's plan. It falls back to ignoring case, which an export may have changed.
    pub(super) fn find(&mut self, customer: &Customer) -> Option<&'a str> {
        self.any_event = true;
        self.any_calendar |= customer.has_calendar;
        let written = &*customer.plan;
        if written.is_empty() || self.known.is_empty() {
            return None;
        }
        self.any_named = true;
        let found = self
            .known
            .get(written)
            .or_else(|| self.known.get(&written.trim_ascii().to_ascii_lowercase()));
        if found.is_none() {
            self.unknown += 1;
            self.first_unknown
                .get_or_insert_with(|| printable(written, 60));
        }
        found.copied()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(first) = &self.first_unknown {
            let events = counted(self.unknown, "event");
            warnings.push(format!(
                "{events} named a plan that no rule has, such as \"{first}\"; the usual limits \
                 held for those"
            ));
        }
        if self.any_event && !self.any_named && !self.known.is_empty() {
            warnings.push(
                "no event names a plan, so the usual limits held; put it in a field called plan"
                    .into(),
            );
        }
        if self.any_calendar {
            warnings.push(
                "replay does not read an event's timezone or anchor; the rules' own calendars held"
                    .into(),
            );
        }
        warnings
    }
}
