//! Envoy's protocol and config format, through clients that have their own definitions of the
//! messages.

use std::fs;
use std::process::Command;

use envoy_types::pb::envoy::extensions::common::ratelimit::v3::RateLimitDescriptor as Descriptor;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::{
    Entry, RateLimitOverride,
};
use envoy_types::pb::envoy::service::ratelimit::v3::rate_limit_service_client::RateLimitServiceClient;
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use envoy_types::pb::google::protobuf::UInt64Value;
use envoy_types::pb::google::protobuf::value::Kind;
use serde_json::{Value, json};
use testkit::{Gateway, Redis, Server, eventually, free_port, program, repository};
use tonic::{Code, Status};

use crate::validate::validate;

pub(crate) const OK: i32 = 1;
pub(crate) const OVER: i32 = 2;

/// Windows of a year, so that none ends during a test.
const CONFIG: &str = "domain: api
descriptors:
  - {key: user, rate_limit: &two {unit: YEAR, requests_per_unit: 2}, detailed_metric: true, \
                      value_to_metric: true}
  - {key: user, value: vip, rate_limit: {unit: year, requests_per_unit: 50}}
  - {key: user, value: free}
  - {key: user, value: banned, rate_limit: {unit: second, requests_per_unit: 0}}
  - {key: user, value: root, rate_limit: {unlimited: true}}
  - {key: path, value: '/a/*/b*', rate_limit: {unit: year, requests_per_unit: 10}}
  - {key: path, value: '/a*', share_threshold: true, rate_limit: {unit: year, requests_per_unit: \
                      20}}
  - {key: path, value: /a/x/b, rate_limit: {unit: year, requests_per_unit: 30}}
  - {key: org, descriptors: [{key: team, rate_limit: *two}]}
  - {key: org, value: 7, descriptors: [{key: seat, rate_limit: *two}]}
  - {key: trial, shadow_mode: true, rate_limit: *two}
  - {key: base, rate_limit: {<<: *two, name: base}}
  - {key: boost, rate_limit: {unit: year, requests_per_unit: 9, replaces: [{name: base}]}}
  - {key: model, value: big, quota_mode: true, metadata: {use: big}, rate_limit: {unit: year, \
                      requests_per_unit: 1}}
  - {key: model, value: small, quota_mode: true, metadata: {use: small, n: [1, '2', true]}, \
                      rate_limit: *two}
  - {key: ours, rate_limit: {rate: 1/90min, algorithm: token-bucket, burst: 3}}
  - {key: unit, value: week, rate_limit: {unit: Week, requests_per_unit: 1}}
  - {key: unit, value: month, rate_limit: {unit: month, requests_per_unit: 1}}";

pub(crate) struct Rls {
    pub(crate) server: Server,
    folder: tempfile::TempDir,
    runtime: tokio::runtime::Runtime,
}

/// `key=value key=value`
pub(crate) fn descriptor(entries: &str) -> Descriptor {
    let entry = |text: &str| {
        text.split_once('=').map(|(key, value)| Entry {
            key: key.into(),
            value: value.into(),
        })
    };
    Descriptor {
        entries: entries.split(' ').filter_map(entry).collect(),
        ..Descriptor::default()
    }
}

pub(crate) fn codes(response: &RateLimitResponse) -> (i32, Vec<(i32, u32)>) {
    (
        response.overall_code,
        response
            .statuses
            .iter()
            .map(|it| (it.code, it.limit_remaining))
            .collect(),
    )
}

impl Rls {
    fn start(flags: &[&str]) -> Self {
        Self::with_config(CONFIG, flags)
    }

