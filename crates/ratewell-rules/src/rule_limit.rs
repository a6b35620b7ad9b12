//! One limit of a rule, and how a plan's or an override's limits inherit from the rule's own.

use std::borrow::Cow;
use std::sync::OnceLock;

use ratewell::Limit;
use ratewell::http::preflight_limit;
use ratewell::spec::{AnchorText, FromText, LimitSpec, LimitValue, Parsed, ZoneText};

use crate::yaml::OneOrMore;

pub(crate) type LimitList = OneOrMore<LimitValue, 16>;

/// Inline limits have no namespace, so no request can name a rule's usage.
const NAMESPACE: &str = "rule";

/// One limit of a rule, a plan or an override.
pub struct RuleLimit {
    /// The limit, under the rule's name.
    pub limit: Limit,
    /// What headers and results call it.
    pub label: String,
    /// The limit as it was written, with what it has inherited.
    pub spec: LimitSpec,
    preflight: OnceLock<Limit>,
}

/// A customer's own zone and anchor, each in place of the file's.
#[derive(Clone, Default)]
pub struct OwnCalendar {
    /// The customer's time zone.
    pub timezone: Option<Parsed<ZoneText>>,
    /// A time at which one of the customer's windows starts.
    pub anchor: Option<Parsed<AnchorText>>,
}

impl OwnCalendar {
    pub(crate) fn parse(timezone: Option<&str>, anchor: Option<&str>) -> Result<Self, String> {
        Ok(Self {
            timezone: timezone.map(ZoneText::from_text).transpose()?.map(Parsed),
            anchor: anchor.map(AnchorText::from_text).transpose()?.map(Parsed),
        })
    }
}

impl RuleLimit {
    /// Usage goes by the rule's name, so it outlasts a change of count. A limit's own name is only
    /// its label.
    pub(crate) fn new(rule: &str, spec: LimitSpec) -> Result<Self, ratewell::Error> {
        // Built once as written, to check the name that the next line replaces.
        spec.builder().build()?;
        let limit = build_for(rule, &spec)?;
        Ok(Self {
            limit,
            label: spec.name.as_deref().unwrap_or(rule).into(),
            spec,
            preflight: OnceLock::new(),
        })
    }

    pub(crate) fn for_request(&self, preflight: bool) -> &Limit {
        if preflight {
            self.preflight.get_or_init(|| preflight_limit(&self.limit))
        } else {
            &self.limit
        }
    }

    /// The limit on a customer's own calendar, if it is a calendar quota, and with no lock-out for
    /// an exempt address. It has the same usage either way.
    pub(crate) fn for_call(
        &self,
        rule: &str,
        own: &OwnCalendar,
        is_exempt: bool,
    ) -> Result<Cow<'_, Limit>, ratewell::Error> {
        let moves =
            self.spec.is_calendar_quota() && (own.timezone.is_some() || own.anchor.is_some());
        let is_spared = is_exempt && self.spec.lockout.is_some();
        if !moves && !is_spared {
            return Ok(Cow::Borrowed(&self.limit));
        }
        let mut spec = self.spec_on(own);
        if is_spared {
            spec.lockout = None;
        }
        build_for(rule, &spec).map(Cow::Owned)
    }

    /// A lasting copy of this limit on a customer's own calendar.
    pub(crate) fn moved_to(&self, rule: &str, own: &OwnCalendar) -> Result<Self, ratewell::Error> {
        Ok(Self {
            label: self.label.clone(),
            ..Self::new(rule, self.spec_on(own))?
        })
    }

    fn spec_on(&self, own: &OwnCalendar) -> LimitSpec {
        let mut spec = self.spec.clone();
        if spec.is_calendar_quota() {
            spec.timezone = own.timezone.clone().or(spec.timezone);
            spec.anchor = own.anchor.clone().or(spec.anchor);
        }
        spec
    }
}

fn build_for(rule: &str, spec: &LimitSpec) -> Result<Limit, ratewell::Error> {
    spec.builder().named(rule).namespace(NAMESPACE).build()
}

/// The limits take their options and labels from `models`, which are the rule's own. An error comes
/// with the place of its limit in the list.
pub(crate) fn build_list(
    rule: &str,
    specs: &LimitList,
    is_list: bool,
    models: &[RuleLimit],
) -> Result<Vec<RuleLimit>, (usize, String)> {
    let mut limits = Vec::<RuleLimit>::new();
    for (place, LimitValue(spec)) in specs.0.iter().enumerate() {
        let mut new = build_like(rule, spec, models).map_err(|error| (place, error.to_string()))?;
        if limits
            .iter()
            .any(|earlier| earlier.limit.shares_usage_with(&new.limit))
        {
            let alike = if spec.concurrent.is_some() {
                "is concurrent too"
            } else {
                "has the same algorithm and period"
            };
            return Err((
                place,
                format!(
                    "an earlier limit in this list {alike}; keep one of the two, or write two \
                     rules"
                ),
            ));
        }
        if spec.name.is_none() {
            match models
                .iter()
                .find(|model| model.limit.shares_usage_with(&new.limit))
            {
                Some(model) => new.label.clone_from(&model.label),
                None if is_list => new.label += &format!("-{}", spec.period_text()),
                None => {}
            }
        }
        if limits.iter().any(|earlier| earlier.label == new.label) {
            new.label += &format!("-{}", new.limit.algorithm());
        }
        limits.push(new);
    }
    Ok(limits)
}

pub(crate) fn first_with_period_of<'a>(
    spec: &LimitSpec,
    limits: &'a [RuleLimit],
) -> Option<&'a RuleLimit> {
    limits
        .iter()
        .find(|it| it.spec.period_text() == spec.period_text())
}

/// A limit that names no algorithm takes the options that it lacks from the first model with its
/// period, and so has that model's usage. Only a count and a burst are never taken.
fn build_like(
    rule: &str,
    spec: &LimitSpec,
    models: &[RuleLimit],
) -> Result<RuleLimit, ratewell::Error> {
    let as_written = || RuleLimit::new(rule, spec.clone());
    let Some(model) = first_with_period_of(spec, models).filter(|_| spec.algorithm.is_none())
    else {
        return as_written();
    };
    let (own, model) = (spec.clone(), model.spec.clone());
    let inherited = LimitSpec {
        algorithm: model.algorithm,
        align: model.align,
        slices: model.slices,
        timezone: own.timezone.or(model.timezone),
        anchor: own.anchor.or(model.anchor),
        prefetch: own
            .prefetch
            .or(model.prefetch.filter(|_| own.lockout.is_none())),
        lockout: own.lockout.or(model.lockout),
        ..own
    };
    if *spec == spec.bare() {
        return RuleLimit::new(rule, inherited);
    }
    // Its own options may not suit the model's algorithm, as a burst does not suit a window.
    as_written()?;
    let with_lockout_alone = LimitSpec {
        lockout: inherited.lockout.clone(),
        ..spec.clone()
    };
    RuleLimit::new(rule, inherited).or_else(|_| RuleLimit::new(rule, with_lockout_alone))
}
