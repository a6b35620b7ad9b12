//! The commands that look at a running fleet, and change it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::accounts::{self, Format};
use super::client::{Client, ServerArgs};
use super::{backup, show};

#[derive(clap::Subcommand)]
pub(crate) enum Operate {
    /// Show the store, the servers, the rules and the most denied keys
    Status {
        #[command(flatten)]
        server: ServerArgs,
    },

    /// Show whether a key is denied, by what and until when, and its quotas' past windows
    #[command(
        after_help = "Examples:\n  ratewell usage api acme\n  ratewell usage api --all --csv"
    )]
    Usage {
        #[command(flatten)]
        whom: Whom,
        /// List every key that has usage or credits under the rule's calendar quotas
        #[arg(long, conflicts_with_all = ["key", "id", "ip", "plan", "timezone", "anchor"])]
        all: bool,
        /// With --all: print CSV, with a row for each key and window
        #[arg(long, requires = "all", conflicts_with_all = ["json", "key", "id", "ip"])]
        csv: bool,
        /// The plan that your application gives for this key; by default the one that it was last
        /// denied under
        #[arg(long)]
        plan: Option<String>,
        #[command(flatten)]
        calendar: Calendar,
        #[command(flatten)]
        server: ServerArgs,
    },

    /// Deny a key or a network on every server
    #[command(
        after_help = "Examples:\n  ratewell block api acme --for 1h --note \"ticket 41\"\n  \
                      ratewell block address 203.0.113.0/24"
    )]
    Block {
        #[command(flatten)]
        whom: Whom,
        #[command(flatten)]
        life: Life,
        #[command(flatten)]
        server: ServerArgs,
    },

    /// Lift a key's blocks
    Unblock {
        #[command(flatten)]
        whom: Whom,
        #[command(flatten)]
        server: ServerArgs,
    },

    /// Give a key or a network other limits, or a plan, on every server
    #[command(
        after_help = "Examples:\n  ratewell override api acme --plan pro\n  ratewell override api \
                      acme --limit 500/s --for 24h"
    )]
    Override {
        #[command(flatten)]
        whom: Whom,
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        life: Life,
        #[command(flatten)]
        calendar: Calendar,
        #[command(flatten)]
        server: ServerArgs,
    },

    /// List, save or restore the overrides and blocks
    #[command(
        after_help = "Examples:\n  ratewell overrides --export > saved.json\n  ratewell overrides \
                      --import saved.json"
    )]
    Overrides {
        /// Only this rule's
        #[arg(long, value_name = "NAME", conflicts_with_all = ["import", "remove"])]
        rule: Option<String>,
        /// Print them as JSON, for --import
        #[arg(long, conflicts_with_all = ["import", "remove"])]
        export: bool,
        /// Set those in this file, or on standard input. Others stay
        #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-", conflicts_with = "remove")]
        import: Option<PathBuf>,
        /// Remove the one with this id
        #[arg(long, value_name = "ID")]
        remove: Option<String>,
        #[command(flatten)]
        server: ServerArgs,
    },

    /// Add to a key's credits under a rule's calendar quota
    #[command(after_help = "Example:\n  ratewell grant api acme --amount 5000 --id order-1042")]
    Grant {
        /// The rule's name
        rule: String,
        /// One value for each part of the rule's key; none for a global rule
        key: Vec<String>,
        /// In place of the key: its handle, which `usage --all` shows as key_id
        #[arg(long, value_name = "HANDLE", conflicts_with = "key")]
        key_id: Option<String>,
        /// The credits to add. A negative amount takes them back, down to zero
        #[arg(long, allow_negative_numbers = true)]
        amount: i64,
        /// Such as an order number. It has one effect, however often it is sent
        #[arg(long)]
        id: String,
        /// The quota's name, if the rule has several
        #[arg(long)]
        name: Option<String>,
        /// The plan that your application gives for this key
        #[arg(long)]
        plan: Option<String>,
        #[command(flatten)]
        server: ServerArgs,
    },

    /// Forget a key's usage and lock-outs under a rule
    Reset {
        #[command(flatten)]
        whom: Whom,
        #[command(flatten)]
        server: ServerArgs,
    },
}

