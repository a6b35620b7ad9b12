//! Overage, credits and past windows, over HTTP and from the command line.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::{FaultProxy, Redis, eventually};

use crate::ruled::Ruled;

const RULES: &str = "
rules:
  - name: api
    match: none
    limit: [9000/d, {rate: 100/year, overage: 20, keep: 3, name: quota}]
    plans:
      pro: 200/year
      capped: {rate: 200/year, overage: 0}
      metered: unlimited/year
  - {name: daily, match: none, limit: {rate: 10/d, timezone: UTC, overage: unlimited}}
  - {name: two, match: none, limit: [{rate: 9/d, timezone: UTC, name: day}, 99/month]}
  - {name: keys, key: 'header:x-api-key', limit: 5/year}
  - {name: address, limit: 600/min}
";

#[track_caller]
fn answer(server: &Ruled, operation: &str, body: Value) -> Value {
    let reply = server.post(operation, body);
    assert_eq!(reply.status, 200, "{}", reply.json());
    reply.json()
}

fn command(server: &Ruled, args: &[&str]) -> String {
    let mut command = crate::ratewell(args);
    let output = command
        .args(["--url", &server.server.url()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// A key of the rule `daily`, whose day ends in a moment.
fn near_the_edge(key: &str) -> Value {
    let edge = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3);
    json!({"rule": "daily", "key": key, "anchor": edge.to_string()})
}

fn with(mut body: Value, more: Value) -> Value {
    let more = more.as_object().unwrap().clone();
    body.as_object_mut().unwrap().extend(more);
    body
}

#[test]
fn plans_inherit_overage_and_the_headers_show_the_quota() {
    let server = Ruled::start(RULES);
    let check = |plan: &str, cost: u64| {
        server.post(
            "check",
            json!({"rule": "api", "key": plan, "plan": plan, "cost": cost}),
        )
    };
    let over = check("pro", 220);
    let figures = ["limit", "used", "remaining", "overage", "credits"];
    assert_eq!(
        figures.map(|it| over.json()[it].clone()),
        [200, 220, 0, 20, 0]
    );
    assert_eq!(over.header("x-ratelimit-limit"), Some("200"));
    assert!(check("pro", 1).json()["retry_after_ms"].as_u64() > Some(0));
    assert_eq!(check("pro", 221).json()["retry_after_ms"], Value::Null);
    assert_eq!(check("capped", 201).status, 429);
    assert_eq!(check("metered", 1_000_000).json()["used"], 1_000_000);
}

#[test]
fn the_only_quota_among_several_limits_has_its_figures_at_the_top() {
    let server = Ruled::start(RULES);
    let key = json!({"rule": "api", "key": "acme"});
    answer(
        &server,
        "grant",
        with(key.clone(), json!({"amount": 20_000, "id": 1})),
    );
    let usage = answer(&server, "usage", key);
    let figures = ["limit", "credits", "history"].map(|it| usage[it].clone());
    assert_eq!(figures, [json!(9_000), json!(20_000), json!([])]);
    let of_two = answer(&server, "usage", json!({"rule": "two", "key": "acme"}));
    assert_eq!((of_two.get("credits"), of_two.get("history")), (None, None));
}

#[test]
fn a_bad_grant_is_refused_with_its_cause_and_changes_nothing() {
    let server = Ruled::start(RULES);
    let good = json!({"rule": "api", "key": "acme", "amount": 50, "id": 1042});
    assert_eq!(answer(&server, "grant", good.clone())["granted"], true);
    let faults = [
        (json!({"amount": 0, "id": "b"}), "amount must be"),
        (json!({"amount": 1.5, "id": "b"}), "amount must be"),
        (json!({"amount": "5", "id": "b"}), "amount must be"),
        (json!({"amount": null, "id": "b"}), "amount must be"),
        (json!({"amount": 1e30, "id": "b"}), "amount must be"),
        (json!({"id": null}), "id must be"),
        (json!({"id": " "}), "id must be"),
        (json!({"id": ["a"]}), "id must be"),
        (json!({"id": "x".repeat(257)}), "id must be"),
        (json!({"id": "1042", "amount": 51}), "another amount"),
        (json!({"id": "b", "cost": 1}), "no checks, cost"),
        (
            json!({"id": "b", "name": "quoat"}),
            "did you mean \"quota\"",
        ),
        (json!({"rule": "two"}), "the name of one: day, two-1month"),
        (
            json!({"rule": "address"}),
            "credits are for a calendar quota",
        ),
        (json!({"rule": null, "limit": "9/month"}), "with a name"),
        (
            json!({"rule": null, "limit": {"rate": "9/month", "keep": 401}}),
            "0 to 400",
        ),
        (
            json!({"rule": null, "limit": {"rate": "9/month", "overage": -1}}),
            "or unlimited",
        ),
        (
            json!({"rule": null, "limit": {"rate": "9/d", "keep": 2}}),
            "are for a calendar quota",
        ),
    ];
    for (change, cause) in faults {
        let reply = server.post("grant", with(good.clone(), change));
        let detail = reply.json()["detail"].to_string().replace("\\\"", "\"");
        assert!(reply.status == 400 && detail.contains(cause), "{detail}");
    }
    assert_eq!(server.post("check", good.clone()).status, 400);
    let again = answer(&server, "grant", good.clone());
    assert_eq!(
        (&again["granted"], &again["credits"]),
        (&json!(false), &json!(50))
    );
    let named = with(good, json!({"rule": "two", "name": "day"}));
    assert_eq!(answer(&server, "grant", named)["remaining"], 59);
}

#[test]
fn a_grant_whose_reply_is_lost_counts_once() {
    let redis = Redis::start();
    let network = FaultProxy::to(redis.port);
    let server = Ruled::with_flags(RULES, &["--store", &network.url()]);
    let grant = |id: usize| json!({"rule": "api", "key": "acme", "amount": 50, "id": id});
    answer(&server, "grant", grant(0));
    // A grant is three calls to Redis, and any one's reply may be the one that is lost.
    for id in 1..=3_usize {
        let mut left = id;
        network.inflict(move || {
            left = left.wrapping_sub(1);
            (left == 0).then_some(testkit::Fault::LoseReply)
        });
        eventually("it is granted", || {
            server.post("grant", grant(id)).status == 200
        });
    }
    assert_eq!(answer(&server, "grant", grant(0))["credits"], 200);
}

#[test]
fn a_closed_window_is_read_and_corrected_through_any_server() {
    crate::on_two_servers(RULES, |[one, other]| {
        let key = near_the_edge("acme");
        answer(
            one,
            "grant",
            with(key.clone(), json!({"amount": 4, "id": "a"})),
        );
        let held = answer(one, "reserve", with(key.clone(), json!({"cost": 12})));
        let last = || answer(other, "usage", key.clone())["results"][0]["history"][0].clone();
        eventually("the window has closed", || !last().is_null());
        let figures = || ["used", "overage", "credits_used"].map(|it| last()[it].clone());
        assert_eq!(figures(), [12, 0, 2]);
        let settlement = json!({"reservation": held["reservation"], "cost": 30});
        assert_eq!(answer(other, "settle", settlement)["used"], 0);
        assert_eq!(figures(), [30, 16, 4]);
        let length = last()["to"].as_u64().unwrap() - last()["from"].as_u64().unwrap();
        assert_eq!(length, 86_400_000_000);
        assert!(command(one, &["usage", "daily", "acme"]).contains("Past windows of daily"));
    });
}

#[test]
fn every_key_is_listed_once_and_stays_text() {
    let listed = |server: &Ruled| {
        let names = (0..700).map(|number| format!("customer {number}"));
        let odd = ["=1+1", "@cmd", "a,\"b\"", "ключ", &"long".repeat(40)];
        for key in names.chain(odd.map(String::from)) {
            answer(
                server,
                "check",
                json!({"rule": "api", "key": key, "cost": 110}),
            );
        }
        let granted = command(
            server,
            &["grant", "api", "idle", "--amount", "7", "--id", "a"],
        );
        assert_eq!(granted, "Granted. The balance of credits is 7.\n");
        let secret = "sk-live-0123456789abcdef";
        answer(server, "check", json!({"rule": "keys", "key": secret}));

        let csv = command(server, &["usage", "api", "--all", "--csv"]);
        let rows: BTreeSet<_> = csv.lines().collect();
        assert_eq!((rows.len(), csv.lines().count()), (707, 707));
        let row = |start: &str| *rows.iter().find(|it| it.starts_with(start)).expect(start);
        for start in ["\"'=1+1\",", "\"'@cmd\",", "\"a,\"\"b\"\"\",", "\"ключ\","] {
            assert!(
                row(start).ends_with("-01-01T00:00:00Z,110,10,0,0"),
                "{}",
                row(start)
            );
        }
        row(&format!("\"{}\",", odd[4]));
        assert!(row("\"idle\",").ends_with(",,,0,0,0,7"));
        assert_eq!(
            row("key,"),
            "key,key_id,period,from,to,used,overage,credits_used,credits"
        );

        let json = command(server, &["usage", "keys", "--all", "--json"]);
        let account = &serde_json::from_str::<Value>(&json).unwrap()["accounts"][0];
        assert!(account["key"].as_str().unwrap().starts_with("sk-l***#") && !json.contains(secret));
        let known = answer(server, "usage", json!({"rule": "keys", "key": secret}));
        assert_eq!(
            (&account["key_id"], &account["open"]["used"]),
            (&known["key_id"], &json!(1))
        );
    };
    listed(&Ruled::start(RULES));
    crate::on_two_servers(RULES, |[server, _]| listed(server));
}
