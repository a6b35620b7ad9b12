//! A decision. It is native because making a Python object would take longer than deciding.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use ratewell_bindings::{
    self as bindings, Headers, LimitResult, QuotaWindow, Verdict, headers_of, verdict_of_one,
};

use crate::errors::raise;

/// Whether a request may go ahead, and what is left. It is true if it is allowed. Times are
/// seconds.
#[pyclass(frozen, module = "ratewell")]
pub(crate) struct Decision {
    summary: bindings::Decision,
    rest: Rest,
}

enum Rest {
    /// A plain check keeps the text of its limit, from which the details are worked out if they are
    /// asked for.
    OfLimit(Py<PyString>),
    Known(Box<Details>),
}

type Numbers = [i64; 10];

/// A window's start and end in Unix seconds, and its units used, of overage and of credits.
type WindowFields = (f64, f64, u64, u64, u64);

/// A limit's name, its decision and its closed windows.
type NamedResult = (String, Numbers, Option<Vec<WindowFields>>);

#[derive(Clone, Default)]
struct Details {
    name: Option<String>,
    results: Vec<NamedResult>,
    history: Option<Vec<WindowFields>>,
    headers: Headers,
}

impl From<&Verdict> for Details {
    fn from(verdict: &Verdict) -> Self {
        let windows = |history: &[QuotaWindow]| history.iter().map(fields_of).collect();
        let named = |it: &LimitResult| {
            let history = it.history.as_deref().map(windows);
            (it.name.clone(), it.decision.to_numbers(), history)
        };
        Self {
            name: None,
            results: verdict.limits().iter().map(named).collect(),
            history: verdict.history().map(windows),
            headers: headers_of(verdict),
        }
    }
}

impl Decision {
    pub(crate) fn of_limit(limit: Py<PyString>, summary: bindings::Decision) -> Self {
        Self {
            summary,
            rest: Rest::OfLimit(limit),
        }
    }

    fn details(&self, py: Python) -> PyResult<Cow<'_, Details>> {
        match &self.rest {
            Rest::OfLimit(limit) => {
                let verdict = verdict_of_one(limit.to_str(py)?, self.summary).map_err(raise)?;
                Ok(Cow::Owned(Details::from(&verdict)))
            }
            Rest::Known(details) => Ok(Cow::Borrowed(details)),
        }
    }
}

impl From<Verdict> for Decision {
    fn from(verdict: Verdict) -> Self {
        Self {
            summary: verdict.summary(),
            rest: Rest::Known(Details::from(&verdict).into()),
        }
    }
}

fn seconds(length: Duration) -> f64 {
    length.as_micros() as f64 / 1e6
}

fn unix_seconds(time: SystemTime) -> f64 {
    seconds(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn fields_of(window: &QuotaWindow) -> WindowFields {
    let (from, to) = (unix_seconds(window.from()), unix_seconds(window.to()));
    (
        from,
        to,
        window.used(),
        window.overage(),
        window.credits_used(),
    )
}

/// What pickle keeps of a decision.
type Pickled = (
    Numbers,
    Option<String>,
    Vec<NamedResult>,
    Option<Vec<WindowFields>>,
    Headers,
);

#[pymethods]
impl Decision {
    #[new]
    fn new(pickled: Pickled) -> Self {
        let (numbers, name, results, history, headers) = pickled;
        Self {
            summary: bindings::Decision::from_numbers(numbers),
            rest: Rest::Known(
                Details {
                    name,
                    results,
                    history,
                    headers,
                }
                .into(),
            ),
        }
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(Pickled,)> {
        let Details {
            name,
            results,
            history,
            headers,
        } = self.details(py)?.into_owned();
        Ok(((self.summary.to_numbers(), name, results, history, headers),))
    }

    #[getter]
    fn allowed(&self) -> bool {
        self.summary.is_allowed()
    }

    #[getter]
    fn degraded(&self) -> bool {
        self.summary.is_degraded()
    }

    #[getter]
    fn reason(&self) -> Option<&str> {
        self.summary.reason().map(|reason| reason.name())
    }

    #[getter]
    fn limit(&self) -> u64 {
        self.summary.limit()
    }

    #[getter]
    fn used(&self) -> u64 {
        self.summary.used()
    }

    #[getter]
    fn remaining(&self) -> u64 {
        self.summary.remaining()
    }

    #[getter]
    fn retry_after(&self) -> Option<f64> {
        self.summary.retry_after().map(seconds)
    }

    #[getter]
    fn reset_after(&self) -> f64 {
        seconds(self.summary.reset_after())
    }

    #[getter]
    fn at(&self) -> f64 {
        unix_seconds(self.summary.at())
    }

    #[getter]
    fn overage(&self) -> Option<u64> {
        self.summary.overage()
    }

    #[getter]
    fn credits(&self) -> Option<u64> {
        self.summary.credits()
    }

    #[getter]
    fn history<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<Bound<'py, PyAny>>>> {
        let window = py.import("ratewell._window")?.getattr("Window")?;
        let history = self.details(py)?.history.clone();
        history
            .map(|all| all.into_iter().map(|fields| window.call1(fields)).collect())
            .transpose()
    }

    #[getter]
    fn name(&self, py: Python) -> PyResult<Option<String>> {
        Ok(self.details(py)?.name.clone())
    }

    #[getter]
    fn results(&self, py: Python) -> PyResult<Vec<Self>> {
        let named = |(name, numbers, history): &NamedResult| {
            Self::new((
                *numbers,
                Some(name.clone()),
                Vec::new(),
                history.clone(),
                Vec::new(),
            ))
        };
        Ok(self.details(py)?.results.iter().map(named).collect())
    }

    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.details(py)?.headers.iter().into_py_dict(py)
    }

    fn __bool__(&self) -> bool {
        self.summary.is_allowed()
    }

    fn __repr__(&self) -> String {
        let (remaining, limit) = (self.remaining(), self.limit());
        let outcome = match (self.reason(), self.retry_after()) {
            (None, _) => "allowed".into(),
            (Some(reason), Some(wait)) => format!("denied ({reason}) for {wait}s"),
            (Some(reason), None) => format!("denied ({reason}) and no wait would help"),
        };
        format!(
            "<Decision {outcome}, {remaining} of {limit} left{}>",
            if self.degraded() { ", degraded" } else { "" }
        )
    }
}
