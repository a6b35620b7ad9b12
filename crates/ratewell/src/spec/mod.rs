//! A limit as data, with its JSON Schema. Rules files, the HTTP API and the packages all read their
//! limits with this.
//!
//! ```
//! use ratewell::spec::LimitValue;
//!
//! let LimitValue(spec) = serde_json::from_str(r#"{"rate": "5/s", "burst": 20}"#).unwrap();
//! assert_eq!(spec.builder().build()?.capacity(), 20);
//! # Ok::<(), ratewell::Error>(())
//! ```

mod fields;
mod limit;
mod scalars;

pub use self::fields::{Align, AnchorText, Length, LockoutSteps, Overage, ZoneText};
pub use self::limit::{LimitSpec, LimitValue};
pub use self::scalars::{Choice, FromText, Parsed, Units, Whole, any_case};
