//! A plain check's decision, in an array that JavaScript reads.

use napi::bindgen_prelude::Float64Array;
use ratewell_bindings::Decision;

#[allow(
    unsafe_code,
    reason = "an object made here takes several times as long as the whole check"
)]
pub(crate) fn write(array: &mut Float64Array, decision: &Decision) {
    let numbers = decision.to_numbers().map(|number| number as f64);
    // SAFETY: the array is private to `src/native.ts`, which never shares or detaches it, and
    // JavaScript is not running, since this is its thread.
    unsafe { array.as_mut() }.copy_from_slice(&numbers);
}
