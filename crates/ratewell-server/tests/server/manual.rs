//! The docs' config files and links, and the portable script's client. `tests/manual` runs the
//! other snippets.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ratewell::{Algorithm, Limit, Store};
use testkit::repository;

use crate::validate::validate;

fn pages() -> Vec<(PathBuf, String)> {
    let folders =
        ["docs", "docs/recipes"].map(|folder| repository().join(folder).read_dir().unwrap());
    let docs = folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let readmes = ["README.md", "spec/README.md"].map(|path| repository().join(path));
    let pages = docs
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(readmes);
    pages
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_portable_scripts_client_runs_and_shares_usage_with_the_library() {
    let page = fs::read_to_string(repository().join("spec/README.md")).unwrap();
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
                            .replace([',', '\''], "")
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
fn help_version_and_completions() {
    let printed =
        |args: &[&str]| String::from_utf8(crate::ratewell(args).output().unwrap().stdout).unwrap();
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
