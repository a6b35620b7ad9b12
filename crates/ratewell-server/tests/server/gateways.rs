//! The configs in deploy/, on the real gateways.

use testkit::{Gateway, free_port};

use crate::ruled::Ruled;

const RULES: &str = "rules:
  - {name: api, match: {path: /api/**, method: GET, host: 127.0.0.1}, limit: 3/h}
  - {name: vault, match: {path: /vault}, limit: 100/h, on_store_failure: deny}
  - {name: sold, match: {path: /sold}, limit: 0/h, plans: {pro: 9/h}, plan: 'header:x-plan'}";

fn nginx(port: u16) -> Gateway {
    Gateway::nginx(port, "")
}

fn protects_an_application(start: fn(u16) -> Gateway, shows_allowed_headers: bool) {
    let mut ruled = Ruled::start(RULES);
    let gateway = start(ruled.server.gateway_port());
    let first = gateway.client().get("/api/a?b=c");
    assert_eq!((first.status, &*first.body), (200, "app"));
    if shows_allowed_headers {
        assert_eq!(first.header("x-ratelimit-remaining"), Some("2"));
        assert_eq!(
            first.header("ratelimit-policy"),
            Some(r#""api";q=3;w=3600"#)
        );
    }
    assert_eq!(
        [(); 2].map(|()| gateway.client().get("//x/../%61pi/").status),
        [200, 200]
    );

    let denied = gateway.client().get("/api/a.html");
    assert_eq!(
        (denied.status, denied.header("content-type")),
        (429, Some("application/problem+json"))
    );
    assert!((3_500..=3_600).contains(&denied.header("retry-after").unwrap().parse().unwrap()));
    assert_eq!(
        (
            denied.header("x-ratelimit-remaining"),
            &denied.json()["status"]
        ),
        (Some("0"), &429.into())
    );
    assert_eq!(
        (
            ruled.decisions("api", "allowed"),
            ruled.decisions("api", "denied")
        ),
        (3.0, 1.0)
    );

    let many = (0..2_000)
        .map(|number| format!("h{number}: 1\r\n"))
        .collect::<String>();
    let tricks: [&[u8]; 9] = [
        b"X-Forwarded-For: 203.0.113.1\r\nX-Forwarded-For: 203.0.113.2\r\n",
        b"X-Real-IP: 203.0.113.3\r\nForwarded: for=203.0.113.3\r\nCF-Connecting-IP: 203.0.113.3\r\n",
        b"X-Forwarded-Uri: /free\r\nX-Original-URI: /free\r\n",
        b"X-Forwarded-Method: PUT\r\nX-Forwarded-Host: other.test\r\n",
        b"Connection: X-Forwarded-Uri, X-Forwarded-For, X-Forwarded-Method, X-Forwarded-Host\r\n",
        b"Connection: Upgrade\r\nUpgrade: websocket\r\n",
        b"Content-Length: 2\r\n",
        b"Odd: \xff\xfe\r\n",
        many.as_bytes(),
    ];
    for lines in tricks {
        let body: &[u8] = if lines.starts_with(b"Content") {
            b"\r\nhi"
        } else {
            b"\r\n"
        };
        let request = [b"GET /api/a HTTP/1.1\r\nHost: 127.0.0.1\r\n", lines, body].concat();
        let (status, shown) = (
            gateway.client().send_raw(&request).status,
            String::from_utf8_lossy(&lines[..lines.len().min(60)]),
        );
        // Some builds of nginx refuse over 1,000 headers themselves.
        assert!(
            status == 429 || status == 400 && lines == many.as_bytes(),
            "{status} for {shown}"
        );
    }

    for forged in [
        "X-Plan: pro",
        "x_plan: pro",
        "X-Plan: pro\r\nX-Plan: pro",
        "X-Plan: pro\r\nConnection: X-Plan",
    ] {
        assert_eq!(
            gateway.client().send("GET", "/sold", &[forged], "").status,
            429,
            "{forged}"
        );
    }

    // Linux answers on all of 127.0.0.0/8, so another client needs no other machine.
    let mut curl = std::process::Command::new(testkit::program("curl"));
    curl.args([
        "-s",
        "--noproxy",
        "*",
        "--interface",
        "127.0.0.2",
        &format!("http://127.0.0.1:{}/api/a", gateway.port),
    ]);
    assert_eq!(curl.output().unwrap().stdout, b"app");

    let (free, forbidden) = (
        gateway.client().get("/free"),
        gateway.client().get("/forbidden"),
    );
    assert_eq!(
        (free.status, free.header("ratelimit"), forbidden.status),
        (200, None, 403)
    );

    ruled.server.process.signal("STOP");
    assert_eq!(gateway.client().get("/api/a").status, 200);
    ruled.server.process.stop();
    assert_eq!(
        [(); 2].map(|()| gateway.client().get("/api/a").status),
        [200, 200]
    );
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn nginx_protects_an_application() {
    protects_an_application(nginx, true);
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn caddy_protects_an_application() {
    protects_an_application(Gateway::caddy, true);
}

#[test]
#[ignore = "needs Traefik; scripts/test --full runs it"]
fn traefik_protects_an_application() {
    protects_an_application(Gateway::traefik, false);
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn the_gateway_names_the_plan() {
    let ruled = Ruled::start(RULES);
    for start in [nginx, Gateway::caddy] {
        let headers = ["X-Api-Key: a-paying-key", "X-Plan: other"];
        let reply = start(ruled.server.gateway_port())
            .client()
            .send("GET", "/sold", &headers, "");
        assert_eq!(
            (reply.status, reply.header("x-ratelimit-limit")),
            (200, Some("9"))
        );
    }
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn nginx_charges_once_across_internal_redirects_and_keeps_its_own_403() {
    let ruled = Ruled::start("rules: [{name: all, limit: 9/h}]");
    let locations =
        "location /pretty { try_files $uri /index.php; } location /private { deny all; }";
    let gateway = Gateway::nginx(ruled.server.gateway_port(), locations);
    let reply = gateway.client().get("/pretty/url");
    assert_eq!(
        (reply.status, reply.header("x-ratelimit-remaining")),
        (200, Some("8"))
    );
    assert_eq!(ruled.decisions("all", "allowed"), 1.0);
    assert_eq!(gateway.client().get("/private").status, 403);
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn the_policy_deny_holds_behind_a_gateway_when_redis_is_down() {
    let ruled = Ruled::with_flags(
        RULES,
        &["--store", &format!("redis://127.0.0.1:{}", free_port())],
    );
    for start in [nginx, Gateway::caddy] {
        let gateway = start(ruled.server.gateway_port());
        let denied = gateway.client().get("/vault");
        assert_eq!(
            (denied.status, denied.header("retry-after")),
            (429, Some("1"))
        );
        assert_eq!(gateway.client().get("/api").status, 200);
    }
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn a_header_that_the_application_sets_too_comes_once() {
    let ruled = Ruled::start(RULES);
    for start in [nginx, Gateway::caddy] {
        let reply = start(ruled.server.gateway_port())
            .client()
            .get("/api/own-headers");
        assert_eq!(
            (reply.status, reply.header("x-ratelimit-limit")),
            (200, Some("3"))
        );
    }
    let unlimited = nginx(ruled.server.gateway_port())
        .client()
        .get("/free/own-headers");
    assert_eq!(unlimited.header("x-ratelimit-limit"), Some("777"));
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn caddy_behind_a_trusted_proxy_passes_on_no_forged_host() {
    let ruled = Ruled::start(RULES);
    let gateway = Gateway::caddy_with(ruled.server.gateway_port(), "trusted_proxies 127.0.0.1");
    let forged = || {
        gateway
            .client()
            .send(
                "GET",
                "/api/a",
                &["Host: 127.0.0.1", "X-Forwarded-Host: other.test"],
                "",
            )
            .status
    };
    assert_eq!([(); 5].map(|()| forged()), [200, 200, 200, 429, 429]);
}

#[test]
#[ignore = "needs nginx and Caddy; scripts/test --full runs it"]
fn no_respelling_gets_through_a_gateway() {
    let rules = "rules:
  - {name: login, match: {method: DELETE, path: '/login*'}, key: header:authorization, limit: 1/h}
  - {name: rest, except: {path: [/healthz, '/login*']}, limit: 0/h}";
    for start in [nginx, Gateway::caddy] {
        let ruled = Ruled::start(rules);
        let gateway = start(ruled.server.gateway_port());
        let status = |method, target, headers: &[&str]| {
            gateway.client().send(method, target, headers, "").status
        };
        assert_eq!(
            status("DELETE", "/login", &["Authorization: Bearer t1"]),
            200
        );
        assert_eq!(
            status("DELETE", "/login", &["Authorization: Bearer t2"]),
            200
        );
        assert_eq!(
            status("DELETE", "/login.json", &["Authorization: bearer  t1"]),
            429
        );
        assert_eq!(
            status(
                "GET",
                "/login?_method=delete",
                &["Authorization: Bearer t1"]
            ),
            429
        );
        assert_eq!(
            status(
                "GET",
                "/login",
                &["Authorization: Bearer t1", "X-HTTP-Method-Override: DELETE"]
            ),
            429
        );
        assert_eq!(
            ["/healthz", "/healthz/..;/a", "/a/../healthz"].map(|target| status(
                "GET",
                target,
                &[]
            )),
            [200, 429, 429]
        );
    }
}
