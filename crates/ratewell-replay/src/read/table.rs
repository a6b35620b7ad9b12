//! The fields of CSV, with commas, semicolons, tabs or bars between the cells.

use std::borrow::Cow;
use std::rc::Rc;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::context::Context;
use super::lines::MAX_LINE_BYTES;
use super::names::{Field, Role};
use super::record::Unread;
use super::values::Values;

/// The most lines that a quoted cell may span. A stray quote costs no more than these.
const MAX_ROW_LINES: u64 = 100;
const MAX_CELLS: usize = 1_024;

/// A line with a longer cell is not offered as a list of fields.
const MAX_LISTED_NAME_BYTES: usize = 60;

/// One row, fed a line at a time.
struct Row {
    reader: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    filled: usize,
    cells: usize,
    /// How many lines the row has taken without ending.
    open_lines: u64,
}

impl Row {
    fn new(delimiter: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self {
            reader,
            bytes: Vec::new(),
            ends: vec![0; MAX_CELLS],
            filled: 0,
            cells: 0,
            open_lines: 0,
        }
    }

    /// Adds a line, and returns whether the row is complete. The error is the number of lines that
    /// were dropped.
    fn feed(&mut self, line: &[u8]) -> Result<bool, u64> {
        if self.open_lines == 0 {
            (self.filled, self.cells) = (0, 0);
        }
        self.bytes
            .resize(self.bytes.len().max(self.filled + line.len() + 2), 0);
        self.open_lines += 1;
        for input in [line, b"\n"].into_iter().filter(|input| !input.is_empty()) {
            let (result, _, bytes, cells) = self.reader.read_record(
                input,
                &mut self.bytes[self.filled..],
                &mut self.ends[self.cells..],
            );
            (self.filled, self.cells) = (self.filled + bytes, self.cells + cells);
            match result {
                ReadRecordResult::Record => self.open_lines = 0,
                ReadRecordResult::InputEmpty
                    if self.open_lines < MAX_ROW_LINES && self.filled < MAX_LINE_BYTES => {}
                _ => {
                    self.reader.reset();
                    return Err(std::mem::take(&mut self.open_lines));
                }
            }
        }
        Ok(self.open_lines == 0)
    }

    fn cell(&self, column: usize) -> &[u8] {
        let Some(&end) = self.ends[..self.cells].get(column) else {
            return &[];
        };
        let cell = self.bytes[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
            .trim_ascii();
        // A space before the opening quote hides it from the parser.
        cell.strip_prefix(b"\"")
            .and_then(|rest| rest.strip_suffix(b"\""))
            .filter(|_| column > 0)
            .unwrap_or(cell)
    }

    fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.cells).map(|column| String::from_utf8_lossy(self.cell(column)))
    }

    /// Nearly every row of a log has a cell that starts with a digit, and no header does.
    fn may_be_header(&self) -> bool {
        (0..self.cells).all(|column| !self.cell(column).first().is_some_and(u8::is_ascii_digit))
    }
}

pub(super) struct Table {
    row: Row,
    columns: Vec<Rc<Field>>,
}

impl Table {
    /// The table that this line is the header of, if it is one.
    pub(super) fn under_header(line: &[u8], context: &mut Context) -> Option<Self> {
        let is_one_word = line
            .trim_ascii()
            .iter()
            .all(|byte| !byte.is_ascii_whitespace());
        let mut delimiters = b",;\t|"
            .iter()
            .filter(|delimiter| line.contains(delimiter) || is_one_word && **delimiter == b'|');
        delimiters.find_map(|delimiter| {
            let mut row = Row::new(*delimiter);
            row.feed(line).ok().filter(|whole| *whole)?;
            let columns: Vec<_> = row.texts().map(|name| context.names.field(&name)).collect();
            let has = |roles: &[Role]| {
                columns
                    .iter()
                    .any(|field| field.role.is_some_and(|role| roles.contains(&role)))
            };
            let is_header = has(&[Role::Line])
                || has(&[Role::Time, Role::Start, Role::Date]) && has(&[Role::Key, Role::Client]);
            if row.cells > 1
                && row.may_be_header()
                && row.texts().all(|name| {
                    name.len() <= MAX_LISTED_NAME_BYTES
                        && !name.contains(": ")
                        && !name.contains(['{', '}'])
                })
            {
                context.note_found(|| row.texts().map(Cow::into_owned).collect());
            }
            is_header.then_some(Self { row, columns })
        })
    }

    /// The lines of a row whose closing quote has not come.
    pub(super) fn open_lines(&self) -> u64 {
        self.row.open_lines
    }

    /// Whether the last row may be the header of a file that was joined on.
    pub(super) fn row_may_be_header(&self) -> bool {
        self.row.may_be_header()
    }

    pub(super) fn values(
        &mut self,
        line: &[u8],
        context: &mut Context,
    ) -> Result<Values<'_>, Unread> {
        if !self.row.feed(line).map_err(Unread::Unclosed)? {
            return Err(Unread::Nothing);
        }
        let last = (0..self.row.cells)
            .rfind(|column| !self.row.cell(*column).is_empty())
            .ok_or(Unread::Nothing)?;
        if last >= self.columns.len() {
            return Err(Unread::Skip("it has more cells than the header".into()));
        }
        let mut values = Values::default();
        for (column, field) in self
            .columns
            .iter()
            .enumerate()
            .filter(|(_, it)| it.role.is_some() || it.header.is_some())
        {
            values.add(field, self.row.cell(column).into(), context);
        }
        Ok(values)
    }
}
