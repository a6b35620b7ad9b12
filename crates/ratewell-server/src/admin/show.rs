//! Formats a server's answers for a terminal. All text from the server is made printable.

use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use ratewell::MAX_COUNT;
use ratewell::text::{grouped, length, printable};
use serde_json::Value;

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text.as_bytes(), 2_000),
        Value::Number(number) => number.as_u64().map_or_else(|| number.to_string(), grouped),
        other => printable(other.to_string().as_bytes(), 2_000),
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Formats a time `millis` from now, such as `in 6 min (14:32 UTC)`.
fn when(millis: u64) -> String {
    let now = ZonedDateTime::now();
    let then = now.saturating_add(SignedDuration::from_millis(millis as i64));
    format!(
        "in {} ({})",
        length(millis),
        then.strftime(if then.date() == now.date() {
            "%H:%M %Z"
        } else {
            "%Y-%m-%d %H:%M %Z"
        })
    )
}

fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [heads.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|row| row[at].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub(super) fn status(status: &Value) -> String {
    let (store, fleet) = (&status["store"], &status["fleet"]);
    let health = if store["error"].is_null() {
        "up".into()
    } else {
        format!("DOWN: {}", text(&store["error"]))
    };
    let mut shown = format!(
        "Store: {}, {health}\nOverrides: {}",
        text(&store["name"]),
        text(&status["overrides"]["count"])
    );
    shown += match status["overrides"]["state"].as_str() {
        Some("loading") => ", but this server has not been able to read them from Redis\n",
        Some("stale") => ", when this server last read them\n",
        _ => "\n",
    };
    if !fleet["error"].is_null() {
        shown += &format!(
            "The figures are this server's alone: {}\n",
            text(&fleet["error"])
        );
    }
    let server = |it: &Value| {
        let error = &it["reload"]["error"];
        let reload = if error.is_null() {
            text(&it["reload"]["outcome"])
        } else {
            format!("FAILED, so the old rules stay: {}", text(error))
        };
        [
            text(&it["name"]),
            text(&it["version"]),
            text(&it["rules_digest"]),
            text(&it["backlog"]),
            reload,
        ]
    };
    shown += &format!(
        "\n{}",
        table(
            [
                "Server or program",
                "Version",
                "Rules",
                "Backlog",
                "Last reload"
            ],
            items(&fleet["servers"]).iter().map(server)
        )
    );

    let totals = items(&fleet["rules"]);
    let rule = |it: &Value| {
        let total = totals
            .iter()
            .find(|total| total["name"] == it["name"])
            .unwrap_or(it);
        let rates: Vec<_> = items(&it["limits"])
            .iter()
            .map(|limit| text(&limit["rate"]))
            .collect();
        let denied = if it["mode"] == "shadow" {
            format!("{} in shadow", text(&total["shadow_denied"]))
        } else {
            text(&total["denied"])
        };
        [
            text(&it["name"]),
            rates.join(", ") + &text(&it["limit"]),
            text(&total["allowed"]),
            denied,
            text(&total["degraded"]),
        ]
    };
    let own = || {
        items(&status["rules"])
            .iter()
            .chain(items(&status["envoy"]))
    };
    // These are the inline limits, and the rules that only other processes have.
    let others = totals
        .iter()
        .filter(|total| own().all(|it| it["name"] != total["name"]));
    let rules = own().chain(others);
    shown += &format!(
        "\n{}",
        table(
            ["Rule", "Limits", "Allowed", "Denied", "Degraded"],
            rules.map(rule)
        )
    );

    let mut keys: Vec<_> = totals
        .iter()
        .flat_map(|rule| {
            items(&rule["most_denied"])
                .iter()
                .map(move |key| (rule, key))
        })
        .collect();
    keys.sort_by_key(|(_, key)| std::cmp::Reverse(key["denials"].as_u64()));
    let key = |(rule, key): &(&Value, &Value)| {
        let denials = format!(
            "{}{}",
            if key["estimate"] == true {
                "at least "
            } else {
                ""
            },
            text(&key["denials"])
        );
        [
            text(&key["key"]),
            text(&rule["name"]),
            denials,
            text(&key["id"]),
        ]
    };
    if !keys.is_empty() {
        shown += &format!(
            "\n{}",
            table(
                ["Most denied", "Rule", "Denials", "Handle, for --id"],
                keys.iter().take(10).map(key)
            )
        );
    }
    shown
}

pub(super) fn usage(usage: &Value) -> String {
    let again = usage["retry_after_ms"]
        .as_u64()
        .map(|wait| format!("; it can pass {}", when(wait)));
    let results = items(&usage["results"]);
    let denying: Vec<_> = results
        .iter()
        .filter(|it| it["allowed"] == false)
        .map(|it| text(&it["name"]))
        .collect();
    let verdict = match usage["reason"].as_str() {
        None if usage["unlimited"] == true => "is not limited".into(),
        None if !denying.is_empty() => "would be denied, but the rule is a shadow".into(),
        None => "is allowed".into(),
        Some("blocked") => format!(
            "is BLOCKED{}",
            again.unwrap_or(", until that is lifted".into())
        ),
        Some("lockout") => format!(
            "is LOCKED OUT by {}{}",
            denying.join(" and "),
            again.unwrap_or_default()
        ),
        Some(_) => format!(
            "is DENIED by {}{}",
            denying.join(" and "),
            again.unwrap_or("; no wait helps".into())
        ),
    };
    // A customer on a larger plan is being served, so the first line must not say otherwise.
    let is_a_guess = usage["explanation"]["plan_source"] == "assumed" && usage["reason"] == "limit";
    let condition = if is_a_guess {
        ", if it has no plan,"
    } else {
        ""
    };
    let mut shown = format!("{}{condition} {verdict}\n", text(&usage["key"]));
    shown += &about_plan(usage);
    if let [timezone, anchor] = items(&usage["explanation"]["calendar_of_denial"]) {
        let (timezone, anchor) = (text(timezone), text(anchor));
        shown +=
            &format!("Its windows run from {anchor} in {timezone}, as when it was last denied.\n");
    }
    if usage["source"] == "override" {
        shown += "An override changes its limits.\n";
    }
    if usage["degraded"] == true || results.iter().any(|it| it["degraded"] == true) {
        shown += "Redis gave no answer, so its usage is not known.\n";
    } else if usage["unlimited"] != true || results.iter().any(|it| it["used"] != 0) {
        let is_blocked = usage["reason"] == "blocked";
        let row = |it: &Value| {
            let free = it["reset_after_ms"]
                .as_u64()
                .filter(|wait| *wait > 0)
                .map_or("now".into(), when);
            let used = if it["limit"] == MAX_COUNT {
                format!("{}, with no limit", text(&it["used"]))
            } else {
                format!("{} of {}", text(&it["used"]), text(&it["limit"]))
            };
            [
                text(&it["name"]),
                used,
                if is_blocked { "-".into() } else { free },
            ]
        };
        shown += &format!(
            "\n{}",
            table(
                ["Limit", "Used", "All of it is back"],
                results.iter().map(row)
            )
        );
        shown.extend(results.iter().map(account));
    }
    if !items(&usage["overrides"]).is_empty() {
        shown += &format!("\n{}", overrides(items(&usage["overrides"])));
    }
    shown
}

fn about_plan(usage: &Value) -> String {
    let limits = match &usage["plan"] {
        Value::Null => "no plan".into(),
        plan => format!("the plan {}", text(plan)),
    };
    match usage["explanation"]["plan_source"].as_str() {
        Some("denial") => format!("It was last denied under {limits}, so that is shown.\n"),
        Some("assumed") => {
            "This assumes that its requests name no plan. If they do, add --plan.\n".into()
        }
        Some(_) => format!("It is on {limits}.\n"),
        None => String::new(),
    }
}

/// What a calendar quota's result says about money.
fn account(result: &Value) -> String {
    let (name, mut shown) = (text(&result["name"]), String::new());
    let is_above_zero = |field: &str| result[field].as_u64() > Some(0);
    if is_above_zero("overage") || is_above_zero("credits") {
        let (overage, credits) = (text(&result["overage"]), text(&result["credits"]));
        shown += &format!("\n{name}: overage {overage}, credits left {credits}\n");
    }
    let history = items(&result["history"]);
    if !history.is_empty() {
        let row = |it: &Value| {
            let [from, to] = ["from", "to"].map(|field| utc_time(&it[field]));
            let [used, overage, spent] =
                ["used", "overage", "credits_used"].map(|field| text(&it[field]));
            [from, to, used, overage, spent]
        };
        let heads = ["From", "To", "Used", "Overage", "Credits used"];
        shown += &format!(
            "\nPast windows of {name}:\n{}",
            table(heads, history.iter().map(row))
        );
    }
    shown
}

/// Formats Unix microseconds as RFC 3339.
pub(super) fn utc_time(micros: &Value) -> String {
    let time = micros
        .as_i64()
        .and_then(|it| Timestamp::from_microsecond(it).ok());
    time.map(|it| it.to_string()).unwrap_or_default()
}

pub(super) fn grant(answer: &Value) -> String {
    let outcome = if answer["granted"] == true {
        "Granted."
    } else {
        "This id was granted before, so nothing has changed."
    };
    format!(
        "{outcome} The balance of credits is {}.\n",
        text(&answer["credits"])
    )
}

fn terms(entry: &Value) -> String {
    let what = match (&entry["plan"], &entry["limit"]) {
        (Value::Null, Value::Null) => "blocked".into(),
        (Value::Null, limit) => text(limit),
        (plan, _) => format!("plan {}", text(plan)),
    };
    let calendar = ["timezone", "anchor"]
        .into_iter()
        .filter(|field| !entry[field].is_null());
    let what = calendar.fold(what, |what, field| {
        format!("{what}, {field} {}", text(&entry[field]))
    });
    if entry["ignored"].is_null() {
        what
    } else {
        format!("{what} (IGNORED: {})", text(&entry["ignored"]))
    }
}

fn end(entry: &Value) -> String {
    entry["expires_in_ms"].as_u64().map_or("never".into(), when)
}

pub(super) fn overrides(entries: &[Value]) -> String {
    if entries.is_empty() {
        return "There are no overrides.\n".into();
    }
    let row = |it: &Value| {
        [
            text(&it["rule"]),
            text(&it["key"]),
            terms(it),
            end(it),
            text(&it["id"]),
            text(&it["note"]),
        ]
    };
    table(
        ["Rule", "Key", "Override", "Ends", "Id", "Note"],
        entries.iter().map(row),
    )
}

/// `verb` is what was done with the override.
pub(super) fn set(entry: &Value) -> String {
    if entry["kept"] == true {
        return change("A longer block stays", entry) + "To shorten it, unblock the key first.\n";
    }
    let stays = |other| format!("It also has: {}, ending {}.\n", terms(other), end(other));
    let others: String = items(&entry["others"]).iter().map(stays).collect();
    change("Set", entry) + &others
}

pub(super) fn change(verb: &str, entry: &Value) -> String {
    let ends = entry["expires_in_ms"]
        .as_u64()
        .map(|wait| format!(", ending {}", when(wait)))
        .unwrap_or_default();
    let warning = if entry["warning"].is_null() {
        String::new()
    } else {
        format!("Note that {}.\n", text(&entry["warning"]))
    };
    let replaced = match &entry["replaced"] {
        Value::Null => String::new(),
        old => {
            format!(
                "It replaces: {}, ending {}. {}",
                terms(old),
                end(old),
                text(&old["note"])
            )
            .trim_end()
            .to_owned()
                + "\n"
        }
    };
    format!(
        "{verb} for {} under {}: {}{ends}\n{replaced}{warning}",
        text(&entry["key"]),
        text(&entry["rule"]),
        terms(entry)
    )
}

/// Describes a reset. `before` is the key's usage just before the reset.
pub(super) fn reset(before: &Value) -> String {
    let explanation = &before["explanation"];
    let rate_of = |result: &Value| {
        let mut limits = items(&explanation["limits"]).iter();
        let limit = limits.find(|limit| limit["name"] == result["name"]);
        text(limit.map_or(&result["name"], |limit| &limit["rate"]))
    };
    let own = items(&before["results"]).iter().map(|it| (it, rate_of(it)));
    let others = items(&explanation["other_usage"]).iter();
    let mut cleared = Vec::new();
    for (usage, limit) in own.chain(others.map(|it| (it, text(&it["limit"])))) {
        if usage["used"] != 0 {
            cleared.push(format!("{} used under {limit}", text(&usage["used"])));
        }
        if usage["reason"] == "lockout" || usage["locked_out"] == true {
            cleared.push(format!("the lock-out under {limit}"));
        }
    }
    let key = text(&before["key"]);
    let done = if cleared.is_empty() {
        format!("Reset {key}. It had no usage.\n")
    } else {
        format!("Reset {key}. That cleared {}.\n", cleared.join(", and "))
    };
    if before["source"] == "block" {
        done + "It is still blocked; `ratewell unblock` lifts that.\n"
    } else {
        done
    }
}
