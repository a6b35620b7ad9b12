//! What one JavaScript thread uses to start its calls, and to see them to their ends.
//!
//! To find the Rust value behind an object takes Node longer than a check in memory does. So the
//! steps of a plain check are closures, which have their values already.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{External, Float64Array, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use ratewell_bindings::{Handle, StoreHandle, Wakeups, inline_limit};

use crate::clock::Clock;
use crate::errors::{attempt, attempt_in_closure};
use crate::numbers::Numbers;
use crate::running::Running;

type Result<T> = std::result::Result<T, napi::Error<&'static str>>;

#[napi]
pub struct Calls(Rc<RefCell<Running>>);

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
        let running = Running::new(Numbers(numbers), wakeups);
        Ok(Self(Rc::new(running.into())))
    }

    #[napi]
    pub fn open(
        &self,
        options: String,
        clock: Option<&Clock>,
    ) -> Result<External<Arc<StoreHandle>>> {
        let store = Arc::new(attempt(|| {
            StoreHandle::new(&options, clock.map(|it| it.0.clone()))
        })?);
        self.0.borrow_mut().handle = Some(store.clone());
        Ok(External::new(store))
    }

    /// Gives a function of an id, a key and a cost, which starts a check of this limit.
    #[napi]
    pub fn checker<'env>(
        &self,
        env: &'env Env,
        store: &External<Arc<StoreHandle>>,
        limit: String,
    ) -> Result<Function<'env, (), u32>> {
        let limit = attempt(|| Ok(inline_limit(&limit)?))?;
        let (running, store) = (self.0.clone(), Arc::clone(store));
        env.create_function_from_closure("check", move |call| {
            let (id, key, cost) = (call.get(0)?, call.get(1)?, call.get::<f64>(2)? as u64);
            attempt_in_closure(call.env, || {
                running.borrow_mut().check(id, &store, &limit, key, cost)
            })
        })
        .map_err(|error| napi::Error::new("RATEWELL_BUG", &error.reason))
    }

    /// Gives a function that does [`Running::finish_next`].
    #[napi]
    pub fn finisher<'env>(&self, env: &'env Env) -> napi::Result<Function<'env, (), u32>> {
        let running = self.0.clone();
        env.create_function_from_closure("finishNext", move |call| {
            attempt_in_closure(call.env, || running.borrow_mut().finish_next())
        })
    }

    #[napi]
    pub fn call(
        &self,
        id: u32,
        handle: &External<Arc<dyn Handle>>,
        action: String,
        json: String,
    ) -> Result<u32> {
        attempt(|| {
            let call = Arc::clone(handle).call(&action, &json)?;
            self.0.borrow_mut().start(id, call)
        })
    }

    #[napi]
    pub fn cancel(&self, id: u32) {
        self.0.borrow_mut().cancel(id);
    }

    #[napi]
    pub fn take_woken(&self) {
        self.0.borrow_mut().take_woken();
    }

    #[napi]
    pub fn take_returned(&self) -> String {
        std::mem::take(&mut self.0.borrow_mut().returned)
    }

    /// What the last action, or `open`, made.
    #[napi]
    pub fn take_handle(&self) -> Option<External<Arc<dyn Handle>>> {
        self.0.borrow_mut().handle.take().map(External::new)
    }
}
