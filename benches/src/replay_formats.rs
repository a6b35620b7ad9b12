//! `ratewell replay` on the same requests in each format, and its memory for each client.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::measure::{Picker, interleaved};
use crate::replay::{replay_with, write_rules};
use crate::report::{compare, comparisons, figure, figures};

const LINES: usize = 300_000;
const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0";

const COMBINED: &str = r#"$ip - - [25/Dec/2026:$clock +0000] "GET $path?page=2 HTTP/1.1" 200 5120 "https://example.com/" "$agent""#;

/// A name, a header and a line, with the fields of each vendor's default.
const FORMATS: [(&str, &str, &str); 13] = [
    ("combined", "", COMBINED),
    (
        "Combined under CRI",
        "",
        "2026-12-25T$clock.$millis000000Z stdout F $combined",
    ),
    (
        "Combined under syslog",
        "",
        "<190>1 2026-12-25T$clock.$millis000Z edge1.example.com nginx 912 - - $combined",
    ),
    (
        "Combined in Docker's JSON",
        "",
        r#"{"log":"$escaped\n","stream":"stdout","time":"2026-12-25T$clock.$millis000000Z"}"#,
    ),
    (
        "Combined in a cell of CSV",
        "timestamp,message\n",
        r#"1798189200$millis,"$doubled""#,
    ),
    (
        "Envoy's text",
        "",
        r#"[2026-12-25T$clock.$millisZ] "GET $path?page=2 HTTP/1.1" 200 - 0 5120 6 5 "$ip" "$agent" "3f848a4c1c8cdd8141885be2a0bd495a" "api.example.com" "192.0.2.61:8080""#,
    ),
    (
        "HAProxy",
        "",
        r#"Dec 25 $clock lb1 haproxy[2210]: $ip:38295 [25/Dec/2026:$clock.$millis] edge~ app/node1 0/0/1/6/7 200 5120 - - ---- 4/4/1/1/0 0/0 "GET $path?page=2 HTTP/1.1""#,
    ),
    (
        "AWS ALB",
        "",
        r#"https 2026-12-25T$clock.$millis000Z app/edge/7c1d22aa90be4410 $ip:51964 192.0.2.40:8080 0.000 0.004 0.000 200 200 212 5120 "GET https://api.example.com:443$path?page=2 HTTP/1.1" "$agent" TLS_AES_128_GCM_SHA256 TLSv1.3 arn:aws:elasticloadbalancing:eu-north-1:000000000000:targetgroup/app/11aa22bb33cc44dd "Root=1-898798c8-d33d25b0d06430e00e33cc54" "api.example.com" "-" 1 2026-12-25T$clock.$millis000Z "forward" "-" "-" "192.0.2.40:8080" "200" "-" "-""#,
    ),
    (
        "W3C, from IIS",
        "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken\n",
        "2026-12-25 $clock 192.0.2.80 GET $path page=2 443 - $ip Mozilla/5.0+(X11;+Linux+x86_64;+rv:133.0)+Gecko/20100101+Firefox/133.0 https://example.com/ 200 0 0 12",
    ),
    (
        "nginx's JSON",
        "",
        r#"{"time_local":"25/Dec/2026:$clock +0000","remote_addr":"$ip","request":"GET $path?page=2 HTTP/1.1","status":"200","http_user_agent":"$agent"}"#,
    ),
    (
        "Cloudflare's JSON",
        "",
        r#"{"ClientIP":"$ip","ClientRequestHost":"api.example.com","ClientRequestMethod":"GET","ClientRequestURI":"$path?page=2","EdgeResponseStatus":200,"EdgeStartTimestamp":"2026-12-25T$clockZ","RayID":"6231f1fe6982f8f2"}"#,
    ),
    (
        "Google Cloud's JSON",
        "",
        r#"{"httpRequest":{"latency":"0.011s","remoteIp":"$ip","requestMethod":"GET","requestUrl":"https://api.example.com$path?page=2","responseSize":"5120","serverIp":"192.0.2.61","status":200,"userAgent":"$agent"},"insertId":"0390471ac1432","receiveTimestamp":"2026-12-25T$clock.999000000Z","resource":{"type":"http_load_balancer"},"timestamp":"2026-12-25T$clock.$millis000Z"}"#,
    ),
    (
        "CSV",
        "timestamp,client_ip,method,path,status\n",
        "2026-12-25T$clockZ,$ip,GET,$path?page=2,200",
    ),
];

/// 500 lines a second.
fn write_log(
    folder: &TempDir,
    format: usize,
    lines: usize,
    mut client: impl FnMut(usize) -> usize,
) -> PathBuf {
    let (_, header, template) = FORMATS[format];
    let template = template
        .replace("$combined", COMBINED)
        .replace("$escaped", &COMBINED.replace('"', "\\\""))
        .replace("$doubled", &COMBINED.replace('"', "\"\""))
        .replace("$agent", AGENT);
    let path = folder.path().join(format!("{format}-{lines}.log"));
    let mut log = BufWriter::new(File::create(&path).unwrap());
    log.write_all(header.as_bytes()).unwrap();
    for line in 0..lines {
        let second = line / 500;
        let text = template
            .replace(
                "$ip",
                &Ipv4Addr::from_bits(0xc612_0000 + client(line) as u32).to_string(),
            )
            .replace(
                "$clock",
                &format!(
                    "{:02}:{:02}:{:02}",
                    second / 3_600,
                    second / 60 % 60,
                    second % 60
                ),
            )
            .replace("$millis", &format!("{:03}", line % 500 * 2))
            .replace(
                "$path",
                &format!("/api/service{}/items/{}", line % 10, line % 99_991),
            );
        writeln!(log, "{text}").unwrap();
    }
    log.flush().unwrap();
    path
}

pub(crate) fn run() {
    let folder = TempDir::new().unwrap();
    let rule = |limit: &str| {
        let rule = format!("{{name: api, match: {{path: /api/**}}, limit: {limit}}}");
        write_rules(&folder, &limit.replace('/', "-"), [rule].into_iter())
    };
    let logs: Vec<_> = (0..FORMATS.len())
        .map(|format| {
            let mut picker = Picker::new(0);
            write_log(&folder, format, LINES, |_| picker.below(10_000))
        })
        .collect();
    let by_minute = rule("5/min");
    let rates = interleaved(logs.len(), |at| {
        [LINES as f64 / replay_with(&[], &logs[at], &by_minute, LINES)[0]]
    });
    comparisons("Replay's formats", "Combined");
    for ((name, ..), [rate]) in FORMATS.iter().zip(&rates).skip(1) {
        compare(name, "lines/s", *rate, rates[0][0]);
    }

    // No key's state expires before the log ends.
    const CLIENTS: usize = 2_000_000;
    let (by_day, log) = (rule("5/d"), write_log(&folder, 0, CLIENTS, |line| line));
    figures("Replay's memory");
    for (case, flags) in [
        ("2,000,000 clients", &[][..]),
        ("The same, with `--compare`", &["--compare"]),
    ] {
        let [_, megabytes] = replay_with(flags, &log, &by_day, CLIENTS);
        figure(
            case,
            "bytes a client at most",
            megabytes * 1.024e6 / CLIENTS as f64,
        );
    }
}
