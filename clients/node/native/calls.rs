//! The calls of one JavaScript thread.

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;
use napi::bindgen_prelude::{External, Float64Array, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use ratewell_bindings::{
    Call, Decision, DecisionBody, Error, Handle, Pending, StoreHandle, Verdict, Wakeups, has_log,
    headers_of,
};

use crate::clock::Clock;
use crate::errors::attempt;
use crate::numbers;

type Result<T> = std::result::Result<T, napi::Error<&'static str>>;

/// What `poll` gives. The last is added to any of the others.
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

#[napi]
pub struct Calls {
    numbers: Float64Array,
    wakeups: Wakeups,
    calls: HashMap<u32, (Started, Waker)>,
    returned: String,
    handle: Option<Arc<dyn Handle>>,
}

#[napi]
impl Calls {
    /// `on_wake` keeps no process alive. JavaScript does that while it has calls.
    #[napi(constructor)]
    pub fn new(numbers: Float64Array, on_wake: Function<(), ()>) -> napi::Result<Self> {
        ratewell_bindings::never_forks();
        let on_wake = on_wake
            .build_threadsafe_function()
            .callee_handled::<false>()
            .weak::<true>()
            .build()?;
        let wakeups = Wakeups::new(move || {
            let _the_thread_may_have_ended =
                on_wake.call((), ThreadsafeFunctionCallMode::NonBlocking);
        });
        Ok(Self {
            numbers,
            wakeups,
            calls: HashMap::default(),
            returned: String::new(),
            handle: None,
        })
    }

    #[napi]
    pub fn open(
        &mut self,
        options: String,
        clock: Option<&Clock>,
    ) -> Result<External<Arc<StoreHandle>>> {
        let store = Arc::new(attempt(|| {
            StoreHandle::new(&options, clock.map(|it| it.0.clone()))
        })?);
        self.handle = Some(store.clone());
        Ok(External::new(store))
    }

    #[napi]
    pub fn check(
        &mut self,
        id: u32,
        store: &External<Arc<StoreHandle>>,
        limit: String,
        key: String,
        cost: f64,
    ) -> Result<u32> {
        if let Some(decision) = attempt(|| store.check(&limit, key.as_bytes(), cost as u64))? {
            numbers::write(&mut self.numbers, &decision);
            return Ok(NUMBERS);
        }
        let call = attempt(|| store.start_check(&limit, key.into(), cost as u64))?;
        self.advance(id, Started::Check(call), self.wakeups.waker(id))
    }

    #[napi]
    pub fn call(
        &mut self,
        id: u32,
        handle: &External<Arc<dyn Handle>>,
        action: String,
        json: String,
    ) -> Result<u32> {
        let call = attempt(|| Arc::clone(handle).call(&action, &json))?;
        self.advance(id, Started::Action(call), self.wakeups.waker(id))
    }

    #[napi]
    pub fn poll(&mut self, id: u32) -> Result<u32> {
        self.calls
            .remove(&id)
            .map_or(Ok(PENDING), |(started, waker)| {
                self.advance(id, started, waker)
            })
    }

    #[napi]
    pub fn cancel(&mut self, id: u32) {
        self.calls.remove(&id);
    }

    #[napi]
    pub fn take_woken(&self) -> Vec<u32> {
        self.wakeups.take()
    }

    #[napi]
    pub fn take_returned(&mut self) -> String {
        std::mem::take(&mut self.returned)
    }

    /// What the last action, or `open`, made.
    #[napi]
    pub fn take_handle(&mut self) -> Option<External<Arc<dyn Handle>>> {
        self.handle.take().map(External::new)
    }

    fn advance(&mut self, id: u32, mut started: Started, waker: Waker) -> Result<u32> {
        let status = attempt(|| self.poll_once(&mut started, &waker))?;
        if status == PENDING {
            self.calls.insert(id, (started, waker));
        }
        Ok(if has_log() {
            status + HAS_WARNINGS
        } else {
            status
        })
    }

    fn poll_once(
        &mut self,
        started: &mut Started,
        waker: &Waker,
    ) -> std::result::Result<u32, Error> {
        Ok(match started {
            Started::Check(call) => call.poll(waker)?.map_or(PENDING, |it| {
                numbers::write(&mut self.numbers, &it);
                NUMBERS
            }),
            Started::Action(call) => call.poll(waker)?.map_or(PENDING, |it| {
                self.returned =
                    serde_json::json!({"verdict": it.verdict.as_ref().map(verdict_json), "value": it.value})
                        .to_string();
                self.handle = it.handle;
                RETURNED
            }),
        })
    }
}
