//! A server with a rules file, and requests as a gateway describes them.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Client, Reply, Server};

pub(crate) struct Ruled {
    pub(crate) server: Server,
    pub(crate) folder: TempDir,
}

impl Ruled {
    pub(crate) fn start(rules: &str) -> Self {
        Self::with_flags(rules, &[])
    }

    pub(crate) fn with_flags(rules: &str, flags: &[&str]) -> Self {
        testkit::assert_schema_agrees(rules.as_bytes(), None);
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("rules.yaml");
        fs::write(&file, rules).unwrap();
        let own = [
            "--rules",
            file.to_str().unwrap(),
            "--gateway-listen",
            "127.0.0.1:0",
        ];
        Self {
            server: crate::serve(&[&own, flags].concat()),
            folder,
        }
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder.path().join("rules.yaml")
    }

    pub(crate) fn post(&self, operation: &str, body: Value) -> Reply {
        self.server.client().post(&format!("/v1/{operation}"), body)
    }

    pub(crate) fn gateway(&self) -> Client {
        Client::new(self.server.gateway_port())
    }

    /// `request` is `METHOD TARGET`.
    pub(crate) fn visit(&self, request: &str, headers: &[&str]) -> Reply {
        let (method, target) = request.split_once(' ').unwrap();
        let (method, target) = (
            format!("X-Forwarded-Method: {method}"),
            format!("X-Forwarded-Uri: {target}"),
        );
        self.gateway().send(
            "GET",
            "/v1/forward-auth",
            &[&[&*method, &target], headers].concat(),
            "",
        )
    }

    /// What is left after a request, or nothing if no enforced rule matched it.
    pub(crate) fn left(&self, request: &str, headers: &[&str]) -> Option<u64> {
        self.visit(request, headers)
            .header("x-ratelimit-remaining")
            .map(|left| left.parse().unwrap())
    }

    pub(crate) fn decisions(&self, rule: &str, outcome: &str) -> f64 {
        self.server.metric(&format!(
            r#"ratewell_decisions_total{{rule="{rule}",outcome="{outcome}"}}"#
        ))
    }
}
