//! `ratewell overrides --import`: sets again what `--export` printed.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use ratewell_rules::overrides::{MAX_OVERRIDES, MAX_OVERRIDES_AT_ONCE};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::client::Client;
use super::show::text;
use ratewell::text::counted;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Keeps each batch within the API's limit on the size of a body.
const BATCH_BYTES: usize = 60_000;

/// Every entry is checked by the server before any is set.
pub(super) fn import(client: &Client, path: &Path) -> Result<Value> {
    // The requests are kept as text, which takes a fraction of the memory of parsed JSON.
    let (mut batches, mut bytes, mut skipped) = (Vec::<Vec<Box<RawValue>>>::new(), BATCH_BYTES, 0);
    let saved = read(path)?;
    for (number, entry) in (1..).zip(entries_in(&saved, path)?) {
        let Some(request) =
            request_for(client, entry).with_context(|| format!("override {number}"))?
        else {
            skipped += 1;
            continue;
        };
        let request = to_raw_value(&request)?;
        let size = request.get().len() + 1;
        bytes += size;
        match batches.last_mut() {
            Some(batch) if bytes <= BATCH_BYTES && batch.len() < MAX_OVERRIDES_AT_ONCE => {
                batch.push(request)
            }
            _ => {
                batches.push(vec![request]);
                bytes = size;
            }
        }
    }
    for batch in &batches {
        client
            .post(
                "/v1/overrides",
                &json!({"overrides": batch, "dry_run": true}),
            )
            .context("nothing was imported")?;
    }
    let mut imported = 0;
    for batch in &batches {
        let stopped = || {
            format!(
                "stopped after {}; it is safe to run this again",
                counted(imported, "override")
            )
        };
        client
            .post("/v1/overrides", &json!({"overrides": batch}))
            .with_context(stopped)?;
        imported += batch.len() as u64;
    }
    Ok(json!({"imported": imported, "skipped": skipped}))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let file: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).with_context(unreadable)?)
    };
    let mut bytes = Vec::new();
    // A shell on Windows saves its output as UTF-16.
    let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(file)
        .take(MAX_FILE_BYTES);
    decoded.read_to_end(&mut bytes).with_context(unreadable)?;
    Ok(bytes)
}

/// The file is the list of entries, or an object that has it.
fn entries_in<'a>(saved: &'a [u8], path: &Path) -> Result<Vec<&'a RawValue>> {
    #[derive(Deserialize)]
    struct Export<'a> {
        #[serde(borrow)]
        overrides: &'a RawValue,
    }

    let not_an_export = || {
        format!(
            "{} is not what `ratewell overrides --export` prints",
            path.display()
        )
    };
    let mut list = saved;
    if saved.trim_ascii_start().starts_with(b"{") {
        let export: Export = serde_json::from_slice(saved).with_context(not_an_export)?;
        list = export.overrides.get().as_bytes();
    }
    // Counting the entries takes no memory.
    let entries: Vec<IgnoredAny> = serde_json::from_slice(list).with_context(not_an_export)?;
    ensure!(
        entries.len() <= MAX_OVERRIDES,
        "the most overrides is {MAX_OVERRIDES}"
    );
    Ok(serde_json::from_slice(list)?)
}

/// Turns a saved entry into the request that sets it. Returns `None` if the entry has expired, or
/// if it had no effect when it was saved and the server now refuses it.
fn request_for(client: &Client, entry: &RawValue) -> Result<Option<Value>> {
    ensure!(
        entry.get().len() <= BATCH_BYTES,
        "it must be at most {BATCH_BYTES} bytes"
    );
    let Value::Object(mut fields) = serde_json::from_str(entry.get())? else {
        bail!("it must be a JSON object")
    };
    let [handle, expires_at, ignored, _, _, _] = [
        "key_id",
        "expires_at",
        "ignored",
        "id",
        "created_at",
        "expires_in_ms",
    ]
    .map(|name| fields.remove(name).unwrap_or_default());
    if !handle.is_null() {
        fields.insert("key".into(), json!({"id": handle}));
    } else if let Some(key) = fields.get("key") {
        ensure!(
            !text(key).contains("***#"),
            "its key is masked, and it has no key_id"
        );
    }
    if !expires_at.is_null() {
        let end: Timestamp = text(&expires_at)
            .parse()
            .context("expires_at must be a time such as 2027-01-31T09:00:00Z")?;
        let left = end.duration_since(Timestamp::now()).as_millis();
        if left <= 0 {
            return Ok(None);
        }
        fields.insert("ttl".into(), format!("{left}ms").into());
    }
    let request = Value::from(fields);
    if !ignored.is_null() && !client.accepts_override(&request)? {
        eprintln!(
            "warning: skipped an override under {}, since {}",
            text(&request["rule"]),
            text(&ignored)
        );
        return Ok(None);
    }
    Ok(Some(request))
}
