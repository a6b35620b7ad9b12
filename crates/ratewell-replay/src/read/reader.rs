//! Goes through one log line by line.

use std::io::Read;

use anyhow::{Context as _, Result, anyhow, bail};
use http::{HeaderMap, HeaderName};
use ratewell::text::printable;

use super::account::{Account, Reading};
use super::context::{Context, Options};
use super::lines::{Line, Lines};
use super::parser::Parser;
use super::record::{Record, Unread};
use ratewell::text::without_bom;

/// A file that starts with this many unreadable lines is no log.
const MAX_LEADING_SKIPS: u64 = 100_000;

/// A request as it was read.
pub(crate) struct Entry<'a> {
    pub(crate) record: &'a Record<'a>,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) line: u64,
    /// How many equal requests the line stands for.
    pub(crate) repeats: u32,
    /// The report's example of this line, if it is the first in its format.
    pub(crate) reading: Option<&'a mut Reading>,
}

pub(crate) struct Reader {
    pub(crate) account: Account,
    lines: Lines,
    line_number: u64,
    /// The start of the first line.
    start: Option<String>,
    context: Context,
    parser: Parser,
}

impl Reader {
    pub(crate) fn new(name: String, source: Box<dyn Read>, options: Options) -> Result<Self> {
        Ok(Self {
            lines: Lines::new(source).with_context(|| format!("cannot read {name}"))?,
            account: Account {
                name,
                ..Account::default()
            },
            line_number: 0,
            start: None,
            context: Context::new(options),
            parser: Parser::default(),
        })
    }

    pub(crate) fn has_had(&self, header: &HeaderName) -> bool {
        self.context
            .wanted
            .iter()
            .any(|(name, seen)| name == header && *seen)
    }

    /// The names from `--field` that no line has had.
    pub(crate) fn missing_fields(&self) -> Vec<String> {
        self.context.names.missing().collect()
    }

