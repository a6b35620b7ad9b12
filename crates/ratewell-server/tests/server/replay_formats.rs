//! The formats and wrappers that `ratewell replay` reads. The logs in tests/logs are made up.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{program, repository};

use crate::replay::{Run, gzip, replay};

const BY_ADDRESS: &[u8] =
    b"trusted_proxies: 192.0.2.0/24\nrules: [{name: a, limit: {rate: 2/min, algorithm: sliding-log}}]";

type Wrap<'a> = &'a dyn Fn(&str) -> String;

fn sample(name: &str) -> Vec<u8> {
    fs::read(
        repository()
            .join("crates/ratewell-server/tests/logs")
            .join(name),
    )
    .unwrap()
}

fn example_log() -> String {
    fs::read_to_string(repository().join("examples/access.log")).unwrap()
}

#[track_caller]
fn assert_refused(run: &Run, causes: &[&str]) {
    assert!(
        !run.succeeded && causes.iter().all(|cause| run.err.contains(cause)),
        "{causes:?}: {}",
        run.err
    );
}

#[test]
fn every_sample_gives_its_figures() {
    let instant = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    for expected in serde_json::from_slice::<Vec<Value>>(&sample("expected.json")).unwrap() {
        let name = expected["file"].as_str().unwrap();
        let run = replay(&[&sample(name), BY_ADDRESS], "0 --rules 1 --json");
        if name == "archive.tar.gz" {
            assert_refused(&run, &["a tar archive", "tar -xf"]);
            continue;
        }
        let report = run.json();
        assert_eq!(
            [
                &report["requests"],
                &report["rules"][0]["keys"],
                &report["denied"],
                &report["warnings"]
            ],
            [
                &expected["requests"],
                &expected["clients"],
                &expected["denied"],
                &json!([])
            ],
            "{name}"
        );
        assert_eq!(
            [&report["from"], &report["to"]].map(instant),
            [&expected["first"], &expected["last"]].map(instant)
        );
    }
}

#[test]
fn the_example_log_reads_the_same_under_every_wrapper() {
    const TIME: &str = "2031-01-01T00:00:00.000000001Z";
    let prefixes = [
        &format!("{TIME} stdout F "),
        &format!("{TIME} "),
        &format!("[pod/front-1/nginx] {TIME} "),
        "front-6c9d-k2x7p nginx ",
        "web-1  | ",
        "Sep  9 06:35:45 10.0.0.1 nginx: ",
        "<190>Sep 19 06:35:45 edge1.example.com nginx[812]: ",
        &format!("<190>1 {TIME} 10.0.0.1 nginx - - - "),
        &format!("<190>1 {TIME} edge1 nginx 7 - [meta a=\"1.1.1.1\"][b c=\"d\"] \u{feff}"),
        "2031-01-01T00:00:00+0100 edge1 docker/web[7]: ",
        "[ 8123.456789] edge1 nginx[7]: ",
        "/var/log/nginx/access.log:12:",
        "/var/log/nginx/access.log:",
        "2345:",
    ];
    let in_quotes = |line: &str| format!("\"{}\"", line.replace('"', "\"\""));
    let docker = |line: &str| {
        json!({"log": format!("{line}\n"), "stream": "stdout", "time": TIME}).to_string()
    };
    let fields: [(&str, Wrap); 8] = [
        ("", &docker),
        ("", &|line| {
            json!({"MESSAGE": line, "__REALTIME_TIMESTAMP": "1924992000000000"}).to_string()
        }),
        ("", &|line| {
            json!({"_source": {"@timestamp": TIME, "ip": "10.0.0.1", "message": line}}).to_string()
        }),
        ("", &|line| json!({"textPayload": docker(line)}).to_string()),
        ("", &|line| {
            format!(
                "{TIME} stdout P {}\n{TIME} stdout F {}",
                &line[..20],
                &line[20..]
            )
        }),
        ("Date;Host;IP;Message\n", &|line| {
            format!("{TIME};edge1;10.0.0.1;{}", in_quotes(line))
        }),
        ("_time,_raw\n", &|line| {
            format!(
                "{TIME},{}",
                in_quotes(&format!("Sep 19 06:35:45 edge1 nginx: {line}"))
            )
        }),
        ("message\n", &in_quotes),
    ];
    let log = example_log();
    let wrapped = |wrap: Wrap| {
        log.lines()
            .map(|line| wrap(line) + "\n")
            .collect::<String>()
    };
    let logs = prefixes
        .iter()
        .map(|prefix| wrapped(&|line| format!("{prefix}{line}")));
    let rules = fs::read(repository().join("examples/rules.yaml")).unwrap();
    let figures = |log: &str| {
        let mut report = replay(&[log.as_bytes(), &rules], "0 --rules 1 --json").json();
        assert_eq!(
            report["files"].take()[0]["readings"][0]["host"],
            Value::Null,
            "{}",
            &log[..200]
        );
        report
    };
    let expected = figures(&log);
    for log in logs.chain(
        fields
            .iter()
            .map(|(header, wrap)| format!("{header}{}", wrapped(wrap))),
    ) {
        assert_eq!(figures(&log), expected, "{}", &log[..300]);
    }
}

