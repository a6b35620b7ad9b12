//! Starting a call, and seeing it to its end on a thread or in an event loop.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use pyo3::{IntoPyObjectExt, intern};
use ratewell_bindings::{
    self as bindings, Blocker, Call, StoreHandle, guarded, has_log, inline_limit,
};

use crate::clock::ManualClock;
use crate::decision::Decision;
use crate::errors::{pass_on_log, raise};
use crate::wakeups::Wakeups;

/// How soon a blocked thread notices Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
pub(crate) struct Handle(Arc<dyn bindings::Handle>);

#[pymethods]
impl Handle {
    fn call(&self, action: &str, json: &str) -> PyResult<Pending> {
        Ok(Started::Action(guarded(|| self.0.clone().call(action, json)).map_err(raise)?).into())
    }
}

#[pyclass(frozen)]
pub(crate) struct Store(Arc<StoreHandle>);

/// The arguments of the commonest call. Any others take the general path, which also words the
/// errors.
struct PlainCheck<'a, 'py> {
    limit: Bound<'py, PyString>,
    key: &'a str,
    cost: u64,
}

impl<'a, 'py> PlainCheck<'a, 'py> {
    fn read(
        limit: &Bound<'py, PyAny>,
        key: &'a Bound<'py, PyAny>,
        cost: &Bound<'py, PyAny>,
    ) -> Option<Self> {
        let limit = match limit.cast::<PyString>() {
            Ok(rate) => rate.clone(),
            Err(_) => limit
                .getattr(intern!(limit.py(), "_text"))
                .ok()?
                .cast_into()
                .ok()?,
        };
        Some(Self {
            limit,
            key: key.cast::<PyString>().ok()?.to_str().ok()?,
            cost: cost.extract().ok()?,
        })
    }

    fn start(self, store: &StoreHandle) -> PyResult<Started> {
        let text = self.limit.to_str()?;
        let call = guarded(|| store.start_check(inline_limit(text)?, self.key.into(), self.cost))
            .map_err(raise)?;
        Ok(Started::Check(call, self.limit.unbind()))
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(options: &str, clock: Option<&ManualClock>) -> PyResult<Self> {
        Ok(Self(
            guarded(|| StoreHandle::new(options, clock.map(|it| it.0.clone())))
                .map_err(raise)?
                .into(),
        ))
    }

    fn handle(&self) -> Handle {
        Handle(self.0.clone())
    }

    fn check<'py>(
        &self,
        limit: &Bound<'py, PyAny>,
        key: &Bound<'py, PyAny>,
        cost: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = limit.py();
        let Some(check) = PlainCheck::read(limit, key, cost) else {
            return Ok(None);
        };
        let text = check.limit.to_str()?;
        match guarded(|| {
            self.0
                .check(&inline_limit(text)?, check.key.as_bytes(), check.cost)
        })
        .map_err(raise)?
        {
            Some(decision) => Decision::of_limit(check.limit.unbind(), decision)
                .into_bound_py_any(py)
                .map(Some),
            None => check.start(&self.0)?.block(py).map(Some),
        }
    }

    fn start_check<'py>(
        &self,
        limit: &Bound<'py, PyAny>,
        key: &Bound<'py, PyAny>,
        cost: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Pending>> {
        PlainCheck::read(limit, key, cost)
            .map(|check| Ok(check.start(&self.0)?.into()))
            .transpose()
    }
}

enum Started {
    Check(Call<bindings::Decision>, Py<PyString>),
    Action(bindings::Pending),
}

impl Started {
    fn poll<'py>(&mut self, py: Python<'py>, waker: &Waker) -> PyResult<Option<Bound<'py, PyAny>>> {
        let result = match self {
            Self::Check(call, limit) => call.poll(waker).map(|decision| {
                decision.map(|decision| {
                    Decision::of_limit(limit.clone_ref(py), decision).into_bound_py_any(py)
                })
            }),
            Self::Action(call) => call.poll(waker).map(|outcome| {
                outcome.map(|it| {
                    (
                        it.verdict.map(Decision::from),
                        it.value.to_string(),
                        it.handle.map(Handle),
                    )
                        .into_bound_py_any(py)
                })
            }),
        };
        if has_log() {
            pass_on_log(py)?;
        }
        result.map_err(raise)?.transpose()
    }

    fn block<'py>(mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let blocker = Arc::<Blocker>::default();
        let waker = blocker.clone().into();
        if let Some(result) = self.poll(py, &waker)? {
            return Ok(result);
        }
        if let Some(reactor) = gevent_reactor(py)? {
            return reactor.call_method1("finish", (Pending::from(self),));
        }
        loop {
            let io = bindings::runtime().map_err(raise)?;
            py.detach(|| io.block(&blocker, SIGNAL_CHECK));
            py.check_signals()?;
            if let Some(result) = self.poll(py, &waker)? {
                return Ok(result);
            }
        }
    }
}

/// What a greenlet waits in, since to park its thread would stop all the others.
fn gevent_reactor(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    static MODULES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if !MODULES
        .import(py, "sys", "modules")?
        .contains(intern!(py, "gevent"))?
    {
        return Ok(None);
    }
    let reactor = py.import("ratewell._gevent")?.call_method0("reactor")?;
    Ok((!reactor.is_none()).then_some(reactor))
}

#[pyclass(frozen)]
pub(crate) struct Pending(Mutex<Option<Started>>);

impl From<Started> for Pending {
    fn from(started: Started) -> Self {
        Self(Mutex::new(Some(started)))
    }
}

impl Pending {
    fn replace(&self, started: Option<Started>) -> Option<Started> {
        std::mem::replace(
            &mut self.0.lock().unwrap_or_else(PoisonError::into_inner),
            started,
        )
    }

    fn take(&self) -> PyResult<Started> {
        self.replace(None)
            .ok_or_else(|| PyRuntimeError::new_err("this call has ended"))
    }
}

#[pymethods]
impl Pending {
    fn block<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.take()?.block(py)
    }

    fn poll<'py>(
        &self,
        py: Python<'py>,
        wakeups: &Wakeups,
        id: u32,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut started = self.take()?;
        let result = started.poll(py, &wakeups.waker(id))?;
        if result.is_none() {
            match &started {
                Started::Check(call, _) => call.leave_to_our_thread(),
                Started::Action(call) => call.leave_to_our_thread(),
            }
            self.replace(Some(started));
        }
        Ok(result)
    }

    fn cancel(&self) {
        self.replace(None);
    }
}
