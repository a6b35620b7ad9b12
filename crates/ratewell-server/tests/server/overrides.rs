//! Run-time overrides and blocks: what they mean, and that a fleet obeys them.

use serde_json::{Value, json};
use testkit::{Cluster, Redis, eventually};

use crate::ruled::Ruled;

pub(crate) const RULES: &str = "
exempt: [192.0.2.0/28]
rules:
  - name: api
    match: {path: /api}
    key: header:x-api-key
    limit: [{rate: 10/d, algorithm: sliding-log}, 100/month]
    plans: {pro: [50/d, 500/month], staff: unlimited}
    overrides: {partner: 20/h}
    on_store_failure: allow
  - {name: address, limit: 5/d}
  - {name: jobs, match: {path: /jobs}, key: header:authorization, limit: 2 concurrent}
";

#[track_caller]
pub(crate) fn set(server: &Ruled, rule: &str, key: impl Into<Value>, mut fields: Value) -> Value {
    (fields["rule"], fields["key"]) = (rule.into(), key.into());
    let reply = server.post("overrides", fields);
    assert_eq!(reply.status, 200, "{}", reply.body);
    reply.json()
}

pub(crate) fn remove(server: &Ruled, entry: &Value) -> u16 {
    server
        .server
        .client()
        .send(
            "DELETE",
            &format!("/v1/overrides/{}", entry["id"].as_str().unwrap()),
            &[],
            "",
        )
        .status
}

pub(crate) fn usage(server: &Ruled, rule: &str, key: impl Into<Value>) -> Value {
    server
        .post("usage", json!({"rule": rule, "key": key.into()}))
        .json()
}

fn check(server: &Ruled, key: &str) -> testkit::Reply {
    server.post("check", json!({"rule": "api", "key": key}))
}

