//! What each token may do, and that no secret goes where it should not.

use std::fs;

use serde_json::{Value, json};
use testkit::{Redis, Reply, Server, eventually};

use crate::overrides::RULES;
use crate::ruled::Ruled;

const TOKENS: [&str; 8] = [
    "--token",
    "admin-sesame",
    "--token",
    "next-sesame",
    "--app-token",
    "app-sesame",
    "--read-token",
    "read-sesame",
];

fn ask(server: &Server, token: &str, request: &str, body: &Value) -> Reply {
    let (method, path) = request.split_once(' ').unwrap();
    let body = if method == "POST" {
        body.to_string()
    } else {
        String::new()
    };
    server.client().send(
        method,
        path,
        &[&format!("Authorization: Bearer {token}")],
        &body,
    )
}

#[test]
fn every_route_with_every_role() {
    let expected = [
        ("POST /v1/check", "app"),
        ("POST /v1/peek", "app read"),
        ("POST /v1/record", "app"),
        ("POST /v1/refund", ""),
        ("POST /v1/reset", ""),
        ("POST /v1/reserve", "app"),
        ("POST /v1/admit", "app"),
        ("POST /v1/settle", "app"),
        ("POST /v1/renew", "app"),
        ("POST /v1/pause", "app"),
        ("POST /v1/usage", "app read"),
        ("POST /v1/usage/all", "read"),
        ("POST /v1/grant", ""),
        ("GET /v1/overrides", "read"),
        ("POST /v1/overrides", ""),
        ("DELETE /v1/overrides/{id}", ""),
        ("GET /v1/rules", "read"),
        ("GET /healthz", "app read wrong"),
        ("GET /readyz", "app read wrong"),
        ("GET /metrics", "read"),
        ("GET /openapi.json", "read"),
        ("GET /rules.schema.json", "read"),
    ];
    let server = Ruled::with_flags(RULES, &TOKENS).server;
    let paths =
        ask(&server, "admin-sesame", "GET /openapi.json", &json!({})).json()["paths"].take();
    assert_eq!(
        paths
            .as_object()
            .unwrap()
            .values()
            .map(|methods| methods.as_object().unwrap().len())
            .sum::<usize>(),
        expected.len()
    );

    let trial = |operation| {
        (
            "POST /playground/try",
            json!({"operation": operation, "key": "k", "limit": {"rate": "9/s"}}),
        )
    };
    let of_playground = [
        (trial("check"), "app"),
        (trial("reserve"), "app"),
        (trial("peek"), "app read"),
        (trial("reset"), ""),
        (("POST /playground/compare", json!({})), "app read"),
        (("POST /playground/find", json!({})), "read"),
        (("POST /playground/search", json!({})), "read"),
        (("POST /playground/preview", json!({})), ""),
        (("GET /", json!({})), "app read wrong"),
    ];
    for ((request, body), others) in expected
        .map(|(request, others)| ((request, json!({})), others))
        .into_iter()
        .chain(of_playground)
    {
        for role in ["admin", "next", "app", "read", "wrong"] {
            let reply = ask(
                &server,
                &format!("{role}-sesame"),
                &request.replace("{id}", "7"),
                &body,
            );
            match role {
                _ if ["admin", "next"].contains(&role) || others.contains(role) => {
                    assert!(
                        ![401, 403, 405].contains(&reply.status),
                        "{role} {request}: {reply:?}"
                    );
                }
                "wrong" => assert_eq!(reply.status, 401, "{request}"),
                _ => assert!(
                    reply.status == 403 && reply.body.contains("admin role (--token)"),
                    "{role} {request}: {reply:?}"
                ),
            }
        }
    }
}

#[test]
fn a_token_file_is_read_as_people_save_it_and_again_when_it_changes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = ["serve", "--read-token-file", file.path().to_str().unwrap()];
    assert!(crate::failure(&mut crate::ratewell(&flags)).contains("holds no token"));
    assert!(
        crate::failure(&mut crate::ratewell(&[
            "serve",
            "--token",
            "same",
            "--app-token",
            "same"
        ]))
        .contains("same token")
    );

    fs::write(
        &file,
        "\u{feff}old\r\n\r\n# for Prometheus\r\n  both # ann\r\n",
    )
    .unwrap();
    let server = crate::serve(&flags[1..]);
    let statuses = || {
        ["old", "both", "new", "# for Prometheus"]
            .map(|token| ask(&server, token, "GET /metrics", &json!({})).status)
    };
    assert_eq!(statuses(), [200, 200, 401, 401]);
    fs::write(&file, "both\nnew").unwrap();
    eventually("it is rotated", || statuses() == [401, 200, 200, 401]);
}

