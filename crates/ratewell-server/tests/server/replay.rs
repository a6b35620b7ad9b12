//! `ratewell replay`, on logs as people really save them.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::repository;

pub(crate) struct Run {
    pub(crate) succeeded: bool,
    pub(crate) out: String,
    pub(crate) err: String,
    folder: TempDir,
}

/// The files are named 0, 1 and so on, and the first is standard input too.
pub(crate) fn replay(files: &[&[u8]], args: &str) -> Run {
    let folder = TempDir::new().unwrap();
    files.iter().enumerate().for_each(|(nth, content)| {
        fs::write(folder.path().join(nth.to_string()), content).unwrap()
    });
    let stdin = Stdio::from(fs::File::open(folder.path().join("0")).unwrap());
    let output = crate::ratewell(&["replay"])
        .args(args.split(' '))
        .current_dir(&folder)
        .stdin(stdin)
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!err.contains("panicked"), "{err}");
    Run {
        succeeded: output.status.success(),
        out,
        err,
        folder,
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}", self.err))
    }

    pub(crate) fn column(&self, field: &str) -> Value {
        self.out
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()[field].clone())
            .collect()
    }
}

fn line(second: u32, client: &str) -> String {
    format!(
        "{client} - - [25/Dec/2026:09:{:02}:{:02} +0000] \"GET / HTTP/1.1\" 200 3 \"-\" \"curl\"\n",
        second / 60,
        second % 60
    )
}

