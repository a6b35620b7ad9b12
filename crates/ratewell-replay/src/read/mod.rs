//! Reads requests from a log. Each line's format is told from its content.
//!
//! `unpack` and `lines` make lines of the bytes, and `parser` gives each line to the reader of its
//! format. Formats whose fields have names (`json_line`, `table`, `w3c`) share the table in
//! `names`.

mod account;
mod client;
mod combined;
mod context;
mod json_line;
mod lines;
mod names;
mod parser;
mod parts;
mod proxies;
mod reader;
mod record;
mod table;
mod time;
mod unpack;
mod values;
mod w3c;
mod words;

pub(super) use self::account::{Account, Reading};
pub(super) use self::context::Options;
pub(super) use self::names::FieldChoice;
pub(super) use self::reader::{Entry, Reader};
pub(super) use self::record::{Customer, Record};
pub(super) use self::time::DateOrder;