/// Each is one request: at 09:00:01, from 203.0.113.7, to POST a.test/login?user=ann, with the
/// agent `a b`.
const ONE_REQUEST: [(&str, &str); 19] = [
    (
        "combined",
        r#"a.test:443 192.0.2.1 - - [25/Dec/2026:09:00:01 +0000] "POST /login?user=ann HTTP/1.1" 200 3 "-" "a b" "203.0.113.7""#,
    ),
    (
        "combined",
        r#"Dec 25 09:00:02 lb httpd: a.test:80 "6.6.6.6, 203.0.113.7,192.0.2.1" - ann lee [25/Dec/2026:09:00:01 +0000] "POST /login?user=ann HTTP/1.1" 200 3 "-" "a b""#,
    ),
    (
        "envoy",
        r#"[2026-12-25T09:00:01.000Z] "POST /login?user=ann HTTP/2" 429 RL 0 0 0 - "6.6.6.6,203.0.113.7, 192.0.2.1" "a b" "id" "a.test" "-""#,
    ),
    (
        "envoy",
        r#"[2026-12-25T09:00:01.000Z] "POST /login?user=ann HTTP/1.1" 200 - via_upstream - "-" 0 135 4 4 "-" "a b" "id" "a.test" "10.4.0.9:80" inbound|80|| 127.0.0.6:4185 10.4.0.9:80 203.0.113.7:37652 outbound_.80_._.a default"#,
    ),
    (
        "envoy",
        r#"[2026-12-25T09:00:01.000Z] "POST /login?user=ann HTTP/1.1" 503 UF "-" "TLS error: 268" 0 91 4 - "203.0.113.7" "a b" "id" "a.test" "10.4.0.9:80" outbound|80||a - 10.4.0.2:80 192.0.2.1:5 - -"#,
    ),
    (
        "alb",
        r#"h2 2026-12-25T09:00:09.000000Z app/a/1 203.0.113.7:5 - -1 -1 -1 503 - 34 366 "POST https://a.test:443/login?user=ann HTTP/2.0" "a b" X TLSv1.2 - "Root=1" "a.test" "-" 0 2026-12-25T09:00:01.000000Z "forward" "-" "-" "-" "-" "-" "-" TID_1"#,
    ),
    (
        "alb",
        r#"2026-12-25T09:00:01.000000Z classic 203.0.113.7:5 10.0.0.1:80 0.1 0.1 0.1 200 200 0 29 "POST http://a.test:80/login?user=ann HTTP/1.1" "a b" - -"#,
    ),
    (
        "w3c",
        "#Version: 1.0\n#Fields: date time c-ip cs-method cs(Host) cs-uri-stem cs(User-Agent) cs-uri-query x-host-header x-forwarded-for\n2026-12-25\t09:00:01\t192.0.2.1\tPOST\td1.cloudfront.net\t/login\ta%20b\tuser=ann\ta.test\t6.6.6.6,%20203.0.113.7",
    ),
    (
        "w3c",
        "#Fields: date time s-ip\n#Software: IIS\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query c-ip cs(User-Agent) cs-host\n2026-12-25 09:00:01 10.0.0.1 POST /login user=ann 203.0.113.7 a+b a.test",
    ),
    (
        "json-log",
        r#"{"msec":"1798189201.000","remote_addr":"192.0.2.1","http_x_forwarded_for":"203.0.113.7","request_method":"POST","uri":"/login","args":"user=ann","host":"a.test","http_user_agent":"a b"}"#,
    ),
    (
        "json-log",
        r#"2026-12-25T09:00:02Z stdout F {"start_time":"2026-12-25T09:00:01Z","method":"POST","path":"/login?user=ann","authority":"a.test","x_forwarded_for":"6.6.6.6,203.0.113.7","user_agent":"a b"}"#,
    ),
    (
        "json-log",
        r#"[{"EdgeStartTimestamp":1798189201000000000,"ClientIP":"203.0.113.7","ClientRequestMethod":"POST","ClientRequestHost":"a.test","ClientRequestURI":"/login?user=ann","ClientRequestUserAgent":"a b"}]"#,
    ),
    (
        "json-log",
        r#"{"timestamp":"2026-12-25T09:00:01Z","httpRequest":{"remoteIp":"203.0.113.7:80","requestMethod":"POST","requestUrl":"https://a.test/login?user=ann","userAgent":"a b"}}"#,
    ),
    (
        "json-log",
        r#"{"_source":{"@timestamp":"2026-12-25T09:00:01Z","host":{"name":"edge1","ip":["10.0.0.1"]},"source":{"ip":"203.0.113.7"},"http":{"request":{"method":"POST"}},"url":{"domain":"a.test","path":"/login","query":"user=ann"},"user_agent":{"original":"a b"},"message":"done"}}"#,
    ),
    (
        "json-log",
        r#"{"log":"{\"time_iso8601\":\"2026-12-25T10:00:01+01:00\",\"remote_addr\":\"203.0.113.7\",\"request\":\"POST /login?user=ann HTTP/1.1\",\"http_host\":\"a.test\",\"http_user_agent\":\"a b\"}\n","time":"2031-01-01T00:00:00Z"}"#,
    ),
    (
        "caddy",
        r#"{"ts":1798189201,"msg":"handled request","request":{"remote_ip":"203.0.113.7","method":"POST","host":"a.test","uri":"/login?user=ann","headers":{"User-Agent":["a b"]}}}"#,
    ),
    (
        "traefik",
        r#"{"ClientHost":"203.0.113.7, 192.0.2.1","RequestMethod":"POST","RequestHost":"a.test","RequestPath":"/login?user=ann","request_User-Agent":"a b","StartUTC":"2026-12-25T09:00:01Z","time":"2026-12-25T09:00:09Z"}"#,
    ),
    (
        "csv-log",
        "Export, December\n\nDate;Time;Client IP;Method;URL;User-Agent\n25.12.2026;9:00:01;203.0.113.7;POST;https://a.test/login?user=ann;a b",
    ),
    (
        "csv-log",
        "@timestamp,source.ip,http.request.method,url.full,user_agent.original\n\"Dec 25, 2026 @ 09:00:01.000\",203.0.113.7,POST,http://a.test/login?user=ann,a b",
    ),
];

