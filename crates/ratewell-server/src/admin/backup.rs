//! `ratewell overrides --import`: sets again what `--export` printed.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use ratewell_rules::overrides::{MAX_OVERRIDES, MAX_OVERRIDES_AT_ONCE};
use serde_json::{Value, json};

use super::client::Client;
use super::show::text;
use ratewell::text::counted;

const MAX_FILE_BYTES: u64 = 256 << 20;

/// Keeps each batch within the API's limit on the size of a body.
const BATCH_BYTES: usize = 60_000;

/// Every entry is checked by the server before any is set.
pub(super) fn import(client: &Client, path: &Path) -> Result<Value> {
    let (mut batches, mut bytes, mut skipped) = (Vec::<Vec<Value>>::new(), BATCH_BYTES, 0);
    for (number, entry) in (1..).zip(entries_in(path)?) {
        let Some(request) =
            request_for(client, entry).with_context(|| format!("override {number}"))?
        else {
            skipped += 1;
            continue;
        };
        let size = request.to_string().len() + 1;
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

fn entries_in(path: &Path) -> Result<Vec<Value>> {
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
    let not_an_export = || {
        format!(
            "{} is not what `ratewell overrides --export` prints",
            path.display()
        )
    };
    let mut saved: Value = serde_json::from_slice(&bytes).with_context(not_an_export)?;
    let Value::Array(entries) = saved.get_mut("overrides").map(Value::take).unwrap_or(saved) else {
        bail!(not_an_export())
    };
    ensure!(
        entries.len() <= MAX_OVERRIDES,
        "the most overrides is {MAX_OVERRIDES}"
    );
    Ok(entries)
}

/// Turns a saved entry into the request that sets it. Returns `None` if the entry has expired, or
/// if it had no effect when it was saved and the server now refuses it.
fn request_for(client: &Client, entry: Value) -> Result<Option<Value>> {
    let Value::Object(mut fields) = entry else {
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
