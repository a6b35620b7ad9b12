//! `ratewell._native`: carries calls between Python and `ratewell-bindings`. `_native.pyi`
//! describes it.
//!
//! A call is polled only while the GIL is held. So is a fork made, and so none finds a Python
//! thread inside a lock of ours. A thread that does the I/O is brought to rest as our own is.

mod calls;
mod clock;
mod decision;
mod errors;
mod wakeups;

use pyo3::prelude::*;

#[pyfunction]
fn read_limit(text: &str) -> PyResult<(String, String, bool)> {
    ratewell_bindings::read_limit(text).map_err(errors::raise)
}

#[pyfunction]
fn default_store() -> String {
    ratewell_bindings::default_store()
}

/// Another thread may be forking too, and need the GIL to finish.
#[pyfunction]
fn before_fork(py: Python) {
    py.detach(ratewell_bindings::before_fork);
}

#[pyfunction]
fn close_stores(py: Python) -> PyResult<()> {
    py.detach(ratewell_bindings::close_stores);
    errors::pass_on_log(py)
}

/// Closes the stores once more when it is collected.
#[pyclass(frozen)]
struct LastClose;

#[pymethods]
impl LastClose {
    #[new]
    fn new() -> Self {
        Self
    }
}

impl Drop for LastClose {
    fn drop(&mut self) {
        ratewell_bindings::close_stores();
    }
}

#[pyfunction]
fn after_fork_in_parent() {
    ratewell_bindings::after_fork_in_parent();
}

#[pyfunction]
fn after_fork_in_child() {
    ratewell_bindings::after_fork_in_child();
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        LastClose, after_fork_in_child, after_fork_in_parent, before_fork,
        calls::{Handle, Pending, Store},
        clock::ManualClock,
        close_stores,
        decision::Decision,
        default_store, read_limit,
        wakeups::Wakeups,
    };
}