#[test]
fn each_vendors_variants_reach_the_rules_whole() {
    let rules = b"trusted_proxies: 192.0.2.0/24
rules:
  - {name: a, match: {method: POST, host: a.test, path: /login}, key: [ip, query:user, header:user-agent], limit: 99/d}";
    let logs: Vec<_> = ONE_REQUEST.iter().map(|(_, log)| log.as_bytes()).collect();
    let names: Vec<_> = (1..=logs.len()).map(|nth| nth.to_string()).collect();
    let report = replay(
        &[&[&rules[..]], &logs[..]].concat(),
        &format!("{} --rules 0 --json", names.join(" ")),
    )
    .json();
    for ((format, log), file) in ONE_REQUEST.iter().zip(report["files"].as_array().unwrap()) {
        let reading = &file["readings"][0];
        assert_eq!(
            ["format", "time", "client", "path"].map(|field| reading[field].as_str().unwrap()),
            [format, "2026-12-25T09:00:01Z", "203.0.113.7", "/login"],
            "{log}"
        );
    }
    let rule = &report["rules"][0];
    assert_eq!(
        [&rule["requests"], &rule["keys"], &report["warnings"]],
        [&json!(logs.len()), &json!(1), &json!([])]
    );
}

#[test]
fn haproxy_has_addresses_without_brackets_and_lines_without_requests() {
    let log = r#"<134>Dec 25 09:00:01 lb haproxy[7]: 2001:db8::7:4000 [25/Dec/2026:09:00:01.250] web~ app/a 0/0/1/6/7 200 9 - - ---- 4/4/1/1/0 0/0 {a.test|x #22y} {} "GET https://a.test/a HTTP/2.0" 0/0/0/0/0 a.test/TLSv1.3/X
203.0.113.7:5 [25/Dec/2026:09:00:02.000] web web/<NOSRV> -1/-1/-1/-1/0 400 0 - - CR-- 1/1/0/0/0 0/0 "<BADREQ>"
203.0.113.7:5 [25/Dec/2026:09:00:03.000] web/1: SSL handshake failure"#;
    let file = &replay(&[log.as_bytes()], "0 --limit 1/s --json").json()["files"][0];
    let reading = &file["readings"][0];
    assert_eq!(
        ["format", "time", "client", "host", "path"].map(|field| reading[field].as_str().unwrap()),
        [
            "haproxy",
            "2026-12-25T09:00:01.25Z",
            "2001:db8::7",
            "a.test",
            "/a"
        ]
    );
    assert_eq!([&file["requests"], &file["skipped"]], [1, 2]);
}

