//! HTTP load from `wrk`, on the first core.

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

    /// Requests a second on 64 connections, and how many were answered. Any refusal is a failure.
    pub(crate) fn send_to(&self, port: u16) -> (f64, f64) {
        self.send_for(port, 2)
    }

    pub(crate) fn send_for(&self, port: u16, seconds: u32) -> (f64, f64) {
        let outcome = self.flood(port, 64, seconds);
        assert_eq!(outcome.refused, 0.0);
        (outcome.rate, outcome.answered)
    }

    /// A busy machine drops some connections of a flood, which only lowers the rate.
    pub(crate) fn flood(&self, port: u16, connections: usize, seconds: u32) -> Outcome {
        testkit::allow_many_files();
        let mut wrk: Command = pinned(FIRST_CORE, testkit::program("wrk"));
        wrk.args([
            "-t1",
            "--timeout",
            "10s",
            &format!("-c{connections}"),
            &format!("-d{seconds}s"),
            "-s",
        ]);
        let output = wrk
            .arg(self.0.path())
            .arg(format!("http://127.0.0.1:{port}"))
            .output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(report.contains("Requests/sec:"), "{report}");
        if let Some(errors) = report.lines().find(|line| line.contains("Socket errors")) {
            eprintln!("warning: wrk had{errors}");
        }
        let words: Vec<_> = report.split_whitespace().collect();
        let number_beside = |word: &str, offset: isize| {
            let at = words.iter().position(|own| *own == word);
            at.map_or(0.0, |at| {
                words[at.saturating_add_signed(offset)].parse().unwrap()
            })
        };
        Outcome {
            rate: number_beside("Requests/sec:", 1),
            answered: number_beside("requests", -1),
            refused: number_beside("responses:", 1),
        }
    }
}

pub(crate) struct Outcome {
    /// Responses a second.
    pub(crate) rate: f64,
    pub(crate) answered: f64,
    /// Those with a status of 400 or more.
    pub(crate) refused: f64,
}
