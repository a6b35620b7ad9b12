//! What one key may do: the limits of a plan, with the key's overrides laid over them.

use ratewell::digest::digest;
use ratewell::spec::LimitSpec;

use crate::calendar::OwnCalendar;
use crate::limit_change::LimitChange;
use crate::rule_limit::{RuleLimit, build_list, keep_labels_apart};

/// What one key may do.
pub struct Allowance {
    /// Names the allowance among those of its rule.
    pub(crate) id: u128,
    /// The plan that it starts from.
    pub plan: Option<String>,
    /// The limits, with those that an override has lifted. An unlimited plan has none.
    pub limits: Vec<RuleLimit>,
    /// What the key's overrides say of its calendar. A call cannot change that.
    pub(crate) calendar: OwnCalendar,
}

/// What one override changes, whatever the key's plan.
pub(crate) struct Amendment {
    /// Equal for overrides that change the same.
    pub(crate) id: u128,
    pub(crate) changes: Vec<LimitChange>,
    pub(crate) calendar: OwnCalendar,
    pub(crate) is_in_file: bool,
}

impl Amendment {
    pub(crate) fn specs(&self) -> impl Iterator<Item = &LimitSpec> {
        self.changes.iter().filter_map(LimitChange::spec)
    }

    pub(crate) fn has_concurrent(&self) -> bool {
        self.specs().any(|spec| spec.concurrent.is_some())
    }
}

impl Allowance {
    pub(crate) fn new(plan: Option<String>, limits: Vec<RuleLimit>) -> Self {
        Self {
            id: plan.as_ref().map_or(0, |name| digest(name.as_bytes())),
            plan,
            limits,
            calendar: OwnCalendar::default(),
        }
    }

    /// Its limits, apart from the concurrent ones.
    pub fn rates(&self) -> impl Iterator<Item = &RuleLimit> {
        self.limits.iter().filter(|it| it.spec.concurrent.is_none())
    }

    /// The limits that are charged. A lifted quota is, so that its usage is whole when the override
    /// ends.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &RuleLimit> {
        self.limits
            .iter()
            .filter(|it| !it.is_lifted() || it.spec.is_calendar_quota())
    }

    pub(crate) fn has_quota(&self) -> bool {
        self.limits.iter().any(|it| it.spec.is_calendar_quota())
    }

    /// This allowance under an override. A new limit inherits from the one that it replaces, or
    /// else from the rule's `usual` one. An error comes with its place among the override's limits.
    pub(crate) fn amended(
        &self,
        rule: &str,
        amendment: &Amendment,
        usual: &Self,
    ) -> Result<Self, (usize, String)> {
        let mut limits = self.limits.clone();
        for limit in &mut limits {
            if amendment.changes.iter().any(|it| it.lifts(&limit.spec)) {
                *limit = limit.lifted(rule).map_err(|error| (0, error.to_string()))?;
            }
        }

        let models: Vec<_> = self.limits.iter().chain(&usual.limits).collect();
        let specs: Vec<_> = amendment.specs().collect();
        let place_of = |nth| {
            let places = amendment.changes.iter().enumerate();
            let mut places = places.filter(|(_, change)| change.spec().is_some());
            places.nth(nth).map_or(0, |(place, _)| place)
        };
        let is_list = self.counted().next().is_some() || specs.len() > 1;
        let built = build_list(rule, specs.iter().copied(), is_list, &models)
            .map_err(|(nth, why)| (place_of(nth), why))?;

        let mut replaceable: Vec<usize> = (0..limits.len()).collect();
        for (nth, (written, new)) in specs.into_iter().zip(built).enumerate() {
            let mut new = new
                .of_override(rule, written, amendment.is_in_file, &self.calendar)
                .map_err(|error| (place_of(nth), error.to_string()))?;
            match take_replaced(&mut replaceable, &limits, &new) {
                Some(place) => {
                    if written.name.is_none() {
                        new.label.clone_from(&limits[place].label);
                    }
                    limits[place] = new;
                }
                None => limits.push(new),
            }
        }
        keep_labels_apart(&mut limits);

        for limit in &mut limits {
            *limit = limit
                .on_calendar(rule, &amendment.calendar)
                .map_err(|error| (0, error.to_string()))?;
        }
        Ok(Self {
            id: digest(&[self.id.to_le_bytes(), amendment.id.to_le_bytes()].concat()),
            plan: self.plan.clone(),
            limits,
            calendar: amendment.calendar.or(&self.calendar),
        })
    }
}

/// The place of the limit that `new` replaces: the one with its usage, or else the first with its
/// period.
fn take_replaced(
    replaceable: &mut Vec<usize>,
    limits: &[RuleLimit],
    new: &RuleLimit,
) -> Option<usize> {
    if let Some(place) = limits
        .iter()
        .position(|old| old.limit.shares_usage_with(&new.limit))
    {
        replaceable.retain(|other| *other != place);
        return Some(place);
    }
    let has_period = |place: &usize| limits[*place].spec.period_text() == new.spec.period_text();
    let nth = replaceable.iter().position(has_period)?;
    Some(replaceable.remove(nth))
}
