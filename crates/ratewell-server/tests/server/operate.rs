//! The commands that operate a fleet.

use std::fs;

use serde_json::{Value, json};

use crate::overrides::{RULES, set, usage};
use crate::ruled::Ruled;

fn command(server: &Ruled, args: &[&str]) -> std::process::Command {
    let mut command = crate::ratewell(args);
    command
        .env("RATEWELL_URL", server.server.url())
        .current_dir(server.folder.path());
    command
}

#[track_caller]
fn run(server: &Ruled, args: &[&str]) -> String {
    let output = command(server, args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn an_operators_night() {
    let server = Ruled::start(RULES);
    let says = |line: &str, words: &str| {
        let printed = run(&server, &line.split(' ').collect::<Vec<_>>());
        assert!(printed.contains(words), "{line}: {printed}");
        printed
    };
    (0..12).for_each(|_| _ = server.post("check", json!({"rule": "api", "key": "acme"})));
    let handle = says("status", "10/d, 100/month")
        .split_whitespace()
        .last()
        .unwrap()
        .to_owned();
    says(
        &format!("usage api --id {handle}"),
        "is DENIED by api-1d; it can pass in 24 h (",
    );
    says("override api acme --plan pro", "plan pro");
    says(
        "override api acme --limit 500/d --limit 900/month --for 24h",
        "ending in 24 h (",
    );
    says("usage api acme", "10 of 500");
    says(
        "override api acme --limit unlimited/month --for 24h",
        "It replaces",
    );
    says("usage api acme", "10, with no limit");
    says(
        "override api acme --limit unlimited --for 24h",
        "It replaces",
    );
    says("usage api acme", "10, with no limit");
    says("block api acme --for 6min", "blocked, ending in 6 min (");
    says("usage api acme", "is BLOCKED; it can pass in 6 min (");
    says("reset api acme", "still blocked");
    says("unblock api acme", "Removed");
    says("reset api acme", "had no usage");
    assert_eq!(
        says("override api acme --remove", "Removed")
            .lines()
            .count(),
        2
    );
    says("block address 10.0.0.0/8", "10.0.0.0/8");
    assert!(
        crate::failure(&mut command(&server, &["unblock", "address", "10.0.0.1"]))
            .contains("no block of its own")
    );
    says("unblock address 10.0.0.0/8", "Removed");
    says("overrides", "There are no overrides.");
    assert_eq!(
        serde_json::from_str::<Value>(&says("usage api acme --json", "{")).unwrap()["source"],
        "rule"
    );
}

#[test]
fn usage_goes_by_what_the_denied_call_gave_and_a_reset_names_all_that_it_clears() {
    let rules = "rules: [{name: api, match: none, limit: 900/month, plans: {free: 5/year}}]";
    let server = Ruled::start(rules);
    let says = |line: &str, words: &[&str]| {
        let printed = run(&server, &line.split(' ').collect::<Vec<_>>());
        assert!(words.iter().all(|it| printed.contains(it)), "{printed}");
    };
    let call = json!({
        "rule": "api", "key": "acme", "cost": 5,
        "plan": "free", "timezone": "Asia/Tokyo", "anchor": "2020-06-15",
    });
    server.post("check", call.clone());
    says(
        "usage api acme",
        &["is allowed", "assumes that its requests name no plan"],
    );
    says("reset api acme", &["cleared 5 used under 5/year"]);

    (0..2).for_each(|_| _ = server.post("check", call.clone()));
    let words = [
        "is DENIED",
        "last denied under the plan free",
        "2020-06-15",
        "Asia/Tokyo",
    ];
    says("usage api acme", &words);
    says("override api acme --limit 500/s,1000/month", &["Set for"]);
    says("usage api acme", &["0 of 500", "0 of 1,000"]);
}

#[test]
fn a_note_or_a_key_stays_text_in_the_terminal() {
    let (server, text) = (Ruled::start(RULES), "a\u{1b}[2J\u{9b}2J\r\nb");
    let printed = run(&server, &["block", "address", text, "--note", text])
        + &run(&server, &["usage", "address", text])
        + &run(&server, &["overrides"])
        + &run(&server, &["overrides", "--json"]);
    assert!(
        !printed.contains(|c: char| c.is_control() && c != '\n') && !printed.contains("\nb"),
        "{printed}"
    );
}

#[test]
fn an_export_restores_the_same_overrides_or_none() {
    let (old, new) = (Ruled::start(RULES), Ruled::start(RULES));
    let many: Vec<_> = (0..1_000)
        .map(|key| json!({"rule": "api", "key": key, "plan": "pro"}))
        .collect();
    assert_eq!(
        old.post("overrides", json!({"overrides": many})).status,
        200
    );
    set(
        &old,
        "api",
        "hunter2",
        json!({"limit": "77/month", "timezone": "Asia/Tokyo", "ttl": "1h", "note": "é"}),
    );
    set(&old, "address", "10.0.0.0/8", json!({"blocked": true}));
    let saved = run(&old, &["overrides", "--export"]);
    assert!(!saved.contains("hunter2"));

    let file = new.folder.path().join("saved.json");
    let last_plan = saved.rfind("\"pro\"").unwrap();
    fs::write(
        &file,
        format!("{}\"gold\"{}", &saved[..last_plan], &saved[last_plan + 5..]),
    )
    .unwrap();
    assert!(
        crate::failure(&mut command(&new, &["overrides", "--import", "saved.json"]))
            .contains("gold")
    );
    assert_eq!(new.server.metric("ratewell_overrides"), 0.0);

    // As PowerShell saves it.
    let utf16 = format!("\u{feff}{}", saved.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    fs::write(&file, utf16).unwrap();
    assert_eq!(
        run(&new, &["overrides", "--import", "saved.json"]),
        "Imported 1,002, and skipped 0.\n"
    );
    let restored = usage(&new, "api", "hunter2");
    assert_eq!(
        (
            &restored["results"][1]["limit"],
            &restored["overrides"][0]["note"]
        ),
        (&json!(77), &json!("é"))
    );
    assert!(
        restored["overrides"][0]["expires_in_ms"]
            .as_u64()
            .is_some_and(|left| left < 3_600_000)
    );
    assert_eq!(usage(&new, "address", "10.1.1.1")["source"], "block");
}

#[test]
fn a_missing_token_or_server_is_named() {
    let server = Ruled::with_flags(RULES, &["--read-token", "look"]);
    let fails = |args: &[&str]| crate::failure(&mut command(&server, args));
    assert!(fails(&["status"]).contains("--token"));
    assert!(fails(&["block", "api", "acme", "--token", "look"]).contains("admin role"));
    assert!(
        fails(&[
            "status",
            "--url",
            &format!("127.0.0.1:{}", testkit::free_port())
        ])
        .contains("no answer from")
    );
}

#[test]
fn what_only_looks_like_a_key_is_refused_and_a_replaced_block_is_told() {
    let server = Ruled::start(RULES);
    let set: Value = serde_json::from_str(&run(
        &server,
        &["block", "api", "acme", "--note", "fraud", "--json"],
    ))
    .unwrap();
    let (masked, handle) = (
        set["key"].as_str().unwrap(),
        set["key_id"].as_str().unwrap(),
    );
    for (args, cause) in [
        (&["block", "api", masked][..], "--id"),
        (&["usage", "api", handle], "--id"),
        (&["block", "address", "--id", handle], "keyed by address"),
        (&["usage", "address", "10.0.0.0/8"], "an address in it"),
        (&["reset", "address", "10.0.0.0/8"], "an address in it"),
    ] {
        assert!(
            crate::failure(&mut command(&server, args)).contains(cause),
            "{args:?}"
        );
    }
    let block_for = |time| run(&server, &["block", "api", "acme", "--for", time]);
    let shorter = block_for("1h");
    assert!(
        shorter.contains("It also has: blocked, ending never.") && !shorter.contains("replaces")
    );
    assert!(block_for("2h").contains("It replaces: blocked, ending in "));
    assert!(block_for("1min").starts_with("A longer block stays"));
    assert_eq!(
        run(&server, &["unblock", "api", "acme"])
            .matches("Removed")
            .count(),
        2
    );
}

#[test]
fn remove_takes_every_override_of_a_key_and_leaves_its_block() {
    let server = Ruled::start(RULES);
    for change in [["--plan", "pro"], ["--limit", "7/d"]] {
        run(
            &server,
            &[&["override", "api", "acme"], &change[..]].concat(),
        );
        run(
            &server,
            &[&["override", "api", "acme", "--for", "1h"], &change[..]].concat(),
        );
    }
    run(&server, &["block", "api", "acme"]);
    let removed = run(&server, &["override", "api", "acme", "--remove"]);
    assert_eq!(removed.matches("Removed").count(), 4);
    assert_eq!(usage(&server, "api", "acme")["source"], "block");
}

#[test]
fn an_overrides_limit_comes_back_as_it_was_given() {
    let server = Ruled::start(RULES);
    for limit in [json!("5/d"), json!(["5/d"])] {
        let body = json!({"rule": "api", "key": "acme", "limit": limit});
        assert_eq!(server.post("overrides", body).json()["limit"], limit);
    }
}

#[test]
fn usage_does_not_call_a_key_denied_when_its_plan_is_not_known() {
    let rules = "rules: [{name: api, match: none, limit: 20/month, plans: {pro: 90/month}}]";
    let server = Ruled::start(rules);
    let call = json!({"rule": "api", "key": "4", "cost": 49, "plan": "pro"});
    assert_eq!(server.post("check", call).status, 200);
    let printed = run(&server, &["usage", "api", "4"]);
    assert!(
        printed.starts_with("4, if it has no plan, is DENIED"),
        "{printed}"
    );
    let printed = run(&server, &["usage", "api", "4", "--plan", "pro"]);
    assert!(printed.starts_with("4 is allowed"), "{printed}");
}
