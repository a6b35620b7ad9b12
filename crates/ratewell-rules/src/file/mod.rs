//! A rules file: its shape, its JSON Schema, and how it becomes a set of rules.

mod limits;
mod literals;
mod load;
mod read;
mod schema;
mod size;
mod spec;
mod values;
mod warnings;
mod watch;

pub use self::literals::{NO_VARIABLES, has_variable};
pub use self::load::load;
pub use self::read::{MAX_FILE_BYTES, read_limited};
pub use self::schema::schema;
pub use self::watch::{WATCH_EVERY, Watch};
