//! One limit of a rule, and how a plan's or an override's limits inherit from others.

use std::borrow::Cow;
use std::sync::OnceLock;

use ratewell::http::preflight_limit;
use ratewell::spec::{LimitSpec, LimitValue, Parsed};
use ratewell::{Algorithm, Error, Limit, MAX_COUNT};

use crate::calendar::OwnCalendar;
use crate::yaml::OneOrMore;

pub(crate) type LimitList = OneOrMore<LimitValue, 16>;

/// Inline limits have no namespace, so no request can name a rule's usage.
const NAMESPACE: &str = "rule";

/// One limit of a rule, a plan or an override.
#[derive(Clone)]
pub struct RuleLimit {
    /// The limit, under the rule's name.
    pub limit: Limit,
    /// What headers and results call it.
    pub label: String,
    /// The limit as it was written, with what it has inherited.
    pub spec: LimitSpec,
    options: Options,
    preflight: OnceLock<Limit>,
}

/// What a limit's spec does not say about it.
#[derive(Clone, Copy, Default)]
struct Options {
    /// An override has lifted it, so it denies nothing.
    is_lifted: bool,
    /// Its calendar is the customer's own, and so moves the end of a window that is open.
    moves_window: bool,
    /// Stored format 1 has its usage in a leaky bucket.
    was_leaky_bucket: bool,
}

impl RuleLimit {
    /// Usage goes by the rule's name, so it outlasts a change of count. A limit's own name is only
    /// its label.
    pub(crate) fn new(rule: &str, spec: LimitSpec) -> Result<Self, Error> {
        // Built once as written, to check the name that the next line replaces.
        spec.builder().build()?;
        Ok(Self {
            limit: build(rule, &spec, Options::default())?,
            label: spec.name.as_deref().unwrap_or(rule).into(),
            spec,
            options: Options::default(),
            preflight: OnceLock::new(),
        })
    }

    fn with(&self, rule: &str, spec: LimitSpec, options: Options) -> Result<Self, Error> {
        Ok(Self {
            limit: build(rule, &spec, options)?,
            label: self.label.clone(),
            spec,
            options,
            preflight: OnceLock::new(),
        })
    }

    /// Whether an override has lifted it, so that it denies nothing.
    pub fn is_lifted(&self) -> bool {
        self.options.is_lifted
    }

    pub(crate) fn lifted(&self, rule: &str) -> Result<Self, Error> {
        let options = Options {
            is_lifted: true,
            ..self.options
        };
        self.with(rule, self.spec.clone(), options)
    }

    /// This limit, which was `written` in an override, on the calendar that earlier overrides gave.
    pub(crate) fn of_override(
        &self,
        rule: &str,
        written: &LimitSpec,
        is_in_file: bool,
        earlier: &OwnCalendar,
    ) -> Result<Self, Error> {
        // In format 1 an override in the file inherited no algorithm.
        let was_leaky_bucket = is_in_file
            && written.algorithm.is_none()
            && matches!(
                written.algorithm_in_force(),
                Algorithm::SlidingSlices | Algorithm::LeakyBucket
            );
        let options = Options {
            was_leaky_bucket,
            ..self.options
        };
        let limit = self.with(rule, self.spec.clone(), options)?;
        if written.timezone.is_some() || written.anchor.is_some() {
            return Ok(limit);
        }
        limit.on_calendar(rule, earlier)
    }

    /// This limit on the calendar of an override. Only one with an anchor moves a window. A zone
    /// alone would move it back to the file's anchor, at each call that gave none.
    pub(crate) fn on_calendar(&self, rule: &str, own: &OwnCalendar) -> Result<Self, Error> {
        if own.is_empty() || !self.spec.is_calendar_quota() {
            return Ok(self.clone());
        }
        let options = Options {
            moves_window: self.options.moves_window || own.anchor.is_some(),
            ..self.options
        };
        self.with(rule, self.spec_on(own), options)
    }

    /// The limit for one call: on the caller's calendar, with no lock-out for an exempt address,
    /// and ten times as large for a preflight.
    #[inline]
    pub(crate) fn for_call(
        &self,
        rule: &str,
        own: &OwnCalendar,
        is_exempt: bool,
        preflight: bool,
    ) -> Result<Cow<'_, Limit>, Error> {
        let moves = !own.is_empty() && self.spec.is_calendar_quota();
        let is_spared = is_exempt && self.spec.lockout.is_some();
        if !moves && !is_spared {
            return Ok(Cow::Borrowed(if preflight {
                self.preflight.get_or_init(|| preflight_limit(&self.limit))
            } else {
                &self.limit
            }));
        }
        let mut spec = self.spec_on(own);
        if is_spared {
            spec.lockout = None;
        }
        let options = Options {
            moves_window: self.options.moves_window || moves,
            ..self.options
        };
        let limit = build(rule, &spec, options)?;
        Ok(Cow::Owned(if preflight {
            preflight_limit(&limit)
        } else {
            limit
        }))
    }

    fn spec_on(&self, own: &OwnCalendar) -> LimitSpec {
        let mut spec = self.spec.clone();
        if spec.is_calendar_quota() {
            let written = OwnCalendar {
                timezone: spec.timezone,
                anchor: spec.anchor,
            };
            OwnCalendar {
                timezone: spec.timezone,
                anchor: spec.anchor,
            } = own.or(&written);
        }
        spec
    }
}

