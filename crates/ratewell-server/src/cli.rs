//! The command line.

use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::admin::operate::Operate;
use crate::admin::validate::ValidateArgs;
use crate::serve::ServeArgs;
use ratewell_replay::ReplayArgs;

/// An exact rate limiter: six algorithms, in memory or shared through Redis.
#[derive(Parser)]
#[command(name = "ratewell", version, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the HTTP API, the playground and the gateway listener
    #[command(after_help = "\
Examples:
  ratewell serve
  ratewell serve --store redis://127.0.0.1:6379
  ratewell serve --rules rules.yaml --gateway-listen 127.0.0.1:8081
  curl -i localhost:8080/v1/check -d '{\"key\": \"alice\", \"limit\": \"10/min\"}'")]
    Serve(Box<ServeArgs>),

    /// Check a config, and show the line of each mistake and its fix
    #[command(after_help = "Example:\n  ratewell validate rules.yaml")]
    Validate(ValidateArgs),

    /// Show what limits would have done to the traffic in your logs
    #[command(after_help = "\
Examples:
  ratewell replay access.log --limit 100/min --compare
  ratewell replay access.log access.log.*.gz --rules rules.yaml --html report.html
  ratewell replay events.csv --limit '{\"rate\": \"1/s\", \"burst\": 10}' --decisions")]
    Replay(Box<ReplayArgs>),

    #[command(flatten)]
    Operate(Box<Operate>),

    /// Print a script that completes this command in your shell
    #[command(after_help = "Example:\n  source <(ratewell completions bash)")]
    Completions { shell: Shell },
}

pub(crate) fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // The generator panics if its output fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ratewell", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
