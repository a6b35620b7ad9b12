//! One rules file and the same traffic, at the gateway route, behind the layer and in replay.

use std::fs;
use std::net::SocketAddr;

use axum::Router;
use ratewell::Store;
use ratewell_rules::Rules;
use serde_json::{Value, json};
use testkit::{Client, Reply};

use crate::ruled::Ruled;

/// So long a period that nothing refills during the test.
const RULES: &str = "trusted_proxies: [127.0.0.1, 10.0.0.0/8]
exempt: 192.0.2.1
client_ip_header: x-client
rules:
  - {name: login, match: {method: POST, path: /login}, limit: {rate: 3/366d, algorithm: \
                     sliding-log, lockout: 1h}}
  - name: api
    match: {path: /api/**}
    except: {path: /api/free, method: GET}
    key: header:x-api-key
    limit: [12/366d, {rate: 30/365d, algorithm: fixed-window}]
    cost: 2
    plans: {pro: 40/366d, staff: unlimited}
    plan: header:x-plan
    overrides: {partner: 60/366d}
  - {name: files, match: {path: '/files/{id}', host: '*.test'}, key: [ip, param:id], limit: \
                     [4/366d, 6/year]}
  - {name: session, match: {path: /account}, key: [cookie:sid, query:v], on_missing_key: deny, \
                     limit: 5/366d}
  - {name: trial, match: {method: GET}, limit: 9/366d, mode: shadow}
  - {name: site, match: {path: /busy}, key: global, limit: {rate: 20/366d, algorithm: \
                     token-bucket}}";

struct Request {
    client: &'static str,
    method: &'static str,
    host: &'static str,
    target: &'static str,
    headers: Vec<(&'static str, &'static str)>,
}

fn traffic() -> Vec<Request> {
    let clients = [
        "203.0.113.7",
        "203.0.113.8",
        "2001:db8::1",
        "2001:db8::2",
        "192.0.2.1",
    ];
    let targets = [
        "/login",
        "//x/../%6cogin",
        "/api/a",
        "/api/free",
        "/login;a?_method=POST",
        "/API/b/",
        "/files/1",
        "/files/%31",
        "/files/2",
        "/account?v=1",
        "/account?v=1&v=2",
        "/account",
        "/busy",
        "/free",
    ];
    let headers: [&[_]; 13] = [
        &[],
        &[("x-api-key", "a"), ("x-plan", "pro")],
        &[("x-api-key", "b"), ("x-plan", "staff")],
        &[("x-api-key", "b"), ("x-plan", "pro"), ("x-plan", "pro")],
        &[("x-api-key", "a")],
        &[("x-api-key", "partner")],
        &[("x-api-key", "a"), ("x-api-key", "b")],
        &[("x-api-key", "b"), ("x_api_key", "a")],
        &[("x-http-method-override", "POST")],
        &[("x-client", "198.51.100.1")],
        &[("cookie", "sid=1")],
        &[("cookie", "other=1; sid=2")],
        &[
            ("origin", "https://a.test"),
            ("access-control-request-method", "POST"),
        ],
    ];
    let mut seed = 1u64;
    let mut below = |bound: usize| {
        seed = seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize % bound
    };
    let request = |_| Request {
        client: clients[below(clients.len())],
        method: ["GET", "POST", "POST", "OPTIONS"][below(4)],
        host: ["a.test", "B.TEST:8443", "other.example"][below(3)],
        target: targets[below(targets.len())],
        headers: headers[below(headers.len())].to_vec(),
    };
    (0..1_500).map(request).collect()
}

impl Request {
    fn header_lines(&self, more: &[String]) -> Vec<String> {
        let own = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}"));
        own.chain([format!("X-Forwarded-For: {}, 10.0.0.1", self.client)])
            .chain(more.iter().cloned())
            .collect()
    }

    fn at_gateway(&self, ruled: &Ruled) -> Reply {
        let lines = self.header_lines(&[format!("X-Forwarded-Host: {}", self.host)]);
        ruled.visit(
            &format!("{} {}", self.method, self.target),
            &lines.iter().map(String::as_str).collect::<Vec<_>>(),
        )
    }

    fn at_layer(&self, app: &mut Client) -> Reply {
        let lines = self.header_lines(&[format!("Host: {}", self.host)]);
        app.send(
            self.method,
            self.target,
            &lines.iter().map(String::as_str).collect::<Vec<_>>(),
            "",
        )
    }

    /// As Caddy logs it.
    fn log_line(&self) -> String {
        let mut headers = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &self.headers {
            headers.entry(name).or_default().push(value);
        }
        let mut headers = json!(headers);
        headers["X-Forwarded-For"] = json!([format!("{}, 10.0.0.1", self.client)]);
        let request = json!({"client_ip": "127.0.0.1", "method": self.method, "host": self.host, "uri": self.target, "headers": headers});
        format!("{}\n", json!({"ts": 1_798_189_200, "request": request}))
    }
}

/// All that a client is told, apart from the times.
fn told(reply: &Reply) -> Value {
    let headers = [
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "ratelimit-policy",
    ]
    .map(|name| reply.header(name));
    json!([
        reply.status == 429,
        headers,
        reply.header("retry-after").is_some(),
        reply.body
    ])
}

#[test]
fn the_gateway_route_the_layer_and_replay_decide_alike() {
    let (ruled, traffic) = (Ruled::start(RULES), traffic());

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let mut app = Client::new(listener.local_addr().unwrap().port());
    let router = Router::new()
        .fallback(|| async {})
        .layer(Rules::load(ruled.file(), Store::memory()).unwrap().layer());
    runtime.spawn(async {
        axum::serve(
            listener,
            router.into_make_service_with_connect_info::<SocketAddr>(),
        )
        .await
    });

    let log = ruled.folder.path().join("access.log");
    fs::write(
        &log,
        traffic.iter().map(Request::log_line).collect::<String>(),
    )
    .unwrap();
    let replayed = crate::ratewell(&["replay", "--decisions", "--rules"])
        .args([ruled.file(), log])
        .output()
        .unwrap();
    let replayed: Vec<Value> = String::from_utf8(replayed.stdout)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(replayed.len(), traffic.len());

    for (request, replayed) in traffic.iter().zip(&replayed) {
        let (reply, line) = (request.at_gateway(&ruled), request.log_line());
        assert_eq!(told(&request.at_layer(&mut app)), told(&reply), "{line}");
        assert_eq!(replayed["allowed"], reply.status == 204, "{line}");
        if let Some(remaining) = reply.header("x-ratelimit-remaining") {
            assert_eq!(replayed["remaining"].to_string(), remaining, "{line}");
        }
    }
    for rule in ["login", "api", "files", "session", "site"] {
        assert!(
            ruled.decisions(rule, "allowed") > 0.0 && ruled.decisions(rule, "denied") > 0.0,
            "{rule}"
        );
    }
}