fn build(rule: &str, spec: &LimitSpec, options: Options) -> Result<Limit, Error> {
    let mut builder = if options.is_lifted && spec.is_calendar_quota() {
        let endless = LimitSpec {
            rate: Some(Parsed(
                format!("{MAX_COUNT}/{}", spec.period_text()).parse()?,
            )),
            lockout: None,
            ..spec.clone()
        };
        endless.builder()
    } else {
        spec.builder()
    };
    if !options.moves_window {
        builder = builder.keep_open_window();
    }
    if options.was_leaky_bucket {
        builder = builder.formerly_leaky_bucket();
    }
    builder.named(rule).namespace(NAMESPACE).build()
}

/// The limits take their options and labels from `models`. An error comes with the place of its
/// limit in the list.
pub(crate) fn build_list<'a>(
    rule: &str,
    specs: impl Iterator<Item = &'a LimitSpec>,
    is_list: bool,
    models: &[&RuleLimit],
) -> Result<Vec<RuleLimit>, (usize, String)> {
    let mut limits = Vec::<RuleLimit>::new();
    for (place, spec) in specs.enumerate() {
        let model = models
            .iter()
            .find(|it| spec.algorithm.is_none() && it.spec.period_text() == spec.period_text());
        let mut new = match model {
            Some(model) => build_like(rule, spec, &model.spec),
            None => RuleLimit::new(rule, spec.clone()),
        }
        .map_err(|error| (place, error.to_string()))?;
        let has_its_usage = |other: &RuleLimit| other.limit.shares_usage_with(&new.limit);
        if limits.iter().any(has_its_usage) {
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
            match models.iter().find(|it| has_its_usage(it)).or(model) {
                Some(model) => new.label.clone_from(&model.label),
                None if is_list => new.label += &format!("-{}", spec.period_text()),
                None => {}
            }
        }
        limits.push(new);
    }
    keep_labels_apart(&mut limits);
    Ok(limits)
}

/// Adds its algorithm to each label that an earlier limit has too.
pub(crate) fn keep_labels_apart(limits: &mut [RuleLimit]) {
    for place in 1..limits.len() {
        let (earlier, rest) = limits.split_at_mut(place);
        let own = &mut rest[0];
        if earlier.iter().any(|other| other.label == own.label) {
            own.label += &format!("-{}", own.limit.algorithm());
        }
    }
}

/// The limit with the options that it lacks taken from `model`, so that it has the model's usage.
/// Only a count and a burst are never taken.
fn build_like(rule: &str, spec: &LimitSpec, model: &LimitSpec) -> Result<RuleLimit, Error> {
    // A model's burst or fraction has chosen its algorithm, as if it had named it.
    let is_plain = matches!(
        model.algorithm_in_force(),
        Algorithm::SlidingSlices | Algorithm::Concurrent
    );
    let chosen = (!is_plain).then_some(Parsed(model.algorithm_in_force()));
    let (own, model) = (spec.clone(), model.clone());
    let zone_of_anchor = own.anchor.as_ref().and_then(|it| it.0.zone()).map(Parsed);
    let inherited = LimitSpec {
        algorithm: model.algorithm.or(chosen),
        align: own.align.or(model.align),
        slices: own.slices.or(model.slices),
        timezone: own.timezone.or(zone_of_anchor).or(model.timezone),
        anchor: own.anchor.or(model.anchor),
        overage: own.overage.or(model.overage),
        keep: own.keep.or(model.keep),
        prefetch: own
            .prefetch
            .or(model.prefetch.filter(|_| own.lockout.is_none())),
        lockout: own.lockout.or(model.lockout),
        ..own
    };
    // It may not suit the model's algorithm, as a burst or a fraction does not suit a window.
    // Overage and keep need a calendar, which may be the model's.
    let without_billing = LimitSpec {
        overage: None,
        keep: None,
        ..spec.clone()
    };
    RuleLimit::new(rule, without_billing)?;
    let with_lockout_alone = LimitSpec {
        lockout: inherited.lockout.clone(),
        ..spec.clone()
    };
    RuleLimit::new(rule, inherited).or_else(|_| RuleLimit::new(rule, with_lockout_alone))
}