#[test]
fn a_fault_in_one_token_file_keeps_no_token_of_another_alive() {
    let folder = tempfile::TempDir::new().unwrap();
    let [admin, read] =
        ["admin", "read"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    fs::write(&admin, "first").unwrap();
    fs::write(&read, "reader").unwrap();
    let server = crate::serve(&["--token-file", &admin, "--read-token-file", &read]);
    let statuses = || {
        ["first", "second", "third", "reader"]
            .map(|token| ask(&server, token, "GET /metrics", &json!({})).status)
    };
    fs::remove_file(&read).unwrap();
    fs::write(&admin, "second").unwrap();
    eventually("the first is revoked", || {
        statuses() == [401, 200, 401, 200]
    });
    fs::write(&admin, "third\nreader").unwrap();
    eventually("a token of two roles has neither", || {
        statuses() == [401, 401, 200, 401]
    });
}

#[test]
fn a_password_file_is_read_again_when_it_changes() {
    let (redis, file) = (Redis::start(), tempfile::NamedTempFile::new().unwrap());
    redis.run("ACL SETUSER cloud on >first ~* +@all");
    fs::write(&file, "first\n").unwrap();
    let url = redis.url().replace("://", "://cloud:@");
    let server = crate::serve(&[
        "--store",
        &url,
        "--store-password-file",
        file.path().to_str().unwrap(),
    ]);
    let is_answered = || {
        server
            .client()
            .post("/v1/check", json!({"key": "k", "limit": "999/s"}))
            .json()["degraded"]
            == false
    };
    assert!(is_answered());

    redis.run("ACL SETUSER cloud resetpass >second");
    let logins = redis.calls("auth");
    fs::write(&file, "second\n").unwrap();
    eventually("the open connection logs in again", || {
        redis.calls("auth") > logins
    });
    redis.run("CLIENT KILL USER cloud");
    eventually("a new connection has it", is_answered);
}

#[test]
fn no_secret_reaches_a_log_a_metric_redis_or_an_answer() {
    let redis = Redis::with_config("rdbcompression no");
    redis.run("ACL SETUSER ours on >redis-sesame ~* +@all");
    let url = redis.url().replace("://", "://ours:redis-sesame@");
    let ruled = Ruled::with_flags(
        RULES,
        &[
            &TOKENS[..],
            &["--store", &url, "--log-denials", "--log-level", "debug"],
        ]
        .concat(),
    );
    let (key, note) = ("sk_live_0123456789-sesame", "<b>\u{1b}[2J\nforged");
    let mut seen = String::new();
    for (token, request, body) in [
        (
            "app-sesame",
            "POST /v1/check",
            json!({"rule": "api", "key": key}),
        ),
        (
            "admin-sesame",
            "POST /v1/overrides",
            json!({"rule": "api", "key": key, "blocked": true, "note": note}),
        ),
        (
            "app-sesame",
            "POST /v1/check",
            json!({"rule": "api", "key": key}),
        ),
        (
            "app-sesame",
            "POST /v1/reset",
            json!({"rule": "api", "key": key}),
        ),
        (
            "wrong-sesame",
            "POST /v1/usage",
            json!({"rule": "api", "key": key}),
        ),
        (
            "read-sesame",
            "POST /v1/usage",
            json!({"rule": "api", "key": key}),
        ),
        ("read-sesame", "GET /v1/overrides", json!({})),
        ("read-sesame", "GET /v1/rules", json!({})),
        ("read-sesame", "GET /metrics", json!({})),
        ("read-sesame", "GET /", json!({})),
    ] {
        seen += &ask(&ruled.server, token, request, &body).body;
    }
    let stored = || {
        let dump = |name: String| {
            format!(
                "{name} {}",
                String::from_utf8_lossy(&redis.query::<Vec<u8>>(&format!("DUMP {name}")))
            )
        };
        redis
            .query::<Vec<String>>("KEYS *")
            .into_iter()
            .map(dump)
            .collect::<String>()
    };
    eventually("its report lists the key", || stored().contains("is_exact"));
    let log = ruled.server.process.output();
    assert!(
        ![&seen, &stored(), &log]
            .iter()
            .any(|text| text.contains("sesame"))
    );
    let line = log
        .lines()
        .find(|line| line.contains("override set"))
        .unwrap();
    assert!(
        line.contains("forged") && line.contains("admin") && !log.contains('\u{1b}'),
        "{log}"
    );
}
