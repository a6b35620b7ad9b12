//! A whole limit as one line of text, which a reservation carries so that it outlives a change to
//! the limit. Reservations pass between releases, so a field may be added at the end and none may
//! change.

use std::time::Duration;

use super::builder::LimitBuilder;
use super::rate::MAX_COUNT;
use super::validated::Limit;
use crate::algorithm::Algorithm;
use crate::billing::DEFAULT_KEEP;

/// No field can contain a tab, since names are printable.
const SEPARATOR: &str = "\t";

impl Limit {
    /// A companion has the text of the limit that it belongs to.
    pub(crate) fn spelled_out(&self) -> &str {
        self.0
            .spelled_out
            .get_or_init(|| self.spell(self.lockout_steps()))
    }

    pub(super) fn spell(&self, lockout: &[u64]) -> String {
        let flag = |is_set: bool| if is_set { "1".into() } else { String::new() };
        let (timezone, anchor) = self.timezone_and_anchor().unwrap_or_default();
        let lockout: Vec<_> = lockout.iter().map(u64::to_string).collect();
        let mut fields = vec![
            self.algorithm().name().into(),
            self.0.rate.to_string(),
            if self.algorithm().is_bucket() {
                self.capacity().to_string()
            } else {
                String::new()
            },
            flag(self.is_aligned_to_clock()),
            self.slices()
                .map(|slices| slices.to_string())
                .unwrap_or_default(),
            timezone,
            anchor,
            lockout.join(" "),
            self.0.name.clone().unwrap_or_default(),
            self.0.namespace.clone().unwrap_or_default(),
            flag(self.0.preflight),
        ];
        // Format 1 had neither, and a reservation's holds are named by a digest of this text.
        let overage = if self.capacity() == MAX_COUNT {
            0
        } else {
            self.overage()
        };
        if let Some(keep) = self
            .keep()
            .filter(|keep| *keep != DEFAULT_KEEP || overage > 0)
        {
            fields.extend([overage.to_string(), keep.to_string()]);
        }
        fields.join(SEPARATOR)
    }

    /// This limit as its text gives it back, which never moves the end of a window.
    pub(crate) fn keeping_open_window(&self) -> Self {
        Self::from_spelled_out(self.spelled_out()).unwrap_or_else(|| self.clone())
    }

    pub(crate) fn from_spelled_out(text: &str) -> Option<Self> {
        Self::builder_from_spelled_out(text)?.build().ok()
    }

    pub(super) fn builder_from_spelled_out(text: &str) -> Option<LimitBuilder> {
        let mut fields = text
            .split(SEPARATOR)
            .map(|field| Some(field).filter(|field| !field.is_empty()));
        let [
            algorithm,
            rate,
            burst,
            aligned,
            slices,
            timezone,
            anchor,
            lockout,
            name,
            namespace,
            preflight,
            overage,
            keep,
        ] = std::array::from_fn(|_| fields.next().flatten());
        let mut algorithms = Algorithm::ALL.iter().chain([&Algorithm::Concurrent]);
        let mut builder = Self::builder(
            *algorithms.find(|it| Some(it.name()) == algorithm)?,
            rate?.parse().ok()?,
        );
        builder.preflight = preflight.is_some();
        if let Some(burst) = burst {
            builder = builder.burst(burst.parse().ok()?);
        }
        if aligned.is_some() {
            builder = builder.align_to_clock();
        }
        if let Some(slices) = slices {
            builder = builder.slices(slices.parse().ok()?);
        }
        if let Some((timezone, anchor)) = timezone.zip(anchor) {
            builder = builder.timezone(timezone).anchor(anchor).keep_open_window();
        }
        if let Some((overage, keep)) = overage.zip(keep) {
            builder = builder
                .overage(overage.parse().ok()?)
                .keep(keep.parse().ok()?);
        }
        if let Some(steps) = lockout {
            let steps = steps
                .split(' ')
                .map(|step| step.parse().ok().map(Duration::from_micros));
            builder = builder.lockout(steps.collect::<Option<Vec<_>>>()?);
        }
        if let Some(name) = name {
            builder = builder.named(name);
        }
        if let Some(namespace) = namespace {
            builder = builder.namespace(namespace);
        }
        Some(builder)
    }
}
