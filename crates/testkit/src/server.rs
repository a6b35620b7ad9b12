//! A running `ratewell serve`.

use std::ffi::OsStr;
use std::process::Command;

use crate::http::Client;
use crate::process::Process;

pub struct Server {
    pub process: Process,
    pub port: u16,
}

impl Server {
    /// A command for the binary that sees none of the caller's settings.
    pub fn command(binary: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(binary);
        command.env_clear();
        command
    }

    /// Runs a `serve` command on a free port, and waits for its start-up line.
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::start(command.env("RATEWELL_LISTEN", "127.0.0.1:0"));
        process.until("it has started", |process| {
            process.output().contains("listening") && process.output().ends_with('\n')
        });
        Self {
            port: port_after(
                &process.output().replace("https://", "http://"),
                "listening on http://",
            ),
            process,
        }
    }

    pub fn client(&self) -> Client {
        Client::new(self.port)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn gateway_port(&self) -> u16 {
        port_after(&self.process.output(), "gateways on ")
    }

    /// The value of one series in /metrics, such as `ratewell_keys`; 0 if it is absent.
    pub fn metric(&self, series: &str) -> f64 {
        let page = self.client().get("/metrics").body;
        page.lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or(0.0)
    }
}

fn port_after(output: &str, words: &str) -> u16 {
    let after_host = output
        .split_once(words)
        .and_then(|(_, rest)| rest.split_once(':'))
        .unwrap()
        .1;
    after_host
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .unwrap()
        .parse()
        .unwrap()
}
