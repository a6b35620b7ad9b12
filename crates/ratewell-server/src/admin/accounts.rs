//! `ratewell usage RULE --all`. It prints each page as it comes, so its memory does not grow with
//! the number of keys.

use std::collections::HashSet;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::client::Client;
use super::show::{self, items};

/// Redis repeats a key only within a few pages, and this many keys fill hundreds of them.
const RECENT_KEYS: usize = 50_000;

const COLUMNS: [&str; 9] = [
    "key",
    "key_id",
    "period",
    "from",
    "to",
    "used",
    "overage",
    "credits_used",
    "credits",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Table,
    Csv,
    Json,
}

/// The accounts that were printed last.
#[derive(Default)]
struct Recent {
    newer: HashSet<String>,
    older: HashSet<String>,
}

impl Recent {
    fn is_new(&mut self, account: &Value) -> bool {
        if self.newer.len() == RECENT_KEYS {
            self.older = std::mem::take(&mut self.newer);
        }
        let name = format!("{}{}", account["period"], account["key_id"]);
        !self.older.contains(&name) && self.newer.insert(name)
    }
}

pub(super) fn print_all(client: &Client, rule: &str, format: Format) -> Result<()> {
    let page_at =
        |cursor: &Value| client.post("/v1/usage/all", &json!({"rule": rule, "cursor": cursor}));
    let mut page = page_at(&Value::Null)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    match format {
        Format::Table => write!(out, "{}", table_line(COLUMNS.map(String::from)))?,
        Format::Csv => writeln!(out, "{}", COLUMNS.join(","))?,
        Format::Json => write!(out, "{{\"accounts\": [")?,
    }
    let (mut recent, mut count) = (Recent::default(), 0);
    loop {
        for account in items(&page["accounts"])
            .iter()
            .filter(|it| recent.is_new(it))
        {
            let lines: String = match format {
                Format::Table => rows(account).into_iter().map(table_line).collect(),
                Format::Csv => rows(account).into_iter().map(csv_line).collect(),
                Format::Json if count == 0 => format!("\n{account}"),
                Format::Json => format!(",\n{account}"),
            };
            out.write_all(lines.as_bytes())?;
            count += 1;
        }
        if page["next"].is_null() {
            break;
        }
        page = page_at(&page["next"]).context("the list is incomplete")?;
    }
    if format == Format::Json {
        writeln!(out, "\n]}}")?;
    }
    out.flush()?;
    if count == 0 {
        eprintln!("No key has usage or credits under a calendar quota of this rule.");
    }
    Ok(())
}

/// A row for each window, newest first. A key that has only credits gets one with no times.
fn rows(account: &Value) -> Vec<[String; 9]> {
    let open = Some(&account["open"]).filter(|it| !it.is_null());
    let mut windows: Vec<_> = open.into_iter().chain(items(&account["history"])).collect();
    if windows.is_empty() {
        windows.push(&Value::Null);
    }
    let number = |value: &Value| value.as_u64().unwrap_or(0).to_string();
    let row = |window: &Value| {
        [
            show::text(&account["key"]),
            show::text(&account["key_id"]),
            show::text(&account["period"]),
            show::utc_time(&window["from"]),
            show::utc_time(&window["to"]),
            number(&window["used"]),
            number(&window["overage"]),
            number(&window["credits_used"]),
            number(&account["credits"]),
        ]
    };
    windows.into_iter().map(row).collect()
}

/// The key comes last, since no width is known for it.
fn table_line([key, _, period, from, to, used, overage, spent, credits]: [String; 9]) -> String {
    format!(
        "{period:7}  {from:20}  {to:20}  {used:>9}  {overage:>9}  {spent:>12}  {credits:>9}  {key}\n"
    )
}

fn csv_line([key, key_id, rest @ ..]: [String; 9]) -> String {
    format!(
        "{},{},{}\n",
        csv_text(&key),
        csv_text(&key_id),
        rest.join(",")
    )
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. Text
/// that starts with an apostrophe gets one too, so that a program can always take one away.
fn csv_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '\'']);
    let guard = if is_formula { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
