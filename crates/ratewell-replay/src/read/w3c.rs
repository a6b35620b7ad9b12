//! The W3C extended format of CloudFront and IIS. A `#Fields:` line names the columns of the lines
//! after it.

use std::borrow::Cow;
use std::rc::Rc;

use http::header::USER_AGENT;
use percent_encoding::percent_decode;

use super::context::{Context, FORWARDED_FOR};
use super::names::Field;
use super::record::Unread;
use super::values::Values;
use super::words::words;

const MAX_COLUMNS: usize = 1_024;

pub(super) struct Columns(Vec<Rc<Field>>);

impl Columns {
    /// Returns the columns that this line names, if it is a `#Fields:` line.
    pub(super) fn under_header(line: &[u8], context: &mut Context) -> Option<Self> {
        let (directive, rest) = line.split_at_checked("#Fields:".len())?;
        if !directive.eq_ignore_ascii_case(b"#Fields:") {
            return None;
        }
        let names: Vec<_> = words(rest)
            .take(MAX_COLUMNS)
            .map(|name| String::from_utf8_lossy(name).into_owned())
            .collect();
        let columns = names.iter().map(|name| context.names.field(name)).collect();
        context.note_found(|| names);
        Some(Self(columns))
    }

    /// CloudFront separates cells with tabs, and writes a space in a header as `%20`. IIS separates
    /// them with spaces, and writes `+`.
    pub(super) fn values<'a>(
        &self,
        line: &'a [u8],
        context: &mut Context,
    ) -> Result<Values<'a>, Unread> {
        let separator = if line.contains(&b'\t') { b'\t' } else { b' ' };
        let mut cells = line.split(|byte| *byte == separator);
        let mut values = Values::default();
        let misfit = || Unread::Skip("its cells do not match the #Fields line".into());
        for field in &self.0 {
            let cell = cells.next().ok_or_else(misfit)?;
            let text = match &field.header {
                Some(_) if separator == b'\t' => percent_decode(cell).into(),
                Some(header) if header == USER_AGENT || header == FORWARDED_FOR => cell
                    .iter()
                    .map(|it| if *it == b'+' { b' ' } else { *it })
                    .collect(),
                None if field.role.is_none() => continue,
                _ => Cow::Borrowed(cell),
            };
            values.add(field, text, context);
        }
        cells.next().map_or(Ok(values), |_| Err(misfit()))
    }
}
