//! Our errors and log lines, as Python has them.

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use ratewell_bindings::{Error, take_log};

pyo3::import_exception!(ratewell._errors, Unavailable);

pub(crate) fn raise(error: Error) -> PyErr {
    match error {
        Error::WrongType(message) => PyTypeError::new_err(message),
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Unavailable(message) => Unavailable::new_err(message),
        Error::Panic(message) => PyRuntimeError::new_err(message),
    }
}

pub(crate) fn pass_on_log(py: Python) -> PyResult<()> {
    let logger = py
        .import("logging")?
        .call_method1("getLogger", ("ratewell",))?;
    for line in take_log() {
        logger.call_method1(
            if line.is_warning { "warning" } else { "info" },
            ("%s", line.text),
        )?;
    }
    Ok(())
}