    pub(crate) fn with_config(config: &str, flags: &[&str]) -> Self {
        let folder = tempfile::TempDir::new().unwrap();
        for (name, content) in [
            ("api.yaml", config),
            ("other.yml", "domain: other"),
            (".hidden.yaml", "?"),
            ("README", "?"),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let own = [
            "--envoy-config",
            folder.path().to_str().unwrap(),
            "--gateway-listen",
            "127.0.0.1:0",
        ];
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        Self {
            server: crate::serve(&[&own, flags].concat()),
            folder,
            runtime,
        }
    }

    pub(crate) fn send(
        &self,
        domain: &str,
        descriptors: Vec<Descriptor>,
        hits_addend: u32,
    ) -> Result<RateLimitResponse, Status> {
        self.runtime.block_on(async {
            let channel = tonic::transport::Endpoint::new(format!(
                "http://127.0.0.1:{}",
                self.server.gateway_port()
            ));
            let mut client = RateLimitServiceClient::new(channel.unwrap().connect().await.unwrap());
            Ok(client
                .should_rate_limit(RateLimitRequest {
                    domain: domain.into(),
                    descriptors,
                    hits_addend,
                })
                .await?
                .into_inner())
        })
    }

    pub(crate) fn ask(&self, descriptors: &[&str]) -> RateLimitResponse {
        self.send(
            "api",
            descriptors.iter().map(|it| descriptor(it)).collect(),
            0,
        )
        .unwrap()
    }

    /// Nothing if no limit applies.
    fn left(&self, entries: &str) -> Option<u32> {
        let status = self.ask(&[entries]).statuses.remove(0);
        status.current_limit.map(|_| status.limit_remaining)
    }
}

fn on_both_stores(test: impl Fn(&Rls)) {
    let redis = Redis::start();
    ["memory", &redis.url()]
        .iter()
        .for_each(|store| test(&Rls::start(&["--store", store])));
    assert!(!redis.keys().is_empty() && !redis.keys().concat().contains("alice"));
}

#[test]
fn descriptors_match_as_upstream_matches_them() {
    on_both_stores(|rls| {
        let cases = [
            ("user=alice", Some(1)),
            ("user=alice", Some(0)),
            ("user=Alice", Some(1)),
            ("user=vip", Some(49)),
            ("user=free", None),
            ("User=alice", None),
            ("user=alice extra=1", None),
            ("", None),
            ("path=/a/x/b", Some(29)),
            ("path=/a/y/bc", Some(9)),
            ("path=/a//b", Some(9)),
            ("path=/a/b", Some(19)),
            ("path=/ab", Some(18)),
            ("path=/b", None),
            ("org=1", None),
            ("org=1 team=2", Some(1)),
            ("org=12 team=", Some(1)),
            ("org=7 team=2", None),
            ("org=7 seat=2", Some(1)),
        ];
        for (entries, left) in cases {
            assert_eq!(rls.left(entries), left, "{entries}");
        }
        assert_eq!(rls.left(&format!("user={}", "x".repeat(100_000))), Some(1));
        for domain in ["other", "unknown"] {
            assert_eq!(
                codes(&rls.send(domain, vec![descriptor("user=alice")], 0).unwrap()),
                (OK, vec![(OK, 0)])
            );
        }
        let page = rls.server.client().get("/metrics").body;
        assert!(
            page.contains(r#"{rule="envoy:api.user",outcome="allowed"} 4"#)
                && !page.contains("lice"),
            "{page}"
        );
    });
}

#[test]
fn stored_names_never_change() {
    let redis = Redis::start();
    Rls::start(&["--store", &redis.url()]).ask(&["user=vip"]);
    assert_eq!(
        redis.keys()[0].split_once("}:").unwrap().1,
        "envoy@7d75b4d85cc10531=fw/365d/clock:global"
    );
}

#[test]
fn modes_and_special_limits() {
    on_both_stores(|rls| {
        assert_eq!(
            codes(&rls.ask(&["user=root", "user=banned", "user=a"])),
            (OVER, vec![(OK, u32::MAX), (OVER, 0), (OK, 2)])
        );
        assert_eq!(
            codes(&rls.ask(&["user=a", "user=a"])),
            (OK, vec![(OK, 1), (OK, 0)])
        );
        assert_eq!(
            [(); 3].map(|()| codes(&rls.ask(&["trial=a"]))),
            [1, 0, 0].map(|left| (OK, vec![(OK, left)]))
        );
        assert_eq!(
            codes(&rls.ask(&["base=a", "boost=a"])),
            (OK, vec![(OK, 0), (OK, 8)])
        );
        assert_eq!(rls.left("base=a"), Some(1));

        let answers = [(); 3].map(|()| rls.ask(&["model=big", "model=small"]));
        assert_eq!(
            answers.each_ref().map(codes),
            [
                (OK, vec![(OK, 0), (OK, 1)]),
                (OK, vec![(OVER, 0), (OK, 0)]),
                (OVER, vec![(OVER, 0); 2])
            ]
        );
        let metadata = answers.map(|answer| format!("{:?}", answer.dynamic_metadata));
        assert!(
            metadata[0].contains("big") && metadata[1].contains("small") && metadata[2] == "None"
        );
        assert!(
            ["NumberValue(1.0)", "StringValue(\"2\")", "BoolValue(true)"]
                .iter()
                .all(|it| metadata[1].contains(it))
        );
    });
}

#[test]
fn costs_refunds_and_own_limits() {
    on_both_stores(|rls| {
        let send = |hits: Option<u64>, is_negative_hits, request_hits| {
            let own = Descriptor {
                hits_addend: hits.map(|value| UInt64Value { value }),
                is_negative_hits,
                ..descriptor("user=vip")
            };
            codes(&rls.send("api", vec![own], request_hits).unwrap()).1[0]
        };
        assert_eq!(
            [
                send(None, false, 10),
                send(Some(5), false, 10),
                send(Some(0), false, 10)
            ],
            [(OK, 40), (OK, 35), (OK, 35)]
        );
        assert_eq!(
            [
                send(None, false, 36),
                send(Some(3), true, 0),
                send(None, true, 99)
            ],
            [(OVER, 35), (OK, 38), (OK, 50)]
        );
        assert_eq!(
            [send(Some(u64::MAX), false, 0), send(Some(0), false, 0)],
            [(OVER, 0); 2]
        );

        let own = |domain, unit| {
            let limit = Some(RateLimitOverride {
                requests_per_unit: 7,
                unit,
            });
            rls.send(
                domain,
                vec![Descriptor {
                    limit,
                    ..descriptor("any=alice")
                }],
                0,
            )
            .map(|it| codes(&it).1[0].1)
        };
        assert_eq!(
            [
                own("api", 6),
                own("api", 6),
                own("other", 6),
                own("unknown", 6)
            ]
            .map(Result::unwrap),
            [6, 5, 6, 0]
        );
        assert_eq!(own("api", 0).unwrap_err().code(), Code::InvalidArgument);
    });
}

#[test]
fn statuses_and_headers() {
    on_both_stores(|rls| {
        let denial = [(); 4]
            .map(|()| rls.ask(&["ours=a"]))
            .into_iter()
            .last()
            .unwrap();
        let header = |name: &str| {
            &denial
                .response_headers_to_add
                .iter()
                .find(|it| it.key == name)
                .unwrap()
                .value
        };
        let wait = denial.statuses[0].duration_until_reset.unwrap();
        assert_eq!(
            (denial.overall_code, header("retry-after"), wait.nanos),
            (OVER, &wait.seconds.to_string(), 0)
        );
        assert_eq!(header("ratelimit-policy"), r#""ours";q=3;w=16200"#);

        let now = jiff::Timestamp::now().as_second();
        let statuses = rls
            .ask(&["unit=week", "unit=month", "base=a", "ours=b"])
            .statuses;
        let limits: Vec<_> = statuses
            .iter()
            .flat_map(|it| &it.current_limit)
            .map(|it| (it.unit, it.requests_per_unit, &*it.name))
            .collect();
        assert_eq!(limits, [(7, 1, ""), (5, 1, ""), (6, 2, "base"), (0, 1, "")]);
        for (status, days) in statuses.iter().zip([7, 30, 365]) {
            assert!(
                (now + status.duration_until_reset.unwrap().seconds + 60) % (days * 86_400) <= 120,
                "{days}"
            );
        }
    });
}

#[test]
fn bad_requests_get_clear_errors_and_a_dead_store_a_denial() {
    let rls = Rls::start(&[
        "--store",
        &format!("redis://127.0.0.1:{}", free_port()),
        "--on-store-failure",
        "deny",
    ]);
    let one = descriptor("user=a");
    let cases = [
        ("", vec![one.clone()], Code::InvalidArgument, "domain"),
        ("api", vec![], Code::InvalidArgument, "not 0"),
        ("api", vec![one; 65], Code::InvalidArgument, "1 to 64"),
        (
            "api",
            vec![descriptor(&format!("user={}", "x".repeat(5 << 20)))],
            Code::OutOfRange,
            "too large",
        ),
    ];
    for (domain, descriptors, code, cause) in cases {
        let error = rls.send(domain, descriptors, 0).unwrap_err();
        assert!(
            error.code() == code && error.message().contains(cause),
            "{error}"
        );
    }
    let denial = rls.ask(&["user=a"]);
    assert!(
        denial.overall_code == OVER
            && denial
                .response_headers_to_add
                .iter()
                .any(|it| it.key == "retry-after" && it.value == "1")
    );
    assert_eq!(rls.ask(&["user=root"]).overall_code, OK);
}

#[test]
fn a_folder_is_reloaded_and_keeps_its_usage() {
    let rls = Rls::start(&[]);
    assert_eq!(rls.left("user=vip"), Some(49));
    fs::write(
        rls.folder.path().join("api.yaml"),
        CONFIG.replace("50", "80"),
    )
    .unwrap();
    eventually("it reloads", || {
        rls.server.process.output().contains("reloaded")
    });
    fs::write(rls.folder.path().join("copy.yaml"), "domain: api").unwrap();
    eventually("the clash is logged", || {
        rls.server
            .process
            .output()
            .contains("copy.yaml:1:9: duplicate domain")
    });
    assert_eq!(rls.left("user=vip"), Some(78));
    assert!(
        crate::failure(crate::ratewell(&["validate"]).arg(rls.folder.path()))
            .contains("duplicate domain")
    );
}

#[test]
fn each_kind_of_invalid_config_is_named() {
    assert_eq!(
        validate(CONFIG),
        (true, "r.yaml is valid: 17 limits in 1 domain\n".into())
    );
    let cases = [
        ("{value: a}", "no key"),
        ("{key: a}, {key: a, value: ''}", "duplicate descriptor"),
        ("{key: a, ratelimit: {}}", "did you mean \"rate_limit\""),
        (
            "{key: a, rate_limit: {requests_per_unit: 1}}",
            "unit is missing",
        ),
        (
            "{key: a, rate_limit: {unit: minutes, requests_per_unit: 1}}",
            "did you mean \"minute\"",
        ),
        (
            "{key: a, rate_limit: {unit: day, requests_per_unit: -1}}",
            "whole number",
        ),
        (
            "{key: a, rate_limit: {unit: day, unlimited: true}}",
            "unlimited",
        ),
        ("{key: a, rate_limit: {unit: day, rate: 1/s}}", "not both"),
        (
            "{key: a, rate_limit: {rate: 1/s, algorithm: sliding-log, burst: 2}}",
            "burst is for",
        ),
        (
            "{key: a, rate_limit: {rate: 1/s, replaces: [{name: ''}]}}",
            "empty name",
        ),
        (
            "{key: a, rate_limit: {rate: 1/s, name: n, replaces: [{name: n}]}}",
            "own name",
        ),
        ("{key: a, value: b, share_threshold: true}", "wildcard"),
        ("{key: a, shadow_mode: maybe}", "true or false"),
        ("{key: a, metadata: [1]}", "map"),
        ("a", "map"),
    ];
    for (descriptors, cause) in cases {
        let (valid, said) = validate(format!("domain: d\ndescriptors: [{descriptors}]"));
        assert!(
            !valid && said.contains("r.yaml:2:") && said.contains(cause),
            "{descriptors}: {said}"
        );
    }
    assert!(
        ["domain: ''", "descriptors: []"]
            .iter()
            .all(|file| validate(file).1.contains("domain is missing"))
    );
    let (valid, said) =
        validate("domain: d\ndescriptors: [{key: a, rate_limit: {rate: 1/s, shadow_mode: true}}]");
    assert!(validate("domain: ${DOMAIN}").1.contains("no variables"));
    assert!(valid && said.contains("shadow_mode means nothing in rate_limit"));
}

#[test]
#[ignore = "needs grpcurl; scripts/test --full runs it"]
fn grpcurl_finds_and_calls_the_service_by_reflection() {
    let rls = Rls::start(&[]);
    let grpcurl = |data: Value, verb: &str| {
        let address = format!("127.0.0.1:{}", rls.server.gateway_port());
        let output = Command::new(program("grpcurl"))
            .env_clear()
            .args(["-plaintext", "-d", &data.to_string(), &address, verb])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(grpcurl(json!({}), "list").contains("envoy.service.ratelimit.v3.RateLimitService\n"));
    assert!(
        grpcurl(
            json!({"service": "ratelimit"}),
            "grpc.health.v1.Health/Check"
        )
        .contains("\"SERVING\"")
    );
    let request = json!({"domain": "api", "descriptors": [{"entries": [{"key": "model", "value": "small"}], "hitsAddend": 2}]});
    let [first, second] = [(); 2].map(|()| {
        serde_json::from_str::<Value>(&grpcurl(
            request.clone(),
            "envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
        ))
        .unwrap()
    });
    assert_eq!(
        first["statuses"][0]["currentLimit"],
        json!({"requestsPerUnit": 2, "unit": "YEAR"})
    );
    assert_eq!(
        [
            &first["overallCode"],
            &first["dynamicMetadata"]["metadata"]["use"],
            &second["overallCode"]
        ],
        ["OK", "small", "OVER_LIMIT"]
    );
}

#[test]
#[ignore = "needs Envoy; scripts/test --full runs it"]
fn a_real_envoy_limits_a_key_that_is_not_utf8_too() {
    let limits = repository().join("deploy/envoy/limits.yaml");
    let mut server = crate::serve(&[
        "--envoy-config",
        limits.to_str().unwrap(),
        "--gateway-listen",
        "127.0.0.1:0",
    ]);
    let envoy = Gateway::envoy(server.gateway_port(), "envoy");
    let get = |key: &[u8]| {
        envoy.client().send_raw(
            &[
                b"GET / HTTP/1.1\r\nHost: a\r\nx-api-key: ",
                key,
                b"\r\n\r\n",
            ]
            .concat(),
        )
    };
    for key in [&b"plain"[..], b"\xff\xfe"] {
        for left in (0..10).rev() {
            let allowed = get(key);
            assert_eq!(
                (allowed.status, allowed.header("x-ratelimit-remaining")),
                (200, Some(&*left.to_string()))
            );
        }
        let denied = get(key);
        assert!(
            denied.status == 429
                && (1..=36).contains(&denied.header("retry-after").unwrap().parse().unwrap())
        );
    }
    assert_eq!(
        envoy
            .client()
            .get("/own-headers")
            .header("x-ratelimit-limit"),
        Some("600")
    );
    server.process.stop();
    assert_eq!(get(b"plain").status, 200);
}

#[test]
fn metadata_and_names_with_several_descriptors() {
    let config = "domain: api
descriptors:
  - {key: m, value: a, metadata: {route: {a: 1, both: a}}, rate_limit: {unit: year, \
                  requests_per_unit: 1}}
  - {key: m, value: b, metadata: {route: {b: 2, both: b}}, rate_limit: {unit: year, \
                  requests_per_unit: 2}}
  - {key: m, value: free, metadata: {free: true}, rate_limit: {unlimited: true, unit: ''}}
  - {key: quota, quota_mode: true, rate_limit: {unit: year, requests_per_unit: 1}}
  - {key: trial, quota_mode: true, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: \
                  1}}";
    let rls = Rls::with_config(config, &[]);
    let answer = rls.ask(&["m=free", "m=a", "m=b"]);
    let map = |value: &Option<Kind>| match value {
        Some(Kind::StructValue(map)) => map.fields.clone(),
        other => panic!("{other:?}"),
    };
    let metadata = map(&answer.dynamic_metadata.unwrap().fields["metadata"].kind);
    let route = map(&metadata["route"].kind);
    assert_eq!(
        (metadata.len(), route.len(), &route["both"].kind),
        (1, 3, &Some(Kind::StringValue("a".into())))
    );
    let policy = answer
        .response_headers_to_add
        .iter()
        .find(|it| it.key == "ratelimit-policy")
        .unwrap();
    assert_eq!(policy.value, r#""m";q=1;w=31536000, "m~2";q=2;w=31536000"#);

    // A quota in shadow mode is never over, so the quotas are never all over.
    let answers = [(); 2].map(|()| codes(&rls.ask(&["quota=a", "trial=a"])));
    assert_eq!(
        answers,
        [(OK, vec![(OK, 0); 2]), (OK, vec![(OVER, 0), (OK, 0)])]
    );
    assert_eq!(rls.ask(&["quota=a"]).overall_code, OVER);
}
