//! YAML (and so JSON) as a tree whose every node knows its line, so that every error can point at
//! one.

mod deserialize;
mod fault;
mod faults;
mod node;
mod parse;
mod pasted;
mod shapes;

pub use self::fault::{Fault, Position, Read};
pub use self::faults::Faults;
pub use self::node::{Node, Value, optional, unknown_field};
pub use self::parse::parse;
pub(crate) use self::pasted::invisible_character;
pub use self::shapes::Flag;
pub(crate) use self::shapes::{AnyNumber, Entries, OneOrMore};
