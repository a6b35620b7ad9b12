//! A decision. It is native because making a Python object would take longer than deciding.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use ratewell_bindings::{self as bindings, Headers, Verdict, headers_of, verdict_of_one};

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

type Numbers = [i64; 8];

#[derive(Clone, Default)]
struct Details {
    name: Option<String>,
    results: Vec<(String, Numbers)>,
    headers: Headers,
}

impl From<&Verdict> for Details {
    fn from(verdict: &Verdict) -> Self {
        let results = verdict
            .results()
            .map(|(name, result)| (name.into(), result.to_numbers()))
            .collect();
        Self {
            name: None,
            results,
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

/// What pickle keeps of a decision.
type Pickled = (Numbers, Option<String>, Vec<(String, Numbers)>, Headers);

#[pymethods]
impl Decision {
    #[new]
    fn new(pickled: Pickled) -> Self {
        let (numbers, name, results, headers) = pickled;
        Self {
            summary: bindings::Decision::from_numbers(numbers),
            rest: Rest::Known(
                Details {
                    name,
                    results,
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
            headers,
        } = self.details(py)?.into_owned();
        Ok(((self.summary.to_numbers(), name, results, headers),))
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
        seconds(
            self.summary
                .at()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default(),
        )
    }

    #[getter]
    fn name(&self, py: Python) -> PyResult<Option<String>> {
        Ok(self.details(py)?.name.clone())
    }

    #[getter]
    fn results(&self, py: Python) -> PyResult<Vec<Self>> {
        let named = |(name, numbers): &(String, Numbers)| {
            Self::new((*numbers, Some(name.clone()), Vec::new(), Vec::new()))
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
            (Some(reason), None) => format!("denied ({reason}) for good"),
        };
        format!(
            "<Decision {outcome}, {remaining} of {limit} left{}>",
            if self.degraded() { ", degraded" } else { "" }
        )
    }
}
