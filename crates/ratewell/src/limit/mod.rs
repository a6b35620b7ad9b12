//! A limit: an algorithm with its parameters, validated once.

pub(crate) mod builder;
pub(crate) mod civil;
mod former;
pub(crate) mod identity;
pub(crate) mod rate;
#[cfg(feature = "redis")]
mod saved;
mod spelled_out;
mod table_place;
pub(crate) mod validated;

pub use self::builder::LimitBuilder;
#[cfg(feature = "redis")]
pub(crate) use self::former::Former;
pub use self::rate::{MAX_COUNT, Period, Rate};
#[cfg(feature = "redis")]
pub(crate) use self::saved::SavedLimit;
pub use self::validated::Limit;