    /// Passes the next request to `take`. Returns `None` at the end of the file, and must not be
    /// called again after that.
    pub(crate) fn next<T>(&mut self, take: impl FnOnce(Entry) -> T) -> Result<Option<T>> {
        let Self {
            account,
            context,
            parser,
            ..
        } = self;
        while account.requests > 0 || account.skipped < MAX_LEADING_SKIPS {
            let line = self.lines.next().with_context(|| {
                format!(
                    "cannot read {} at line {}",
                    account.name,
                    self.line_number + 1
                )
            })?;
            let Some(line) = line else { break };
            self.line_number += 1;
            let line = match line {
                Line::Text(line) if without_bom(line).trim_ascii().is_empty() => continue,
                Line::Text(line) => without_bom(line),
                Line::TooLong { start } => {
                    self.start.get_or_insert_with(|| printable(start, 120));
                    account.skip(
                        self.line_number,
                        1,
                        "it is too long; the most is 1 MiB".into(),
                    );
                    continue;
                }
            };
            self.start
                .get_or_insert_with(|| printable(line.trim_ascii(), 120));
            context.start_line();
            let unread = match parser.parse(line, context) {
                Ok(ref record) => {
                    account.requests += u64::from(context.repeats);
                    let reading = account.note_format(record, self.line_number, &context.used);
                    return Ok(Some(take(Entry {
                        record,
                        headers: &context.headers,
                        line: self.line_number,
                        repeats: context.repeats,
                        reading,
                    })));
                }
                Err(unread) => unread,
            };
            let is_at_start = account.requests == 0;
            match unread {
                Unread::Nothing => {}
                Unread::Unclosed(count) => account.skip_unclosed(self.line_number, count),
                Unread::Stop(why) => bail!("{}:{}: {why}", account.name, self.line_number),
                // These are the brackets of a JSON array that has one object on each line.
                Unread::Skip(_) if matches!(line.trim_ascii(), b"[" | b"]") => {}
                Unread::Skip(reason) => match parser.take_header(line, is_at_start, context) {
                    true if is_at_start => account.forget_skips(),
                    true => {}
                    false => account.skip(self.line_number, 1, reason),
                },
            }
        }
        self.finish().map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        if let count @ 1.. = self.parser.open_lines() {
            self.account.skip_unclosed(self.line_number, count);
        }
        if self.context.parts.has_unfinished() {
            self.account
                .skip(self.line_number, 1, "it is cut short".into());
        }
        match &self.start {
            Some(start) if self.account.requests == 0 && self.account.skipped > 0 => Err(anyhow!(
                self.account
                    .unreadable(start, &self.context.found, &self.missing_fields())
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    const SAMPLES: [&str; 12] = [
        r#"web | a.test:80 ::1 - "" [25/Dec/2026:09:00:39 +0330] "GET /a\x22\"?b HTTP/1.1" 200 3 "-" "c\\" "1.1.1.1""#,
        r#"{"ts":1.5e9,"request":{"client_ip":"::1","method":"GET","uri":"/","headers":{"User-Agent":["a"]}}}"#,
        r#"{"ClientHost":"a, b","RequestMethod":"GET","request_User-Agent":"a","StartUTC":"2026-12-25T09:02:09.1Z"}"#,
        r#"{"time":"12/25/26 3:00:05 PM -05:00","key":7,"cost":2.0}"#,
        "title\ntime;key;cost\n25.12.2026 15:00:05,5;\"a\nb\";1\n1798210805;c;",
        r#"Sep 3 09:00:01 lb haproxy[7]: ::1:4000 [03/Sep/2026:09:00:01.5] a~ b/c 0/0/1/6/7 200 9 {a|b} "GET / HTTP/1.1""#,
        r#"h2 2026-12-25T09:00:01Z app/a 1.1.1.1:5 - -1 -1 -1 503 - 2 6 "GET https://a.test:443/ HTTP/2.0" "c" - -"#,
        r#"[2026-12-25T09:00:01Z] "GET / HTTP/2" 200 - a - "-" 0 5 6 5 "::1, ::2" "c" "d" "e" "f" g - - 1.1.1.1:5 - h"#,
        "#Fields: date time c-ip cs(User-Agent)\n2026-12-25\t09:00:01\t::1\ta%20b",
        r#"{"_source":{"log":"{\"time\":1798210805,\"ip\":[\"::1\"],\"url\":\"http://a.test\"}\n"}}"#,
        "2026-12-25T09:00:01Z stdout P a:\"1.1.1.1, ::1\" - - [25/Dec\n2026-12-25T09:00:01Z \
         stdout F /2026:09:00:01] \"GET /\" 1 2",
        "message\n\"::1 - - [25/Dec/2026:09:00:01] \"\"GET /\"\" 1 2\"",
    ];

    fn count_requests(bytes: Vec<u8>) -> Result<u64> {
        let options = Options {
            headers: &[http::header::USER_AGENT],
            choices: &[],
            date_order: None,
        };
        let mut reader = Reader::new("log".into(), Box::new(std::io::Cursor::new(bytes)), options)?;
        while reader.next(|_| ())?.is_some() {}
        assert!(reader.account.requests + reader.account.skipped <= reader.line_number);
        Ok(reader.account.requests)
    }

    #[test]
    fn the_samples_are_read() {
        assert_eq!(
            SAMPLES.map(|sample| count_requests(sample.into()).unwrap()),
            [1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::with_cases(10_000) })]

        #[test]
        fn no_damage_makes_a_reader_panic_or_print_a_control_code(
            sample in select(&SAMPLES[..]),
            edits in prop::collection::vec((any::<Index>(), 0..4usize, prop_oneof![any::<u8>(), select(&b"\"\\[]{} :,;.+-/09e\r\n"[..])]), 1..6),
        ) {
            let mut bytes = sample.as_bytes().to_vec();
            for (at, removed, byte) in edits {
                let at = at.index(bytes.len());
                bytes.splice(at..bytes.len().min(at + removed * removed), [byte]);
            }
            if let Err(error) = count_requests(bytes) {
                prop_assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'));
            }
        }
    }
}
