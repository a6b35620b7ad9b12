//! Starting and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;
use testkit::{Redis, Server, eventually};

use crate::{failure, ratewell, serve};

#[test]
fn the_environment_selects_the_store_and_the_first_line_says_which() {
    let redis = Redis::start();
    let (url, port) = (redis.url(), redis.port.to_string());
    let linked = format!("tcp://127.0.0.1:{port}");
    for (variables, store) in [
        (vec![], "memory"),
        (
            vec![("REDIS_URL", url.as_str()), ("REDIS_PORT", "no port")],
            &url,
        ),
        (
            vec![("REDIS_HOST", "127.0.0.1"), ("REDIS_PORT", &port)],
            &url,
        ),
        (vec![("REDIS_PORT", &linked)], &url),
        (
            vec![("RATEWELL_STORE", "memory"), ("REDIS_URL", &url)],
            "memory",
        ),
    ] {
        redis.run("FLUSHALL");
        let server = Server::start(ratewell(&["serve", "--key-prefix", "app"]).envs(variables));
        assert!(
            server
                .process
                .output()
                .contains(&format!("listening on {}, store {store}", server.url()))
        );
        server
            .client()
            .post("/v1/check", json!({"key": "k", "limit": "5/h"}));
        assert_eq!(
            redis
                .keys()
                .iter()
                .filter(|key| key.starts_with("app:1:{"))
                .count(),
            usize::from(store == url)
        );
    }
}

#[test]
fn the_environment_gives_the_login_for_redis_host() {
    const PASSWORD: &str = "p@ss/w:rd%41";
    let (open, locked) = (
        Redis::start(),
        Redis::with_config(&format!("requirepass {PASSWORD}")),
    );
    let with_user = Redis::with_config(&format!(
        "requirepass other\nuser app on >{PASSWORD} ~* +@all"
    ));
    for (redis, user, password) in [
        (&locked, "", PASSWORD),
        (&with_user, "app", PASSWORD),
        (&open, "null", "null"),
        (&open, "", PASSWORD),
    ] {
        let port = redis.port.to_string();
        let variables = [
            ("REDIS_HOST", "127.0.0.1"),
            ("REDIS_PORT", &port),
            ("REDIS_USERNAME", user),
            ("REDIS_PASSWORD", password),
        ];
        let server = Server::start(ratewell(&["serve"]).envs(variables));
        assert_eq!(
            server
                .client()
                .post("/v1/check", json!({"key": "k", "limit": "5/h"}))
                .json()["degraded"],
            false
        );
        assert!(
            !server.process.output().contains("p@ss")
                && !server.process.output().contains("p%40ss")
        );
    }
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named() {
    let running = serve(&[]);
    let taken = format!("127.0.0.1:{}", running.port);
    for (args, cause) in [
        (
            &["--listen", "0.0.0.0:0"][..],
            "add --token TOKEN, or --no-auth",
        ),
        (&["--listen", &taken], "cannot listen on"),
        (&["--listen", "8080"], "HOST:PORT"),
        (&["--token", ""], "--token must be"),
        (&["--token", "hunter2", "--no-auth"], "not both"),
        (
            &["--store", "mysql://:hunter2@127.0.0.1"],
            "must start with redis://",
        ),
        (&["--store-timeout", "100"], "such as 100ms"),
        (&["--on-store-failure", "open"], "local, allow or deny"),
        (&["--max-keys", "0"], "--max-keys"),
    ] {
        let message = failure(
            ratewell(&["serve"])
                .args(args)
                .env("RATEWELL_LISTEN", "127.0.0.1:0"),
        );
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{args:?}: {message}"
        );
    }
}

#[test]
fn sigterm_finishes_the_request_in_progress_and_exits_cleanly() {
    let mut server = serve(&[]);
    let mut idle = server.client();
    idle.get("/healthz");
    let (mut busy, body) = (
        TcpStream::connect(("127.0.0.1", server.port)).unwrap(),
        r#"{"key": "k", "limit": "5/h"}"#,
    );
    write!(
        busy,
        "POST /v1/check HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )
    .unwrap();
    busy.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();

    server.process.signal("TERM");
    eventually("it stops accepting", || {
        TcpStream::connect(("127.0.0.1", server.port)).is_err()
    });
    busy.write_all(body.as_bytes()).unwrap();
    assert!(
        std::io::read_to_string(busy)
            .unwrap()
            .starts_with("HTTP/1.1 200")
    );
    assert!(server.process.exit_status().success());
}
