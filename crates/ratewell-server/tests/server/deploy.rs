//! The Kubernetes manifests, the alerts and the dashboard in deploy/.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Client, Process, Redis, eventually, free_port, program, repository};

use crate::ruled::Ruled;

fn deployed(file: &str) -> PathBuf {
    repository().join("deploy").join(file)
}

fn validate(manifests: &Path) -> Output {
    let validator = repository().join(".tools/python/bin/kubernetes-validate");
    Command::new(validator)
        .arg("--strict")
        .arg(manifests)
        .output()
        .unwrap()
}

/// The words of a text that start with `prefix`.
fn names<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(prefix))
        .collect()
}

#[test]
#[ignore = "needs Prometheus and the schemas of Kubernetes; scripts/test --full runs it"]
fn the_manifests_agree_with_the_published_schemas_and_with_the_server() {
    let output = validate(&deployed("kubernetes.yaml"));
    assert!(output.status.success(), "{output:?}");

    let manifests = fs::read_to_string(deployed("kubernetes.yaml")).unwrap();
    let folder = TempDir::new().unwrap();
    let misspelled = folder.path().join("misspelled.yaml");
    fs::write(
        &misspelled,
        manifests.replace("readinessProbe", "readynessProbe"),
    )
    .unwrap();
    assert!(!validate(&misspelled).status.success());

    let help = String::from_utf8(
        crate::ratewell(&["serve", "--help"])
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    for variable in names(&manifests, "RATEWELL_") {
        assert!(names(&help, "RATEWELL_").contains(&variable), "{variable}");
    }
}

#[test]
#[ignore = "needs Prometheus and the schemas of Kubernetes; scripts/test --full runs it"]
fn promtool_accepts_the_alerts_and_they_fire_when_they_should() {
    for args in [
        ["check", "rules", "alerts.yml"],
        ["test", "rules", "alerts.test.yml"],
    ] {
        let output = Command::new(program("promtool"))
            .args(args)
            .current_dir(deployed("prometheus"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

/// Runs on the shipped config, with only the target and the interval changed.
fn start_prometheus(folder: &Path, target: u16, port: u16) -> Process {
    let config = fs::read_to_string(deployed("prometheus/prometheus.yml")).unwrap();
    fs::write(
        folder.join("prometheus.yml"),
        config
            .replace(":8080", &format!(":{target}"))
            .replace("15s", "1s"),
    )
    .unwrap();
    fs::copy(deployed("prometheus/alerts.yml"), folder.join("alerts.yml")).unwrap();
    fs::write(folder.join("read-token"), "for-reading").unwrap();
    let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
    let listen = format!("--web.listen-address=127.0.0.1:{port}");
    let mut process = Process::start(
        Command::new(program("prometheus"))
            .args(flags)
            .arg(listen)
            .current_dir(folder),
    );
    process.until("it is ready", |process| {
        process.output().contains("ready to receive")
    });
    process
}

#[test]
#[ignore = "needs Prometheus and the schemas of Kubernetes; scripts/test --full runs it"]
fn a_real_prometheus_has_an_answer_for_every_panel_and_alert() {
    let rules = "
rules:
  - {name: api, key: 'header:x-api-key', limit: 1/h, plans: {pro: 2/h}}
  - {name: trial, key: 'header:x-api-key', limit: 1/h, mode: shadow}";
    let redis = Redis::start();
    let ruled = Ruled::with_flags(
        rules,
        &[
            "--store",
            &redis.url(),
            "--token",
            "all",
            "--read-token",
            "for-reading",
        ],
    );
    let port = free_port();
    let _prometheus = start_prometheus(ruled.folder.path(), ruled.server.port, port);
    let has_answer = |query: &str| {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = Client::new(port)
            .get(&format!("/api/v1/query?query={escaped}"))
            .json();
        assert_eq!(answer["status"], "success", "{query}: {answer}");
        answer["data"]["result"][0].is_object()
    };
    let send_traffic = || {
        ruled.visit("GET /", &["X-Api-Key: acme"]);
        let check = json!({"rule": "api", "key": "acme", "plan": "pro"}).to_string();
        ruled
            .server
            .client()
            .send("POST", "/v1/check", &["Authorization: Bearer all"], &check);
    };

    let dashboard: Value =
        serde_json::from_slice(&fs::read(deployed("grafana-dashboard.json")).unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(!panels.is_empty());
    for target in panels
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m");
        eventually(&query, || {
            send_traffic();
            has_answer(&query)
        });
    }
    for metric in names(
        &fs::read_to_string(deployed("prometheus/alerts.yml")).unwrap(),
        "ratewell_",
    ) {
        assert!(has_answer(metric), "{metric}");
    }
    assert!(has_answer(r#"up{job="ratewell"} == 1"#));
}
