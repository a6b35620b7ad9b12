//! The docs' config files, links and coverage, and the portable script's client. `tests/manual`
//! runs the other snippets.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ratewell::{Algorithm, Limit, Store};
use serde_json::Value;
use testkit::repository;

use crate::validate::validate;

fn pages() -> Vec<(PathBuf, String)> {
    let parts = ["", "start", "guides", "reference", "operating", "internals"];
    let docs = parts
        .into_iter()
        .flat_map(|part| repository().join("docs").join(part).read_dir().unwrap())
        .map(|entry| entry.unwrap().path());
    let readmes = ["README.md", "CHANGELOG.md", "spec/README.md"];
    let readmes = readmes.map(|path| repository().join(path));
    let pages = docs
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(readmes);
    pages
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn page(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn printed(args: &[&str]) -> String {
    String::from_utf8(crate::ratewell(args).output().unwrap().stdout).unwrap()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_portable_scripts_client_runs_and_shares_usage_with_the_library() {
    let page = page("spec/README.md");
    let [client, example] = blocks(&page, "python").collect::<Vec<_>>()[..] else {
        panic!("expected two blocks")
    };
    let redis = testkit::Redis::start();
    let run = |program: &str| {
        let program = format!("{client}\n{program}").replace("redis://127.0.0.1", &redis.url());
        let mut python = Command::new(repository().join(".tools/python/bin/python"));
        let output = python
            .args(["-c", &program])
            .current_dir(repository())
            .output()
            .expect("scripts/test's Python");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(run(example), blocks(&page, "text").next().unwrap());

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let store = runtime
        .block_on(
            Store::redis(&redis.url())
                .timeout(Duration::from_secs(30))
                .connect(),
        )
        .unwrap();
    for &algorithm in Algorithm::ALL {
        let limit = Limit::builder(algorithm, "9/30d".parse().unwrap())
            .build()
            .unwrap();
        runtime.block_on(store.check(&limit, "zoë")).unwrap();
        let printed = run(&format!(
            "limiter = Limiter('redis://127.0.0.1', 9, '30d', '{algorithm}')\nfor operation in \
             ['check', 'peek', 'record', 'refund', 'reset']:\n  print(limiter.call(operation, \
             'zoë', 2)['remaining'], end=' ')"
        ));
        assert_eq!(printed, "6 6 4 6 9 ", "{algorithm}");
    }
}

#[test]
fn every_config_in_the_docs_is_valid() {
    let pages = pages();
    let configs: Vec<_> = pages
        .iter()
        .flat_map(|(_, page)| blocks(page, "yaml"))
        .collect();
    assert!(configs.len() >= 2);
    for config in configs {
        let (valid, said) = validate(config);
        let is_unavoidable = |warning: &str| warning.contains("so choose its plan");
        assert!(
            valid
                && said
                    .lines()
                    .filter(|line| line.contains("warning"))
                    .all(is_unavoidable),
            "{config}\n{said}"
        );
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_heading = |text: String| {
                text.lines().any(|line| {
                    line.starts_with('#')
                        && line
                            .trim_start_matches(['#', ' '])
                            .to_lowercase()
                            .replace(' ', "-")
                            .replace([',', '\'', '`'], "")
                            == heading
                })
            };
            assert!(
                target.exists()
                    && (heading.is_empty() || has_heading(fs::read_to_string(&target).unwrap())),
                "{link} in {path:?}"
            );
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = page("README.md");
    for (path, _) in pages() {
        let path = path.strip_prefix(repository()).unwrap().to_str().unwrap();
        assert!(
            path == "README.md" || readme.contains(&format!("]({path})")),
            "{path}"
        );
    }
}

/// The words of `text` that start with `start`, without that start.
fn words_after<'a>(text: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"-_$".contains(letter))
        .filter_map(move |word| word.strip_prefix(start))
}

fn assert_names<'a>(paths: &[&str], names: impl IntoIterator<Item = &'a str>) {
    let text: String = paths.iter().map(|path| page(path)).collect();
    let names: Vec<_> = names.into_iter().collect();
    let missing: Vec<_> = (names.iter())
        .filter(|name| !words_after(&text, name).any(str::is_empty))
        .collect();
    assert!(
        names.len() > 10 && missing.is_empty(),
        "{paths:?} lack {missing:?}"
    );
}

/// The names of the properties anywhere in a JSON Schema.
fn fields_in(schema: &Value) -> Vec<&str> {
    match schema {
        Value::Array(list) => list.iter().flat_map(fields_in).collect(),
        Value::Object(object) => {
            let own = schema["properties"].as_object().into_iter().flatten();
            let inner = object.values().flat_map(fields_in);
            own.map(|(name, _)| name.as_str()).chain(inner).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_reference_names_every_flag() {
    let commands =
        "serve validate replay status usage block unblock override overrides grant reset";
    let help: String = (commands.split(' '))
        .map(|command| printed(&[command, "--help"]))
        .collect();
    let flags: Vec<_> = words_after(&help, "--")
        .map(|it| format!("--{it}"))
        .collect();
    assert_names(
        &["docs/reference/commands.md", "docs/reference/replay.md"],
        flags.iter().map(String::as_str),
    );
}

#[test]
fn the_reference_names_every_field_route_metric_and_alert() {
    let server = crate::serve(&[]);
    let get = |path| server.client().get(path);
    assert_names(
        &["docs/reference/rules.md", "docs/reference/limits.md"],
        fields_in(&get("/rules.schema.json").json()),
    );

    let api = get("/openapi.json").json();
    let routes = page("docs/reference/http.md");
    for (path, methods) in api["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("`{} {}`", method.to_uppercase(), path.replace("{id}", "ID"));
            assert!(routes.contains(&route), "{route}");
        }
    }

    let metrics = get("/metrics").body;
    let metrics: Vec<_> = (metrics.lines())
        .filter_map(|line| line.strip_prefix("# TYPE ratewell_")?.split_once(' '))
        .map(|(name, kind)| match kind {
            "counter" => format!("{name}_total"),
            _ => name.into(),
        })
        .collect();
    assert_names(
        &["docs/reference/metrics.md"],
        metrics.iter().map(String::as_str),
    );

    let alerts = page("deploy/prometheus/alerts.yml");
    let alerts = alerts
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: "));
    assert_names(&["docs/operating/alerts.md"], alerts);
}

#[test]
fn help_version_and_completions() {
    assert_eq!(
        printed(&["--version"]),
        format!("ratewell {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert!(
        ["serve", "validate", "replay"]
            .iter()
            .all(|command| printed(&[command, "--help"]).contains("Example"))
    );
    assert!(
        ["bash", "zsh", "fish"]
            .iter()
            .all(|shell| printed(&["completions", shell]).contains("gateway-listen"))
    );
}
