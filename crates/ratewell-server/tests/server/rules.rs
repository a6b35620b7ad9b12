//! What the rules match, and whose usage a request counts as.

use serde_json::json;
use testkit::Redis;

use crate::ruled::Ruled;

#[test]
fn no_spelling_of_a_path_gets_round_a_rule() {
    let ruled = Ruled::start(
        r#"rules:
  - {name: login, match: {method: POST, path: /login}, limit: 100/d}
  - {name: api, match: {method: [get], path: [/api/**, "/v2/*/x"]}, limit: 100/d}
  - {name: exact, match: {path: /Exact, case_sensitive: true}, limit: 100/d}"#,
    );
    let logins = [
        "/login",
        "/LOGIN/",
        "//a/../%6cogin?x=1",
        "/./login/.",
        "/a%2F..%2Flogin",
        "http://x/login",
        "/../login#a",
        "/login//..",
        "/x\\..\\login",
    ];
    for (target, left) in logins.into_iter().zip((0..100).rev()) {
        assert_eq!(
            ruled.left(&format!("POST {target}"), &[]),
            Some(left),
            "{target}"
        );
    }
    for request in [
        "GET /api",
        "HEAD /api/a/b",
        "GET /api/../other",
        "GET /api%2fa",
        "GET /v2/1/x",
        "GET /Exact",
    ] {
        assert!(ruled.left(request, &[]).is_some(), "{request}");
    }
    for request in [
        "GET /login",
        "POST /login2",
        "POST /login/x",
        "GET /apiary",
        "GET /v2/x",
        "GET /exact",
        "POST /?/login",
    ] {
        assert_eq!(ruled.left(request, &[]), None, "{request}");
    }
}

#[test]
fn no_spelling_of_a_path_gives_a_fresh_key() {
    for key in ["path", "param:id"] {
        let ruled = Ruled::start(&format!(
            "rules: [{{name: a, match: {{path: '/p/{{id}}/x'}}, key: '{key}', limit: 9/d}}]"
        ));
        let left = [
            "/p/7/x",
            "/p/a%2F..%2F7/x",
            "/p/b%2F..%2F7/x",
            "/p/c\\..\\7/x",
        ]
        .map(|it| ruled.left(&format!("GET {it}"), &[]));
        assert_eq!(left, [8, 7, 6, 5].map(Some), "{key}");
    }
}

#[test]
fn wildcards_work_within_a_segment() {
    let ruled = Ruled::start(
        "rules:
  - {name: login, match: {path: '/login*'}, limit: 9/d}
  - {name: report, match: {path: ['/reports/{id}.csv', '/v{n}/{id}.{format}']}, key: param:id, \
         limit: 5/d}
  - {name: other, match: {path: /other}, limit: 9/d}",
    );
    let left = |path: &str| ruled.left(&format!("GET {path}"), &[]);
    assert_eq!(
        ["/login", "/LOGIN.json", "/login/x", "/logi"].map(left),
        [Some(8), Some(7), None, None]
    );
    assert_eq!(
        [
            "/reports/7.csv",
            "/reports/7.CSV;a",
            "/v2/7.x.json",
            "/reports/8.csv"
        ]
        .map(left),
        [4, 3, 2, 4].map(Some)
    );
    assert_eq!(
        ["/reports/.csv", "/reports/7.csv2", "/v/7.json"].map(left),
        [None; 3]
    );
}

#[test]
fn exceptions_leave_requests_out() {
    let ruled = Ruled::start(
        "rules:
  - name: all
    except:
      - {method: GET, path: [/healthz, /ready/, /static/**, /café]}
      - {host: inside.test}
      - {path: /Docs, case_sensitive: false}
    limit: 99/d",
    );
    for request in [
        "GET /healthz?a",
        "HEAD /healthz",
        "GET /ready/",
        "GET /static/a%20b/",
        "GET /static/a;v=1",
        "GET /caf%C3%A9",
        "PUT /DOCS",
    ] {
        assert_eq!(ruled.left(request, &[]), None, "{request}");
    }
    for request in [
        "POST /healthz",
        "GET /healthz?_method=PUT",
        "GET /healthz/",
        "GET /ready",
        "GET /HEALTHZ",
        "GET /static/../a",
        "GET /static/a#/../../b",
        "GET /static/.\t./a",
        "GET /static/%252e%252e/a",
        "GET /static/a%00",
        "GET /",
    ] {
        assert!(ruled.left(request, &[]).is_some(), "{request}");
    }
    assert_eq!(
        ruled.left("POST //a", &["X-Forwarded-Host: Inside.test:80"]),
        None
    );
    assert_eq!(
        ruled.server.client().get("/v1/rules").json()["rules"][0]["except"][1]["host"],
        json!(["inside.test"])
    );
}

#[test]
fn a_cdns_header_is_the_client_only_when_the_cdn_sent_it() {
    let ruled = Ruled::start(
        "client_ip_header: CF-Connecting-IP\ntrusted_proxies: 198.51.100.0/24\nrules: [{name: a, \
         limit: 9/d}]",
    );
    let left = |forwarded_for: &str, client: &str| {
        ruled
            .left(
                "GET /",
                &[
                    &format!("X-Forwarded-For: {forwarded_for}"),
                    &format!("CF-Connecting-IP: {client}"),
                ],
            )
            .unwrap()
    };
    assert_eq!(
        [1, 2, 3, 4, 5].map(|host| left("198.51.100.7", &format!("2001:db8::{host}"))),
        [8, 7, 6, 5, 4]
    );
    assert_eq!(
        ["192.0.2.1", "192.0.2.2"].map(|forged| left("198.51.100.7, 203.0.113.9", forged)),
        [8, 7]
    );
    assert_eq!(left("203.0.113.9, 198.51.100.7", "junk"), 6);
}

#[test]
fn the_wait_in_the_draft_header_is_that_of_retry_after() {
    let ruled = Ruled::start("rules: [{name: a, key: header:k, limit: {rate: 1/h, burst: 1}}]");
    ruled.visit("GET /", &["k: a"]);
    ruled
        .server
        .client()
        .post("/v1/record", json!({"rule": "a", "key": "b", "cost": 2}));
    let denied = ruled.visit("GET /", &["k: a", "k: b"]);
    assert_eq!(
        denied.header("ratelimit"),
        Some(&*format!(
            r#""a";r=0;t={}"#,
            denied.header("retry-after").unwrap()
        ))
    );
}

#[test]
fn a_control_byte_hides_no_header() {
    let ruled =
        Ruled::start("rules: [{name: a, key: [ip, cookie:sid], on_missing_key: skip, limit: 9/d}]");
    for (junk, left) in ["", "\x01", "\x7f", "\x0b"].into_iter().zip((0..9).rev()) {
        let headers = [
            format!("Cookie: sid=a; x={junk}"),
            format!("X-Forwarded-For: {junk}, 203.0.113.7"),
        ];
        assert_eq!(ruled.left("GET /", &[&headers[0], &headers[1]]), Some(left));
    }
}

#[test]
fn hosts_and_headers_match() {
    let ruled = Ruled::start(
        "rules: [{name: a, match: {host: [a.test, '*.b.test'], header: {X-Plan: [free, 1]}}, \
         limit: 9/d}]",
    );
    let matches = |host: &str, plan: &str| {
        ruled
            .left(
                "GET /",
                &[
                    &format!("X-Forwarded-Host: {host}"),
                    "x-plan: other",
                    &format!("x-plan: {plan}"),
                ],
            )
            .is_some()
    };
    assert!(matches("A.Test.:8443", "free") && matches("x.y.b.test", "1"));
    assert!(
        !matches("a.test", "paid") && !matches("b.test", "free") && !matches("xa.test", "free")
    );
}

#[test]
fn a_client_is_the_nearest_untrusted_address() {
    let ruled = Ruled::start(
        "trusted_proxies: [10.0.0.0/8]\nexempt: 192.0.2.0/28\nrules: [{name: a, limit: 9/d}]",
    );
    let left = |lines: &[&str]| {
        let lines: Vec<_> = lines
            .iter()
            .map(|line| format!("X-Forwarded-For: {line}"))
            .collect();
        ruled.left(
            "GET /",
            &lines.iter().map(String::as_str).collect::<Vec<_>>(),
        )
    };
    assert_eq!(left(&["203.0.113.7:40001"]), Some(8));
    assert_eq!(left(&["203.0.113.7:40002"]), Some(7));
    assert_eq!(left(&["192.0.2.1", "::ffff:203.0.113.7"]), Some(6));
    assert_eq!(
        left(&["1.1.1.1, 203.0.113.7, 10.1.1.1", "10.2.2.2"]),
        Some(5)
    );
    assert_eq!(
        (
            left(&["[2001:db8::7]:40001"]),
            left(&["2001:DB8::8"]),
            left(&["2001:db8:0:1::7"])
        ),
        (Some(8), Some(7), Some(8))
    );
    assert_eq!(left(&["192.0.2.1"]), None);
    let by_api = |key| {
        ruled
            .server
            .client()
            .post("/v1/check", json!({"rule": "a", "key": key}))
            .json()["remaining"]
            .clone()
    };
    assert_eq!(
        [
            by_api("203.0.113.7"),
            by_api("2001:db8::/64"),
            by_api("192.0.2.1"),
            by_api("user:1")
        ],
        [4, 6, 9, 8]
    );
}

#[test]
fn each_kind_of_key_reaches_the_same_usage_from_the_api() {
    let cases = [
        ("header:X-Key", "GET /u/1", json!("k|1")),
        (
            "query:api key",
            "GET /u/1?a=b&api+%6bey=%6B+1",
            json!("k 1"),
        ),
        ("cookie:sid", "GET /u/1", json!("c=1")),
        ("param:id", "GET /u/%41b", json!("aB")),
        (
            "[method, host, path]",
            "HEAD /u//X/?q",
            json!(["get", "a.test", "/u/x"]),
        ),
        ("[ip, param:id]", "GET /u/7", json!(["203.0.113.7", 7])),
        ("header:absent", "GET /u/1", json!({"ip": "203.0.113.7"})),
        ("global", "GET /u/1", json!(null)),
    ];
    let headers = [
        "x-key: k|1",
        "Cookie: a=b; sid=\"c%3D1\"",
        "X-Forwarded-Host: A.test:80",
        "X-Forwarded-For: 203.0.113.7",
    ];
    for (key, request, given) in cases {
        let ruled = Ruled::start(&format!(
            "rules:\n- name: a\n  match: {{path: '/u/{{id}}'}}\n  limit: 9/d\n  key: {key}"
        ));
        assert_eq!(ruled.left(request, &headers), Some(8), "{key}");
        assert_eq!(
            ruled
                .server
                .client()
                .post("/v1/check", json!({"rule": "a", "key": given}))
                .json()["remaining"],
            7,
            "{key}"
        );
    }
}

#[test]
fn no_value_lands_in_another_bucket() {
    let ruled = Ruled::start("rules: [{name: a, key: [header:a, header:b], limit: 9/d}]");
    let long = "x".repeat(60_000);
    let pairs = [
        ("x|s:y", "z"),
        ("x", "y|s:z"),
        ("x\\", "y"),
        ("127.0.0.1", "z"),
        ("ip:127.0.0.1", "z"),
        ("", "z"),
        (&long, "z"),
    ];
    for (a, b) in pairs {
        assert_eq!(
            ruled.left("GET /", &[&format!("a: {a}"), &format!("b: {b}")]),
            Some(8)
        );
    }
    let inline = json!({"key": "ip:127.0.0.1|s:z", "limit": {"rate": "9/d", "name": "a"}});
    assert_eq!(
        ruled.server.client().post("/v1/check", inline).json()["remaining"],
        8
    );
}

#[test]
fn missing_and_repeated_keys() {
    let ruled = Ruled::start(
        "rules:
  - {name: skip, match: {path: /skip}, key: query:k, on_missing_key: skip, limit: 9/d}
  - {name: deny, match: {path: /deny}, key: query:k, on_missing_key: deny, limit: 9/d}",
    );
    assert_eq!(ruled.left("GET /skip?k=", &[]), None);
    let refused = ruled.visit("GET /deny", &[]);
    assert_eq!((refused.status, refused.header("retry-after")), (429, None));
    assert_eq!(ruled.left("GET /deny?k=a&k=a", &[]), Some(8));
    assert_eq!(
        ruled
            .visit("GET /deny?k=b&k=a", &[])
            .header("ratelimit")
            .unwrap()
            .matches("r=")
            .count(),
        1
    );
    assert_eq!(
        (
            ruled.left("GET /deny?k=a", &[]),
            ruled.left("GET /deny?k=b", &[])
        ),
        (Some(6), Some(7))
    );
    assert_eq!(ruled.visit("GET /skip?k=1&k=2&k=3&k=4", &[]).status, 204);
    assert_eq!(
        ruled.visit("GET /skip?k=1&k=2&k=3&k=4&k=5", &[]).status,
        429
    );
}

#[test]
fn lists_overrides_costs_and_shadows() {
    let ruled = Ruled::start(
        "rules:
  - {name: api, key: header:k, limit: [4/h, 100/d], cost: 2, overrides: {partner: [50/h]}}
  - {name: trial, limit: 1/d, mode: shadow}",
    );
    let first = ruled.visit("GET /", &["k: a"]);
    assert_eq!(
        first.header("ratelimit-policy"),
        Some(r#""api-1h";q=4;w=3600, "api-1d";q=100;w=86400"#)
    );
    assert_eq!(ruled.visit("GET /", &["k: a"]).status, 204);
    assert_eq!(
        ruled.visit("GET /", &["k: a"]).json()["violated-policies"],
        json!(["api-1h"])
    );
    assert_eq!(ruled.left("GET /", &["k: partner"]), Some(48));

    let mut api = ruled.server.client();
    let results = api
        .post("/v1/peek", json!({"rule": "api", "key": "a"}))
        .json()["results"]
        .clone();
    assert_eq!(
        (&results[1]["name"], &results[1]["remaining"]),
        (&json!("api-1d"), &json!(96))
    );
    let shadow = api.post("/v1/check", json!({"rule": "trial", "key": "127.0.0.1"}));
    assert_eq!(
        (shadow.status, &shadow.json()["results"][0]["allowed"]),
        (200, &json!(false))
    );
    assert_eq!(
        api.post("/v1/check", json!({"rule": "nope", "key": "a"}))
            .status,
        404
    );
    assert_eq!(
        api.post("/v1/check", json!({"rule": "api", "key": ["a", "b"]}))
            .status,
        400
    );
    assert_eq!(
        (
            ruled.decisions("api", "allowed"),
            ruled.decisions("api", "denied")
        ),
        (3.0, 1.0)
    );
    assert_eq!(
        ruled
            .server
            .metric(r#"ratewell_shadow_denials_total{rule="trial"}"#),
        4.0
    );
}

#[test]
fn preflights_spend_no_quota_and_are_no_way_round() {
    let ruled = Ruled::start("rules: [{name: a, limit: 2/h}]");
    let preflight = || {
        ruled
            .visit(
                "OPTIONS /",
                &[
                    "Origin: https://a.test",
                    "Access-Control-Request-Method: POST",
                ],
            )
            .status
    };
    let rounds: Vec<_> = (0..3)
        .map(|_| (preflight(), ruled.visit("POST /", &[]).status))
        .collect();
    assert_eq!(rounds, [(204, 204), (204, 204), (204, 429)]);
    assert_eq!((0..30).filter(|_| preflight() == 204).count(), 17);
}

#[test]
fn a_rule_has_one_scope_on_both_stores_and_secrets_stay_secret() {
    let redis = Redis::start();
    for store in ["memory", &redis.url()] {
        let rules = "rules: [{name: a, match: {path: [/x, /y]}, key: header:k, limit: 4/h, \
                     overrides: {hunter3: 1/h}}]";
        let ruled = Ruled::with_flags(rules, &["--store", store, "--log-level", "debug"]);
        let visits = ["GET /x", "GET /y"]
            .repeat(4)
            .into_iter()
            .map(|request| ruled.visit(request, &["k: hunter2"]));
        assert_eq!(visits.filter(|reply| reply.status == 204).count(), 4);
        let (status, metrics) = (
            ruled.server.client().get("/v1/rules"),
            ruled.server.client().get("/metrics"),
        );
        let listed = &status.json()["rules"][0]["most_denied"];
        assert_eq!(
            *listed,
            json!([{"key": "***#f52fbd", "id": listed[0]["id"], "denials": 4, "estimate": false}])
        );
        assert!(
            ![
                status.body,
                metrics.body,
                ruled.server.process.output(),
                redis.keys().concat()
            ]
            .concat()
            .contains("hunter")
        );
    }
    // Stored names must never change. The hash is of "s:hunter2".
    assert_eq!(
        redis
            .keys()
            .iter()
            .map(|it| it.split_once("}:").unwrap().1)
            .collect::<Vec<_>>(),
        ["rule@a=ss/1h/60#fa07865522445e245dbcfcf5b8162141"]
    );
}

#[test]
fn whatever_a_gateway_forwards_gets_a_decision() {
    let ruled =
        Ruled::start("headers: draft-10\nrules: [{name: a, key: [path, header:k], limit: 0/h}]");
    let many: Vec<u8> = (0..10_000)
        .flat_map(|number| format!("h{number}: 1\r\n").into_bytes())
        .collect();
    let long = [b"X-Forwarded-Uri: /", &b"a/".repeat(500_000)[..], b"\r\n"].concat();
    for lines in [
        &many[..],
        &long,
        b"k: \xff\xfe\r\nX-Forwarded-Uri: /%zz%\xff\r\n",
        b"k: a\x7fb\r\nb\x01d: 1\r\n",
        b"X-Forwarded-For: ,x\r\n",
    ] {
        let reply = ruled.gateway().send_raw(
            &[
                b"GET /v1/forward-auth/nginx?a=%zz HTTP/1.1\r\n",
                lines,
                b"\r\n",
            ]
            .concat(),
        );
        assert_eq!(
            (
                reply.status,
                reply.header("x-ratewell-decision"),
                &*reply.body
            ),
            (403, Some("deny"), "")
        );
        assert_eq!(
            (
                reply.header("x-ratelimit-limit"),
                reply.header("ratelimit").is_some()
            ),
            (None, true)
        );
    }
    for route in ["/", "/metrics", "/v1/rules", "/v1/reset"] {
        assert_eq!(ruled.gateway().get(route).status, 404);
    }
    assert_eq!(ruled.server.client().get("/v1/forward-auth").status, 404);
}

#[test]
fn more_checks_than_a_store_takes_deny() {
    let rules = |mode: &str| {
        (0..65)
            .map(|number| format!("- {{name: r{number}, limit: 9/d, mode: {mode}}}\n"))
            .collect::<String>()
    };
    assert_eq!(
        Ruled::start(&format!("rules:\n{}", rules("enforce")))
            .visit("GET /", &[])
            .status,
        429
    );
    assert_eq!(
        Ruled::start(&format!("rules:\n{}", rules("shadow")))
            .visit("GET /", &[])
            .status,
        204
    );
}

#[test]
fn the_openapi_document_describes_what_the_server_answers() {
    let Ruled {
        server,
        folder: _folder,
    } = Ruled::start("rules: [{name: api, key: 'header:k', limit: 9/d}]");
    let document = server.client().get("/openapi.json").json();
    let paths = document["paths"].as_object().unwrap().iter();
    let routes = paths.flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .iter()
            .map(move |it| (path, it))
    });
    for (path, (method, operation)) in routes {
        let (mut path, mut body) = (path.clone(), json!({"key": "a", "limit": "9/d"}));
        let block = json!({"rule": "api", "key": "a", "blocked": true});
        match path.as_str() {
            "/v1/pause" => body["for"] = "1s".into(),
            "/v1/settle" | "/v1/renew" => {
                body = json!({"reservation": server.client().post("/v1/reserve", body).json()["reservation"]});
            }
            "/v1/usage" => body = json!({"rule": "api", "key": "a"}),
            "/v1/usage/all" => body = json!({"rule": "api"}),
            "/v1/grant" => {
                let limit = json!({"rate": "9/month", "name": "api"});
                body = json!({"key": "a", "limit": limit, "amount": 5, "id": 1});
            }
            "/v1/overrides" => body = block,
            "/v1/overrides/{id}" => {
                path = path.replace(
                    "{id}",
                    server.client().post("/v1/overrides", block).json()["id"]
                        .as_str()
                        .unwrap(),
                );
            }
            _ => {}
        }
        let reply = server
            .client()
            .send(&method.to_uppercase(), &path, &[], &body.to_string());
        assert_eq!(reply.status, 200, "{path}");
        let Some(named) =
            operation["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].as_str()
        else {
            continue;
        };
        let described = &document.pointer(&named[1..]).unwrap()["properties"];
        assert!(
            reply
                .json()
                .as_object()
                .unwrap()
                .keys()
                .all(|field| described.get(field).is_some()),
            "{path}"
        );
    }
    for reference in document.to_string().split("\"$ref\":\"#").skip(1) {
        assert!(
            document
                .pointer(reference.split('"').next().unwrap())
                .is_some(),
            "{reference}"
        );
    }
}
