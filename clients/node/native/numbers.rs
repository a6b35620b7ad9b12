//! An array that JavaScript reads: a plain check's decision, and then the id of a call.

use napi::bindgen_prelude::Float64Array;
use ratewell_bindings::Decision;

const ID: usize = 10;

pub(crate) struct Numbers(pub(crate) Float64Array);

impl Numbers {
    pub(crate) fn set_decision(&mut self, decision: &Decision) {
        let numbers = decision.to_numbers().map(|number| number as f64);
        self.as_mut()[..ID].copy_from_slice(&numbers);
    }

    pub(crate) fn set_id(&mut self, id: u32) {
        self.as_mut()[ID] = id.into();
    }

    #[allow(
        unsafe_code,
        reason = "an object made here takes several times as long as the whole check"
    )]
    fn as_mut(&mut self) -> &mut [f64] {
        // SAFETY: the array is private to `src/native.ts`, which never shares or detaches it, and
        // JavaScript is not running, since this is its thread.
        unsafe { self.0.as_mut() }
    }
}