#[derive(clap::Args)]
pub(crate) struct Whom {
    /// The rule's name
    rule: String,
    /// One value for each part of the rule's key; none for a global rule
    key: Vec<String>,
    /// In place of the key: its handle, which `status` and --log-denials show
    #[arg(long, visible_alias = "key-id", value_name = "HANDLE", conflicts_with_all = ["key", "ip"])]
    id: Option<String>,
    /// In place of the key: the address that was counted when a request had no key
    #[arg(long, value_name = "ADDRESS", conflicts_with = "key")]
    ip: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Life {
    /// How long it lasts, such as 30min or 7d; by default until it is removed
    #[arg(long = "for", alias = "ttl", value_name = "TIME")]
    ttl: Option<String>,
    /// Why, for whoever finds it later
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Change {
    /// One of the rule's plans
    #[arg(long)]
    plan: Option<String>,
    /// A rate or a limit as JSON, in place of the key's limit with that period. unlimited/month
    /// lifts one limit, and unlimited lifts all. Repeat it for several
    #[arg(long)]
    limit: Vec<String>,
    /// Remove the key's overrides, with and without an end. A block stays
    #[arg(long, conflicts_with_all = ["ttl", "note", "timezone", "anchor"])]
    remove: bool,
}

#[derive(clap::Args)]
pub(crate) struct Calendar {
    /// The customer's time zone, for calendar quotas
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// A date on which one of the customer's calendar windows starts
    #[arg(long, value_name = "DATE")]
    anchor: Option<String>,
}

impl Whom {
    /// Adds the rule and the key to a request's other fields.
    fn with(&self, mut fields: Value) -> Value {
        fields["rule"] = json!(self.rule);
        fields["key"] = match (&self.id, &self.ip) {
            (Some(handle), _) => json!({"id": handle}),
            (_, Some(address)) => json!({"ip": address}),
            _ => json!(self.key),
        };
        fields
    }
}

impl Change {
    fn limit(&self) -> Result<Value> {
        let read = |text: &String| {
            let is_json = text.trim_start().starts_with(['{', '[']);
            if is_json {
                serde_json::from_str(text).context("--limit is malformed JSON")
            } else {
                Ok(json!(text))
            }
        };
        let mut limits = self
            .limit
            .iter()
            .map(read)
            .collect::<Result<Vec<Value>>>()?;
        Ok(if limits.len() > 1 {
            limits.into()
        } else {
            limits.pop().unwrap_or_default()
        })
    }
}

/// The server's JSON answer, and its text for a terminal.
type Outcome = (Value, String);

impl Operate {
    pub(crate) fn run(&self) -> Result<()> {
        let (Self::Status { server }
        | Self::Usage { server, .. }
        | Self::Block { server, .. }
        | Self::Unblock { server, .. }
        | Self::Override { server, .. }
        | Self::Overrides { server, .. }
        | Self::Grant { server, .. }
        | Self::Reset { server, .. }) = self;
        let client = server.client(!matches!(self, Self::Status { .. }))?;
        if let Self::Usage {
            all: true,
            csv,
            whom,
            ..
        } = self
        {
            let format = match (csv, server.json) {
                (true, _) => Format::Csv,
                (_, true) => Format::Json,
                _ => Format::Table,
            };
            return accounts::print_all(&client, &whom.rule, format);
        }
        let (answer, shown) = self.ask(&client)?;
        let wants_json = server.json || matches!(self, Self::Overrides { export: true, .. });
        let printed = if wants_json { as_json(&answer) } else { shown };
        Ok(std::io::stdout().write_all(printed.as_bytes())?)
    }

    fn ask(&self, client: &Client) -> Result<Outcome> {
        let shown = |answer: Value, show: fn(&Value) -> String| (answer.clone(), show(&answer));
        let set = |request| {
            client
                .post("/v1/overrides", &request)
                .map(|it| shown(it, show::set))
        };
        match self {
            Self::Status { .. } => Ok(shown(client.get("/v1/rules")?, show::status)),
            Self::Usage {
                whom,
                plan,
                calendar: Calendar { timezone, anchor },
                ..
            } => {
                let request = whom.with(
                    json!({"plan": plan, "timezone": timezone, "anchor": anchor, "explain": true}),
                );
                Ok(shown(client.post("/v1/usage", &request)?, show::usage))
            }
            Self::Block { whom, life, .. } => {
                set(whom.with(json!({"blocked": true, "ttl": life.ttl, "note": life.note})))
            }
            Self::Unblock { whom, .. } => remove(client, whom, true),
            Self::Override {
                whom,
                change: Change { remove: true, .. },
                ..
            } => remove(client, whom, false),
            Self::Override {
                whom,
                change,
                life,
                calendar,
                ..
            } => set(whom.with(json!({
                "plan": change.plan, "limit": change.limit()?, "ttl": life.ttl, "note": life.note,
                "timezone": calendar.timezone, "anchor": calendar.anchor,
            }))),
            Self::Overrides {
                import: Some(path), ..
            } => Ok(shown(backup::import(client, path)?, |it| {
                format!(
                    "Imported {}, and skipped {}.\n",
                    show::text(&it["imported"]),
                    show::text(&it["skipped"])
                )
            })),
            Self::Overrides {
                remove: Some(id), ..
            } => {
                let entry = client
                    .remove_override(id)?
                    .context("no override has this id; it may have expired")?;
                Ok(shown(entry, |it| show::change("Removed", it)))
            }
            Self::Overrides { rule, .. } => {
                let entries = client.overrides(rule.as_deref())?;
                let table = match rule {
                    Some(rule) if entries.is_empty() => {
                        format!(
                            "No override is for a rule named {}.\n",
                            show::text(&json!(rule))
                        )
                    }
                    _ => show::overrides(&entries),
                };
                Ok((json!({"overrides": entries}), table))
            }
            Self::Grant {
                rule,
                key,
                key_id,
                amount,
                id,
                name,
                plan,
                ..
            } => {
                let key = key_id.as_ref().map_or(json!(key), |it| json!({"id": it}));
                let request = json!({
                    "rule": rule, "key": key, "amount": amount, "id": id, "name": name, "plan": plan,
                });
                Ok(shown(client.post("/v1/grant", &request)?, show::grant))
            }
            Self::Reset { whom, .. } => {
                let before = client.post("/v1/usage", &whom.with(json!({"explain": true})))?;
                Ok((
                    client.post("/v1/reset", &whom.with(json!({})))?,
                    show::reset(&before),
                ))
            }
        }
    }
}

/// Removes the key's blocks, or its other overrides. A dry run lists them, for a network too.
fn remove(client: &Client, whom: &Whom, of_blocks: bool) -> Result<Outcome> {
    let dry_run = whom.with(json!({"blocked": true, "dry_run": true}));
    let answer = client.post("/v1/overrides", &dry_run)?;
    let entries = show::items(&answer["others"])
        .iter()
        .chain(answer.get("replaced"));
    let mut removed = Vec::new();
    for entry in entries.filter(|entry| entry["blocked"] == of_blocks) {
        removed.extend(client.remove_override(&show::text(&entry["id"]))?);
    }
    let what = if of_blocks { "block" } else { "override" };
    ensure!(
        !removed.is_empty(),
        "this key has no {what} of its own; `ratewell usage` shows what applies to it"
    );
    let shown = removed
        .iter()
        .map(|entry| show::change("Removed", entry))
        .collect();
    Ok((json!({"overrides": removed}), shown))
}

/// Also escapes the control characters that JSON leaves alone, since a terminal would obey them.
fn as_json(answer: &Value) -> String {
    let escaped = |c: char| {
        if c.is_control() && c != '\n' {
            format!("\\u{:04x}", c as u32)
        } else {
            c.into()
        }
    };
    format!("{answer:#}\n").chars().map(escaped).collect()
}
