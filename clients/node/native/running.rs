//! The calls that one JavaScript thread has under way, and what the last to end has left for it.

use std::sync::Arc;
use std::task::Waker;
use std::vec;

use foldhash::HashMap;
use ratewell_bindings::{
    Call, Decision, DecisionBody, Error, Handle, Limit, Pending, StoreHandle, Verdict, Wakeups,
    has_log, headers_of,
};

use crate::numbers::Numbers;

/// How a call stands. `HAS_WARNINGS` is added to any of the others.
const PENDING: u32 = 0;
const NUMBERS: u32 = 1;
const RETURNED: u32 = 2;
const HAS_WARNINGS: u32 = 4;

/// The answer as the HTTP API gives it, with its headers.
pub(crate) fn verdict_json(verdict: &Verdict) -> serde_json::Value {
    serde_json::json!({"answer": DecisionBody::new(verdict, true), "headers": headers_of(verdict)})
}

enum Started {
    Check(Call<Decision>),
    Action(Pending),
}

pub(crate) struct Running {
    numbers: Numbers,
    wakeups: Wakeups,
    calls: HashMap<u32, (Started, Waker)>,
    /// The calls that have been woken, and not yet polled.
    woken: vec::IntoIter<u32>,
    pub(crate) returned: String,
    pub(crate) handle: Option<Arc<dyn Handle>>,
}

impl Running {
    pub(crate) fn new(numbers: Numbers, wakeups: Wakeups) -> Self {
        Self {
            numbers,
            wakeups,
            calls: HashMap::default(),
            woken: vec::IntoIter::default(),
            returned: String::new(),
            handle: None,
        }
    }

    pub(crate) fn check(
        &mut self,
        id: u32,
        store: &StoreHandle,
        limit: &Limit,
        key: String,
        cost: u64,
    ) -> Result<u32, Error> {
        if let Some(decision) = store.check(limit, key.as_bytes(), cost)? {
            self.numbers.set_decision(&decision);
            return Ok(NUMBERS);
        }
        let call = store.start_check(limit.clone(), key.into(), cost)?;
        let status = self.poll(id, Started::Check(call), self.wakeups.waker(id))?;
        Ok(with_warnings(status))
    }

    pub(crate) fn start(&mut self, id: u32, call: Pending) -> Result<u32, Error> {
        let status = self.poll(id, Started::Action(call), self.wakeups.waker(id))?;
        Ok(with_warnings(status))
    }

    pub(crate) fn cancel(&mut self, id: u32) {
        self.calls.remove(&id);
    }

    /// Notes which calls have been woken so far. Those that wake later rouse the thread again.
    pub(crate) fn take_woken(&mut self) {
        self.woken = self.wakeups.take().into_iter();
    }

    /// Polls the woken calls until one ends, and puts its id in the numbers. `PENDING` means that
    /// none is left.
    pub(crate) fn finish_next(&mut self) -> Result<u32, Error> {
        let mut status = PENDING;
        while status == PENDING
            && let Some(id) = self.woken.next()
        {
            if let Some((started, waker)) = self.calls.remove(&id) {
                self.numbers.set_id(id);
                status = self.poll(id, started, waker)?;
            }
        }
        Ok(with_warnings(status))
    }

    fn poll(&mut self, id: u32, mut started: Started, waker: Waker) -> Result<u32, Error> {
        let status = match &mut started {
            Started::Check(call) => call.poll(&waker)?.map_or(PENDING, |it| {
                self.numbers.set_decision(&it);
                NUMBERS
            }),
            Started::Action(call) => call.poll(&waker)?.map_or(PENDING, |it| {
                let verdict = it.verdict.as_ref().map(verdict_json);
                self.returned =
                    serde_json::json!({"verdict": verdict, "value": it.value}).to_string();
                self.handle = it.handle;
                RETURNED
            }),
        };
        if status == PENDING {
            self.calls.insert(id, (started, waker));
        }
        Ok(status)
    }
}

fn with_warnings(status: u32) -> u32 {
    if has_log() {
        status + HAS_WARNINGS
    } else {
        status
    }
}