fn log(seconds: &[u32]) -> Vec<u8> {
    seconds
        .iter()
        .flat_map(|second| line(*second, "203.0.113.7").into_bytes())
        .collect()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn lines_and_files_are_put_in_time_order() {
    let run = replay(&[&log(&[0, 20, 5])], "0 --limit 1/10s --decisions");
    assert_eq!(
        (run.column("line"), run.column("allowed")),
        (json!([1, 3, 2]), json!([true, false, true]))
    );
    assert_eq!(run.column("retry_after_us"), json!([0, 5_000_000, 0]));

    let merged = replay(
        &[
            &[gzip(&log(&[0])), gzip(&log(&[20]))].concat(),
            &log(&[5, 31]),
            b"",
        ],
        "1 - 2 --limit 1/10s --decisions",
    );
    assert_eq!(merged.column("allowed"), json!([true, false, true, true]));

    let stray = replay(
        &[b"time,key\n1000,a\n999000000,a\n1001,a\n1003,a\n1002,a"],
        "0 --limit 1/s --decisions",
    );
    assert_eq!(
        (stray.column("line"), &*stray.err),
        (json!([2, 4, 6, 5, 3]), "")
    );

    let late = log(&[0, 200, 400, 100]);
    let figures = |flags: &str| {
        ["late", "denied"].map(|field| {
            replay(&[&late], &format!("0 --limit 1/10s --json{flags}")).json()[field].clone()
        })
    };
    assert_eq!(
        (figures(""), figures(" --reorder-window 6min")),
        ([json!(1), json!(1)], [json!(0), json!(0)])
    );
}

#[test]
fn every_format_reaches_the_same_rules() {
    let rules = b"trusted_proxies: 10.0.0.1\nrules: [{name: a, match: {method: POST, path: /login}, key: [ip, header:user-agent], limit: 9/d}]";
    let lines = r#"203.0.113.7 - a\" b [25/Dec/2026:12:30:01 +0330] "POST //%6cogin?a=\x22 HTTP/1.1" 200 - "-" "c\"d" rt=0.1
web-1  | a.test:443 10.0.0.1 - - [25/Dec/2026:09:00:02 +0000] "POST /login HTTP/2.0" 200 3 "-" "c\x22d" "1.1.1.1, 203.0.113.7"
caddy  | {"ts":1798189203.5,"logger":"http.log.access","request":{"remote_ip":"::1","client_ip":"203.0.113.7","method":"POST","uri":"/login","headers":{"User-Agent":["c\"d"]}}}
{"ClientAddr":"203.0.113.7:4000","RequestMethod":"POST","RequestPath":"/login?a\u0026b","request_User-Agent":"c\"d","time":"2026-12-25T09:00:04Z"}
::1 - - [25/Dec/2026:09:00:05 +0000] "GET /other" 200 3"#;
    let run = replay(&[lines.as_bytes(), rules], "0 --rules 1 --decisions");
    assert_eq!(
        (run.column("remaining"), &*run.err),
        (json!([8, 7, 6, 5, null]), "")
    );
}

#[test]
fn event_files_give_the_same_decisions_however_they_are_saved() {
    let clean =
        "time,key,cost\n1798189200,a,2\n1798189200.5,a,\n1798189201,b c,1\n1798189260,a,3\n";
    let saved: [Vec<u8>; 9] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean
            .replace(',', ";")
            .replace(".5", ",5")
            .replace('\n', "\r")
            .into(),
        format!("\u{feff}{}", clean.replace(',', "\t"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!(
            "Usage, \"December\n\n{}",
            clean
                .replace("time,key,cost", " Time , KEY,Cost ")
                .replace("1\n", "1\n,,\n\n")
        )
        .into(),
        "note,cost,key,timestamp\n\"x,\ny\",2.0E+00,a,2026-12-25 \
         09:00\n,1,\"a\",1798189200500\n,1, b c ,25.12.2026 09:00:01\n,3,a,25/Dec/2026:10:01:00 \
         +0100"
            .into(),
        clean
            .replace("b c", "\u{1}")
            .bytes()
            .map(|byte| if byte == 1 { 0xe9 } else { byte })
            .collect(),
        gzip(clean.as_bytes()),
        clean
            .replace("1798189201", "time,key,cost\n1798189201")
            .into(),
        [
            &br#"{"Time":"2026-12-25T09:00:00Z","key":"a","cost":2}
{"time":1798189200.5,"key":"a","cost":null,"other":{}}
{"time":1798189201000,"key":""#[..],
            b"\xe9\"}\n",
            br#"{"ts":"1798189260","key":"a","cost":"3"}"#,
        ]
        .concat(),
    ];
    for bytes in saved.iter().map(Vec::as_slice).chain([clean.as_bytes()]) {
        let run = replay(&[bytes], "0 --limit 3/2min --decisions");
        let expected = (json!([1, 0, 2, 0]), json!([0, 0, 0, 60_500_000]), "");
        assert_eq!(
            (
                run.column("remaining"),
                run.column("retry_after_us"),
                &*run.err
            ),
            expected,
            "{}",
            String::from_utf8_lossy(bytes)
        );
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let cut = [
        &log(&[0])[..],
        &log(&[1])[..70],
        b"\n",
        &vec![b'x'; 3 << 20],
        b"\n",
        &log(&[2]),
    ]
    .concat();
    let run = replay(&[&cut], "0 --limit 9/s --json");
    assert_eq!(
        (&run.json()["requests"], &run.json()["skipped"]),
        (&json!(2), &json!(2))
    );
    assert!(
        run.err.contains("line 2 is skipped: it is cut short")
            && run.err.contains("line 3 is skipped: it is too long")
    );

    let ambiguous = b"time,key\n01/02/2027 10:00,a\n";
    let truncated = gzip(&log(&[0; 99]));
    let failures: [(&[u8], &str, &[&str]); 7] = [
        (ambiguous, "0", &["0:2", "01/02/2027", "--date-order"]),
        (
            b"hello \x1b[2J\nworld",
            "0",
            &["hello \\u{1b}[2J", "Caddy", "CSV"],
        ),
        (b"time,key\n1.79819E+09,a", "0", &["line 2", "1.79819E+09"]),
        (b"", "0", &["empty"]),
        (&truncated[..truncated.len() - 20], "0", &["cannot read 0"]),
        (b"", "/dev/zero", &["too long"]),
        (b"time,key\n1,a", "0 --html 0", &["overwrite"]),
    ];
    for (content, args, causes) in failures {
        let run = replay(&[content], &format!("{args} --limit 9/s"));
        assert!(
            !run.succeeded && causes.iter().all(|cause| run.err.contains(cause)),
            "{}",
            run.err
        );
    }
    assert_eq!(
        replay(
            &[ambiguous],
            "0 --limit 9/s --json --date-order month-first"
        )
        .json()["from"],
        "2027-01-02T10:00:00Z"
    );
    assert_eq!(
        replay(&[b"time,key\n1,a\n2,\"b\n3,c"], "0 --limit 9/s --json").json()["skipped"],
        2
    );
}

#[test]
fn the_report_has_peaks_comparisons_and_warnings() {
    let quiet: String = (0..1_999)
        .map(|nth| line(0, &format!("10.0.{}.{}", nth / 256, nth % 256)))
        .collect();
    let run = replay(
        &[quiet.as_bytes(), &log(&[0, 59, 59, 59, 60, 60, 60, 60])],
        "0 1 --limit 4/min --json --compare",
    );
    let rule = &run.json()["rules"][0];
    assert_eq!(
        (
            &rule["keys"],
            &rule["keys_denied"],
            &rule["busiest_seconds"][0]["requests"]
        ),
        (&json!(2_000), &json!(1), &json!(2_000))
    );
    assert_eq!(
        rule["most_denied"],
        json!([{
            "key": "203.0.113.7", "requests": 8, "denied": 3,
            "first_denied": "2026-12-25T09:01:00Z", "last_denied": "2026-12-25T09:01:00Z",
        }])
    );
    assert_eq!(
        rule["most_denied_seconds"],
        json!([{"time": "2026-12-25T09:01:00Z", "requests": 4, "denied": 3}])
    );
    assert_eq!(
        rule["limits"][0]["peak_use"],
        json!({"p50": 1, "p99": 1, "p99_9": 1, "max": 7})
    );
    let scores = &rule["limits"][0]["comparison"];
    assert_eq!(
        scores[2],
        json!({"algorithm": "fixed-window", "allowed": 2_007, "denied": 0, "keys_denied": 0, "worst_span": 7, "differs_from_log": 3})
    );
    assert_eq!(
        scores[3],
        json!({"algorithm": "sliding-log", "allowed": 2_004, "denied": 3, "keys_denied": 1, "worst_span": 4, "differs_from_log": 0})
    );
    assert!(replay(&[&log(&[0])], "0 --limit 1.5/2s --compare").succeeded);

    let [log, rules] = ["access.log", "rules.yaml"]
        .map(|name| fs::read(repository().join("examples").join(name)).unwrap());
    let run = replay(&[&log, &rules], "0 --rules 1");
    assert!(
        run.err.contains("rule \"api\" needs the header x-api-key") && run.err.lines().count() == 1,
        "{}",
        run.err
    );
    assert!(run.out.contains("It would deny 25 "), "{}", run.out);
}

#[test]
fn log_text_stays_text() {
    let events = "time,key\n1,<script>\u{1b}[2J\u{9b}\u{202e}\n1,<script>\u{1b}[2J\u{9b}\u{202e}\
                  \n<b>\u{7},a";
    let run = replay(&[events.as_bytes()], "0 --limit 1/s --html page");
    let page = fs::read_to_string(run.folder.path().join("page")).unwrap();
    assert!(
        page.contains("&lt;script&gt;")
            && page.contains("<svg")
            && !page.contains("<script")
            && !page.contains("<b>\\")
    );
    assert!(
        run.out.contains("<script>\\u{1b}[2J")
            && (run.out + &run.err + &page)
                .chars()
                .all(|c| matches!(c, ' '..='~' | '\n'))
    );
}

#[test]
fn the_report_says_when_keys_were_denied_and_whom_the_peak_leaves_out() {
    let rules = b"rules: [{name: a, limit: 1/min, overrides: {'10.0.0.9': 2/min}}]";
    let busy: String = (0..50)
        .map(|nth| line(7, &format!("10.1.0.{nth}")))
        .collect();
    let raised: String = [10, 11, 12, 13, 14]
        .map(|second| line(second, "10.0.0.9"))
        .concat();
    let run = replay(
        &[&log(&[0, 5, 9]), busy.as_bytes(), raised.as_bytes(), rules],
        "0 1 2 --rules 3",
    );
    let rows: Vec<_> = run
        .out
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for row in [
        "10.0.0.9 5 3 09:00:12 09:00:14",
        "203.0.113.7 3 2 09:00:05 09:00:09",
        "09:00:05 1 1",
        "The highest peak was 3/1min, by 203.0.113.7. That leaves out 1 key under a plan or an override.",
    ] {
        assert!(rows.iter().any(|it| it == row), "{row}\n{}", run.out);
    }
    assert!(!run.out.contains("09:00:07"), "{}", run.out);
}

#[test]
fn a_comparison_keeps_a_keys_span_from_before_its_first_denial() {
    let scores = replay(
        &[&log(&[0, 50, 55, 58, 61, 62, 63])],
        "0 --limit 3/min --json --compare",
    )
    .json();
    let scores = scores["rules"][0]["limits"][0]["comparison"]
        .as_array()
        .unwrap()
        .clone();
    let worst = |name: &str| {
        scores.iter().find(|it| it["algorithm"] == name).unwrap()["worst_span"].clone()
    };
    assert_eq!([worst("fixed-window"), worst("sliding-log")], [5, 3]);
}

#[test]
fn too_many_keys_stop_the_run_with_a_message() {
    let log: String = (0..11)
        .map(|nth| line(0, &format!("10.0.0.{nth}")))
        .collect();
    assert!(replay(&[log.as_bytes()], "0 --limit 1/s --max-keys 11").succeeded);
    let run = replay(&[log.as_bytes()], "0 --limit 1/s --max-keys 10");
    assert!(
        !run.succeeded && run.err.contains("over 10 keys") && run.err.contains("--max-keys"),
        "{}",
        run.err
    );
}

#[test]
fn the_report_never_overwrites_a_rules_file_that_the_environment_names() {
    let (folder, rules) = (TempDir::new().unwrap(), "rules: [{name: a, limit: 9/s}]");
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    fs::write(folder.path().join("log"), log(&[0])).unwrap();
    let output = crate::ratewell(&["replay", "log", "--html", "rules.yaml"])
        .env("RATEWELL_RULES", "rules.yaml")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("overwrite"));
    assert_eq!(
        fs::read_to_string(folder.path().join("rules.yaml")).unwrap(),
        rules
    );
}