#[test]
fn a_line_that_docker_split_is_joined() {
    let line = format!(
        r#"::1 - - [25/Dec/2026:09:00:01 +0000] "GET /{} HTTP/1.1" 200 3"#,
        "a".repeat(20_000)
    ) + "\n";
    let log = format!(
        "{}\n{}",
        json!({"log": line[..16_384]}),
        json!({"log": line[16_384..]})
    );
    let report = replay(&[log.as_bytes()], "0 --limit 1/s --json").json();
    assert_eq!([&report["requests"], &report["skipped"]], [1, 0]);
}

#[test]
fn a_doubtful_client_is_never_counted_in_silence() {
    let combined =
        |head: &str| format!(r#"{head} [25/Dec/2026:09:00:01 +0000] "GET / HTTP/1.1" 200 3"#);
    let run = |log: &str, flags: &str| replay(&[log.as_bytes()], &format!("0 --limit 1/s{flags}"));
    for log in [
        &combined("2026-12-25T09:00:01.5Z - -"),
        &combined("front-6c9d nginx - - -"),
        r#"[2026-12-25T09:00:01Z] "GET / HTTP/2" 200 - 0 0 0 - "-" "a" "id" "a.test" "10.0.0.1:80""#,
        r#"{"time":1798189201,"client":"ios"}"#,
    ] {
        assert_refused(&run(log, ""), &["is no address or host name"]);
    }
    assert_refused(&run(r#"{"time":0.25,"ip":"::1"}"#, ""), &["--field time="]);
    assert_refused(
        &run(r#"{"time":1798189201,"ip":"10.0.0.1","log":"started"}"#, ""),
        &["no known format"],
    );
    for (log, flags, warning) in [
        (&*combined("a3f9c2 - -"), "", "such as \"a3f9c2\""),
        (
            r#"{"time":1798189201,"client":"ios"}"#,
            " --field client=client",
            "such as \"ios\"",
        ),
        (
            &combined("203.0.113.7, 192.0.2.1 - -"),
            "",
            "such as 192.0.2.1; if that is your proxy",
        ),
        (
            r#"{"time":1798189201,"ip":"10.0.0.1","xff":"203.0.113.7"}"#,
            "",
            "such as 10.0.0.1; if that is your proxy",
        ),
    ] {
        let run = run(log, flags);
        assert!(
            run.succeeded && run.err.contains(warning),
            "{log}: {}",
            run.err
        );
    }
    for (head, flags) in [
        ("pod web crawler.example.com - -", ""),
        (
            "203.0.113.7, 192.0.2.1 - -",
            " --trusted-proxies ::1,192.0.2.0/24",
        ),
    ] {
        let run = run(&combined(head), flags);
        assert!(
            run.err.is_empty()
                && (run.out.contains("client crawler.") || run.out.contains("client 203.")),
            "{head}"
        );
    }
}

#[test]
fn other_fields_are_listed_and_can_be_named() {
    let rules = b"rules: [{name: a, match: {path: /a}, key: 'header:x-api-key', limit: 1/min}]";
    let csv =
        "Usage, December\nWhen,Who.Addr,Route,Token\n1798189201,::1,/a,k\n1798189202,::2,/a,k";
    let json = r#"{"When":1798189201,"Who":{"Addr":"::1"},"Route":"/a","Token":"k"}
{"When":1798189202,"Who":{"Addr":"::2"},"Route":"/a","Token":"k"}"#;
    for log in [csv, json] {
        let run = |flags: &str| replay(&[log.as_bytes(), rules], &format!("0 --rules 1{flags}"));
        assert_refused(
            &run(""),
            &["When, Who.Addr, Route, Token", "--field client=NAME"],
        );
        assert_refused(
            &run(" --field time=When --field client=src"),
            &["no field \"src\"", "Who.Addr"],
        );
        assert_refused(&run(" --field clinet=a"), &["clinet", "client"]);
        let named = " --field time=when --field client=who.addr --field path=Route --field \
                     header:x-api-key=Token";
        let read = run(named);
        assert!(
            read.out
                .contains("with client=Who.Addr, path=Route, time=When."),
            "{}{}",
            read.out,
            read.err
        );
        assert!(
            read.out.contains("1 (50.0%) denied") && read.err.is_empty(),
            "{}{}",
            read.out,
            read.err
        );
        assert!(
            run(&format!("{named} --field cost=units"))
                .err
                .contains("no line has the field \"units\"")
        );
    }
    let joined = replay(
        &[b"time,key,cost\n1,a,2\ncost,time,key\n3,2,a"],
        "0 --limit 9/min --decisions",
    );
    assert_eq!(joined.column("used"), json!([2, 5]));
}

#[test]
fn a_log_that_runs_newest_first_is_decided_as_the_sorted_one() {
    // Four rows a second, whose costs make their order matter.
    for rows in [40, 4_000] {
        let mut lines: Vec<_> = (0..rows)
            .map(|nth| format!("{},k{},{}\n", 1_798_189_200 + nth / 4, nth % 2, nth % 7))
            .collect();
        let decided = |lines: &[String]| {
            let run = replay(
                &[format!("time,key,cost\n{}", lines.concat()).as_bytes()],
                "- --limit 9/3s --decisions",
            );
            (
                run.column("time"),
                run.column("allowed"),
                run.column("used"),
                run.err,
            )
        };
        let sorted = decided(&lines);
        lines.reverse();
        assert_eq!(decided(&lines), sorted);
    }
    let run = replay(&[&sample("newest-first.csv")], "0 --limit 1/s");
    assert!(
        run.out
            .contains("Read as events in CSV, newest first, with key=key, time=time."),
        "{}",
        run.out
    );
}

#[test]
fn what_must_be_unpacked_is_named_with_its_command() {
    let packed = |tool: &str, flags: &[&str]| {
        Command::new(program(tool))
            .args(flags)
            .arg("access.log")
            .current_dir(repository().join("examples"))
            .output()
            .unwrap()
            .stdout
    };
    let object = json!({"time": 1_798_189_201, "ip": "::1"});
    let long_array = Value::from(vec![object.clone(); 40_000]).to_string();
    for (content, causes) in [
        (packed("bzip2", &["-c"]), ["bzip2", "bzip2 -dc"]),
        (packed("xz", &["-c"]), ["xz", "xz -dc"]),
        (packed("zip", &["-q", "-"]), ["a zip archive", "unzip"]),
        (packed("tar", &["-c"]), ["a tar archive", "tar -xf"]),
        (
            json!([object, object]).to_string().into(),
            ["a JSON array", "jq -c '.[]'"],
        ),
        (long_array.into(), ["a JSON array", "jq -c '.[]'"]),
        (
            format!("{:#}", json!([object])).into(),
            ["a JSON array", "jq -c '.[]'"],
        ),
        (
            format!("{:#}", json!([object, object])).into(),
            ["a JSON array", "jq -c '.[]'"],
        ),
        (
            "[{\"time\": 1798189201,\n\"ip\": \"::1\"},\n{\"time\": 1798189201,\n\"ip\": \"::1\"}]"
                .into(),
            ["a JSON array", "jq -c '.[]'"],
        ),
        (
            "time:25/Dec/2026:09:00:01 +0000|ip:::1|status:200".into(),
            ["name:value", "escape=json"],
        ),
        (
            "time:1798189201\thost:192.0.2.1".into(),
            ["name:value", "escape=json"],
        ),
        (
            "time=1798189201 ip=192.0.2.1".into(),
            ["name=value", "escape=json"],
        ),
        (
            format!("{object:#}").into(),
            ["JSON over several lines", "jq -c ."],
        ),
    ] {
        assert_refused(&replay(&[&content], "0 --limit 1/s"), &causes);
    }
    let one_a_line = format!("[\n{object},\n{object}\n]");
    let zstd = sample("compressed.log.zst");
    for (content, requests) in [
        (one_a_line.into(), 2),
        (zstd.repeat(2), 28),
        (gzip(&zstd), 14),
    ] {
        let report = replay(&[&content], "0 --limit 1/s --json").json();
        assert_eq!([&report["requests"], &report["skipped"]], [requests, 0]);
    }
    assert_refused(
        &replay(&[&zstd[..zstd.len() - 9]], "0 --limit 1/s"),
        &["cannot read 0"],
    );
}

#[test]
fn a_log_that_would_mislead_gets_a_warning() {
    let log =
        |line: &dyn Fn(u32) -> String| (0..120).map(|nth| line(nth) + "\n").collect::<String>();
    let at = |nth: u32| 1_798_189_200 + nth;
    let behind_cdn = |nth| json!({"time": at(nth), "ip": format!("192.0.2.{nth}"), "cf-connecting-ip": "203.0.113.7"});
    for (log, args, warning) in [
        (
            log(&|nth| behind_cdn(nth).to_string()),
            "0",
            "120 requests counted under an address that forwarded",
        ),
        (
            log(&|nth| json!({"time": at(nth), "ip": "10.0.0.1"}).to_string()),
            "0",
            "a few private addresses",
        ),
        (
            log(&|nth| json!({"time": at(nth / 60 * 60), "key": "a"}).to_string()),
            "0",
            "a multiple of 60 s",
        ),
        (
            log(&|nth| json!({"time": at(nth), "key": "a"}).to_string()),
            "0 ./0",
            "given twice",
        ),
        (
            "time,key\n0,a\n200,a\n400,a\n100,a".into(),
            "0",
            "raise --reorder-window to 300s",
        ),
    ] {
        let run = replay(&[log.as_bytes()], &format!("{args} --limit 1/s"));
        assert!(
            run.err.contains(warning) && run.err.lines().count() == 1,
            "{warning}: {}",
            run.err
        );
    }
}

#[test]
fn what_shippers_do_to_lines_is_undone_or_refused() {
    let line =
        r#"203.0.113.7 a.test - - [25/Dec/2026:09:00:01 +0000] "GET / HTTP/1.1" 200 3 "-" "a""#;
    let late_stamp = "2026-12-25T09:00:30Z";
    for (log, requests) in [
        (format!("Dec 25 09:00:01 edge1 nginx: message repeated 40 times: [ {line}]"), 40),
        (
            json!({"@timestamp": late_stamp, "time_local": "25/Dec/2026:09:00:01", "ip.keyword": "203.0.113.7"})
                .to_string(),
            1,
        ),
        (
            json!({"time": 1_798_189_201, "message": json!({"ip": "203.0.113.7", "cost": "?"}).to_string()})
                .to_string(),
            1,
        ),
        ("#Fields: date time c-ip X-Forwarded-For\n2026-12-25 09:00:01 192.0.2.1 203.0.113.7,+192.0.2.2".into(), 1),
    ] {
        let report = replay(&[log.as_bytes(), BY_ADDRESS], "0 --rules 1 --json --field cost=").json();
        assert_eq!(
            json!([
                report["requests"],
                report["from"],
                report["files"][0]["readings"][0]["client"],
                report["warnings"]
            ]),
            json!([requests, "2026-12-25T09:00:01Z", "203.0.113.7", []]),
            "{log}"
        );
    }
    for log in [
        json!({"message": format!("{line}\n{line}")}).to_string(),
        format!("{line}#012{line}"),
    ] {
        assert_refused(
            &replay(&[log.as_bytes()], "0 --limit 1/s"),
            &["several lines"],
        );
    }
}
