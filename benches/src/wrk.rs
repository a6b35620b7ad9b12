//! HTTP load from `wrk`, on the first core, with 64 connections.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::measure::{FIRST_CORE, pinned};

pub(crate) const KEYS: usize = 10_000;

/// Requests that go round the keys.
pub(crate) struct Requests(NamedTempFile);

impl Requests {
    /// `arguments` are those of `wrk.format`, in Lua, with the key's number in `n`.
    pub(crate) fn new(arguments: &str) -> Self {
        let script = format!(
            "local all, at = {{}}, 0
            function init() for n = 1, {KEYS} do all[n] = wrk.format({arguments}) end end
            function request() at = at % {KEYS} + 1; return all[at] end"
        );
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, script).unwrap();
        Self(file)
    }

    /// Requests a second, and how many were answered. Any error or denial is a failure.
    pub(crate) fn send_to(&self, port: u16) -> (f64, f64) {
        let mut wrk: Command = pinned(FIRST_CORE, testkit::program("wrk"));
        let output =
            wrk.args(["-t1", "-c64", "-d2s", "-s"]).arg(self.0.path()).arg(format!("http://127.0.0.1:{port}")).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
        let words: Vec<_> = report.split_whitespace().collect();
        let at = |word: &str| words.iter().position(|own| *own == word).unwrap_or_else(|| panic!("{report}"));
        (words[at("Requests/sec:") + 1].parse().unwrap(), words[at("requests") - 1].parse().unwrap())
    }
}
