//! The clock that tests move by hand.

use std::time::{Duration, UNIX_EPOCH};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A clock for tests, which stands still until it is moved. Times are seconds. A waiter moves it in
/// place of sleeping.
#[pyclass(frozen, module = "ratewell")]
pub(crate) struct ManualClock(pub(crate) ratewell_bindings::ManualClock);

/// From a number, a `datetime` or a `timedelta`.
fn length_of(time: &Bound<PyAny>) -> PyResult<Duration> {
    let method = ["timestamp", "total_seconds"]
        .into_iter()
        .find(|name| time.hasattr(*name).unwrap_or(false));
    let seconds: f64 = method
        .map_or(Ok(time.clone()), |name| time.call_method0(name))?
        .extract()?;
    if !(0.0..=f64::MAX).contains(&seconds) {
        return Err(PyValueError::new_err(format!(
            "a time must be 0 or more seconds, not {seconds}"
        )));
    }
    Ok(Duration::from_micros((seconds * 1e6).round() as u64))
}

#[pymethods]
impl ManualClock {
    #[new]
    #[pyo3(signature = (now = None))]
    fn new(now: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let clock = Self(ratewell_bindings::ManualClock::new());
        clock.0.set(UNIX_EPOCH);
        now.map_or(Ok(()), |now| clock.set(now)).map(|()| clock)
    }

    #[getter]
    fn now(&self) -> f64 {
        self.0
            .now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs_f64()
    }

    fn set(&self, now: &Bound<PyAny>) -> PyResult<()> {
        length_of(now).map(|length| self.0.set(UNIX_EPOCH + length))
    }

    fn advance(&self, seconds: &Bound<PyAny>) -> PyResult<()> {
        length_of(seconds).map(|length| self.0.advance(length))
    }
}