fn listed(server: &Ruled) -> Vec<Value> {
    server.server.client().get("/v1/overrides").json()["overrides"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn the_most_particular_override_has_the_say_and_the_next_shows_through() {
    let server = Ruled::start(RULES);
    let standing = |key: &str, plan: Option<&str>| {
        let usage = server
            .post("usage", json!({"rule": "api", "key": key, "plan": plan}))
            .json();
        format!(
            "{} {} {}",
            usage["source"].as_str().unwrap(),
            usage["results"][0]["limit"],
            usage["results"][0]["used"]
        )
    };
    check(&server, "acme");
    assert_eq!(
        [standing("acme", None), standing("acme", Some("pro"))],
        ["rule 10 1", "plan 50 1"]
    );
    assert_eq!(standing("partner", Some("pro")), "override 50 0");
    set(&server, "api", "partner", json!({"limit": "21/d"}));
    assert_eq!(standing("partner", None), "override 21 0");

    let block = set(&server, "api", "acme", json!({"blocked": true}));
    set(
        &server,
        "api",
        "acme",
        json!({"limit": "70/d", "ttl": "1h"}),
    );
    let raise = set(
        &server,
        "api",
        "acme",
        json!({"limit": "80/d", "ttl": "1d"}),
    );
    let plan = set(&server, "api", "acme", json!({"plan": "pro"}));
    assert_eq!(listed(&server).len(), 4);
    assert!(
        plan["warning"]
            .as_str()
            .unwrap()
            .contains("until the process ends")
    );
    for (entry, while_it_lasts) in [
        (block, "block 80 1"),
        (raise, "override 80 1"),
        (plan, "override 50 1"),
    ] {
        assert_eq!(standing("acme", Some("staff")), while_it_lasts);
        assert_eq!(
            [remove(&server, &entry), remove(&server, &entry)],
            [200, 404]
        );
    }
    assert_eq!(standing("acme", None), "rule 10 1");
}

#[test]
fn a_block_denies_every_way_in_and_charges_nothing() {
    let server = Ruled::start(RULES);
    set(
        &server,
        "api",
        "acme",
        json!({"blocked": true, "ttl": "1h"}),
    );
    for (route, extra) in [
        ("check", json!({"cost": 0})),
        ("check", json!({"wait": "60s"})),
        ("reserve", json!({"plan": "staff"})),
    ] {
        let mut request = extra;
        (request["rule"], request["key"]) = ("api".into(), "acme".into());
        let denial = server.post(route, request);
        assert_eq!(
            (denial.status, &denial.json()["reason"]),
            (429, &json!("blocked")),
            "{denial:?}"
        );
        assert!(
            (3_500..=3_600).contains(
                &denial
                    .header("retry-after")
                    .unwrap()
                    .parse::<u64>()
                    .unwrap()
            )
        );
    }
    assert_eq!(server.visit("GET /api", &["X-Api-Key: acme"]).status, 429);
    assert_eq!(usage(&server, "address", "127.0.0.1")["used"], 0);
    assert_eq!(
        server
            .server
            .metric(r#"ratewell_denials_total{rule="api",reason="blocked"}"#),
        4.0
    );

    // For good, on a rule that a gateway would otherwise skip, and however the credential is
    // spelled.
    set(&server, "jobs", "bearer  abc", json!({"blocked": true}));
    let denial = server.visit("GET /jobs", &["Authorization: Bearer abc"]);
    assert_eq!((denial.status, denial.header("retry-after")), (429, None));
}

#[test]
fn the_longest_prefix_wins_and_exempt_beats_a_block() {
    let server = Ruled::start(RULES);
    set(
        &server,
        "address",
        "10.1.2.3/8",
        json!({"limit": "8/d", "ttl": "1h"}),
    );
    set(&server, "address", "10.1.0.0/16", json!({"limit": "16/d"}));
    set(&server, "address", "10.1.0.9/32", json!({"limit": "32/d"}));
    set(&server, "address", "2001:db8::/32", json!({"limit": "6/d"}));
    set(&server, "address", "192.0.2.0/24", json!({"blocked": true}));
    set(
        &server,
        "address",
        "192.0.2.99",
        json!({"limit": "unlimited"}),
    );
    let left = |address: &str| server.left("GET /", &[&format!("X-Forwarded-For: {address}")]);
    let addresses = [
        "10.9.9.9",
        "10.1.0.1",
        "10.1.0.2",
        "10.1.0.9",
        "11.0.0.1",
        "2001:db8:7::1",
    ];
    assert_eq!(addresses.map(left), [7, 15, 15, 31, 4, 5].map(Some));
    let blocked = server.visit("GET /", &["X-Forwarded-For: 192.0.2.99"]);
    assert_eq!(blocked.status, 429);
    assert_eq!(left("192.0.2.1"), None);
    assert_eq!(usage(&server, "address", "192.0.2.1")["allowed"], true);
}

#[test]
fn an_override_has_its_own_calendar_and_a_reset_reaches_hidden_limits() {
    let server = Ruled::start(RULES);
    set(
        &server,
        "api",
        "acme",
        json!({"limit": "9/year", "anchor": "2020-01-01", "timezone": "Asia/Tokyo"}),
    );
    let of_call = server
        .post(
            "check",
            json!({"rule": "api", "key": "acme", "timezone": "Europe/Paris"}),
        )
        .json();
    let end_ms =
        of_call["at"].as_u64().unwrap() / 1_000 + of_call["reset_after_ms"].as_u64().unwrap();
    assert_eq!(end_ms / 1_000 % 86_400, 15 * 3_600);

    let raise = set(
        &server,
        "api",
        "acme",
        json!({"limit": "80/d", "ttl": "1d"}),
    );
    assert_eq!(
        server
            .post("reset", json!({"rule": "api", "key": "acme"}))
            .status,
        200
    );
    remove(&server, &raise);
    assert_eq!(usage(&server, "api", "acme")["remaining"], 9);
}

#[test]
fn an_entry_whose_rule_or_plan_has_gone_is_kept_and_ignored() {
    let server = Ruled::start(RULES);
    set(&server, "api", "acme", json!({"limit": "30/d"}));
    set(&server, "api", "acme", json!({"plan": "pro", "ttl": "1d"}));
    set(&server, "jobs", "acme", json!({"blocked": true}));
    std::fs::write(
        server.file(),
        RULES
            .replace("pro:", "gold:")
            .replace("name: jobs", "name: work"),
    )
    .unwrap();
    eventually("the next shows through", || {
        listed(&server)[0]["ignored"].is_string() && usage(&server, "api", "acme")["limit"] == 30
    });
    let ignored: Vec<_> = listed(&server)
        .iter()
        .map(|entry| entry["ignored"].clone())
        .collect();
    assert_eq!(
        json!(ignored),
        json!([
            "its rule is not in the file",
            "its plan is not in the file",
            null
        ])
    );
}

#[test]
fn a_bad_override_names_its_cause_and_sets_nothing() {
    let server = Ruled::start(&format!(
        "{RULES}  - {{name: all, key: global, limit: 9/s}}"
    ));
    let api = |fields: &str| format!(r#"{{"rule": "api", "key": "acme", {fields}}}"#);
    let blocked =
        |rule: &str, key: &str| format!(r#"{{"rule": "{rule}", "key": {key}, "blocked": true}}"#);
    for (body, cause) in [
        (api(r#""blocked": false"#), "one of limit, plan"),
        (
            api(r#""plan": "pro", "blocked": true"#),
            "one of limit, plan",
        ),
        (api(r#""plan": "gold""#), "unknown plan"),
        (api(r#""limit": "many""#), "many"),
        (api(r#""limit": []"#), "1 to 16"),
        (api(r#""limit": "3 concurrent""#), "do not reserve"),
        (
            r#"{"rule": "address", "key": "::1", "limit": "5/s", "timezone": "UTC"}"#.into(),
            "calendar quota",
        ),
        (
            api(r#""plan": "pro", "timezone": "Mars/Base""#),
            "Mars/Base",
        ),
        (api(r#""blocked": true, "ttl": "0s""#), "ttl"),
        (api(r#""blocked": true, "tll": "1h""#), "did you mean"),
        (
            api(&format!(
                r#""blocked": true, "note": "{}""#,
                "x".repeat(1_001)
            )),
            "note",
        ),
        (blocked("nope", "1"), "no rule"),
        (blocked("api", "null"), "one value for each"),
        (blocked("api", r#"{"id": "acme"}"#), "no handle"),
        (blocked("all", r#""acme""#), "everyone"),
        (
            blocked("address", r#""10.0.0.0/33""#),
            "no address or network",
        ),
        (blocked("address", r#""10.0.0.*""#), "no address or network"),
        (blocked("address", r#""2001:db8::/96""#), "/64"),
        (
            format!(
                r#"{{"overrides": [{}, {}]}}"#,
                api(r#""plan": "pro""#),
                blocked("nope", "1")
            ),
            "overrides[1]",
        ),
    ] {
        let reply = server
            .server
            .client()
            .send("POST", "/v1/overrides", &[], &body);
        assert!(
            matches!(reply.status, 400 | 404) && reply.body.contains(cause),
            "{body}: {reply:?}"
        );
    }
    set(
        &server,
        "api",
        "acme",
        json!({"blocked": true, "dry_run": true}),
    );
    assert!(listed(&server).is_empty());
}

#[test]
fn an_id_can_be_blocked_under_the_default_key() {
    let server = Ruled::with_flags("rules: [{name: api, match: none, limit: 9/h}]", &[]);
    for id in [
        "18",
        "123-456",
        "+15550100",
        "7:12:3",
        "1.5",
        "acme/web",
        "12/34",
    ] {
        let reason = || {
            server
                .post("check", json!({"rule": "api", "key": id}))
                .json()["reason"]
                .take()
        };
        assert_eq!(reason(), Value::Null, "{id}");
        let entry = set(&server, "api", id, json!({"blocked": true}));
        assert_eq!(reason(), "blocked", "{id}");
        assert_eq!(remove(&server, &entry), 200);
    }
    for typo in [
        "10.0.0",
        "10.0.0.256",
        "10.1/16",
        "10.*",
        "2001:db8::/129",
        "2001::1::2",
    ] {
        let body = json!({"rule": "api", "key": typo, "blocked": true});
        assert_eq!(server.post("overrides", body).status, 400, "{typo}");
    }
}

fn three_servers(url: &str) -> [Ruled; 3] {
    [(); 3].map(|()| Ruled::with_flags(RULES, &["--store", url, "--store-timeout", "500ms"]))
}

fn a_fleet_obeys(url: &str, nodes: &[Redis]) {
    let servers = three_servers(url);
    let all_say = |servers: &[Ruled], key: &str, source: &str| {
        eventually(source, || {
            servers
                .iter()
                .all(|server| usage(server, "api", key)["source"] == source)
        });
    };
    set(&servers[0], "api", "abuser", json!({"blocked": true}));
    set(&servers[1], "api", "customer", json!({"plan": "pro"}));
    set(
        &servers[2],
        "api",
        "brief",
        json!({"blocked": true, "ttl": "3s"}),
    );
    all_say(&servers, "brief", "block");
    all_say(&servers, "abuser", "block");
    all_say(&servers, "customer", "override");
    all_say(&servers, "brief", "rule");

    drop(servers);
    let servers = three_servers(url);
    nodes.iter().for_each(|node| node.process.signal("STOP"));
    for server in &servers {
        assert_eq!(
            (
                check(server, "abuser").status,
                check(server, "brief").status
            ),
            (429, 200)
        );
        assert_eq!(check(server, "customer").json()["limit"], 50);
        assert_eq!(server.visit("GET /api", &["X-Api-Key: abuser"]).status, 429);
    }
    eventually("it is stale", || {
        servers[0].server.client().get("/readyz").json()["overrides"] == "stale"
    });
    assert_eq!(
        servers[0]
            .post(
                "overrides",
                json!({"rule": "api", "key": "x", "blocked": true})
            )
            .status,
        503
    );
    nodes.iter().for_each(|node| node.process.signal("CONT"));
    let block = listed(&servers[0])
        .into_iter()
        .find(|entry| entry["blocked"] == true)
        .unwrap();
    eventually("it is lifted", || remove(&servers[0], &block) != 503);
    all_say(&servers, "abuser", "rule");
}

#[test]
fn three_servers_obey_through_a_restart_and_a_frozen_redis() {
    let redis = Redis::start();
    a_fleet_obeys(&redis.url(), &[redis]);
}

#[test]
fn three_servers_obey_on_cluster() {
    let cluster = Cluster::start();
    a_fleet_obeys(&cluster.url(), &cluster.nodes);
}

#[test]
fn a_server_that_starts_without_them_says_so_and_keeps_trying() {
    let redis = Redis::start();
    let flags = ["--store", &redis.url(), "--store-timeout", "500ms"];
    set(
        &Ruled::with_flags(RULES, &flags),
        "api",
        "abuser",
        json!({"blocked": true}),
    );
    redis.process.signal("STOP");
    // It is on a new machine, whose spool has no copy of them.
    let spool = tempfile::tempdir().unwrap();
    let server = Ruled::with_flags(
        RULES,
        &[&flags[..], &["--spool", spool.path().to_str().unwrap()]].concat(),
    );
    assert_eq!(
        server.server.client().get("/readyz").json()["overrides"],
        "loading"
    );
    assert_eq!(
        (
            check(&server, "abuser").status,
            server.server.metric("ratewell_overrides_loaded")
        ),
        (200, 0.0)
    );
    assert_eq!(server.server.client().get("/v1/overrides").status, 503);
    redis.process.signal("CONT");
    eventually("they are read", || check(&server, "abuser").status == 429);
    eventually("it says so", || {
        server.server.metric("ratewell_overrides_loaded") == 1.0
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_program_that_embeds_the_rules_obeys_from_its_first_call() {
    let redis = Redis::start();
    let server = Ruled::with_flags(RULES, &["--store", &redis.url()]);
    let block = set(&server, "api", "abuser", json!({"blocked": true}));
    let store = ratewell::Store::redis(&redis.url())
        .timeout(std::time::Duration::from_secs(30))
        .connect()
        .await
        .unwrap();
    let rules = ratewell_rules::Rules::parse(RULES, store).unwrap();
    assert_eq!(
        rules
            .check("api", &["abuser"])
            .await
            .unwrap()
            .summary()
            .reason(),
        Some(ratewell::Reason::Blocked)
    );
    remove(&server, &block);
    let is_allowed = || {
        tokio::runtime::Handle::current()
            .block_on(rules.check("api", &["abuser"]))
            .unwrap()
            .is_allowed()
    };
    tokio::task::block_in_place(|| eventually("it is lifted", is_allowed));
}
