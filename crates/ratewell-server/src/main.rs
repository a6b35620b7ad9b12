//! The `ratewell` command.

mod admin;
mod cli;
mod config;
mod denial_log;
mod envoy;
mod fleet;
mod front;
mod redis_args;
mod secret_files;
mod serve;
mod state;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(*args),
        Command::Validate(args) => admin::validate::run(args),
        Command::Replay(args) => ratewell_replay::run(*args, front::playground::STYLE),
        Command::Operate(command) => command.run(),
        Command::Completions { shell } => cli::print_completions(shell),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of our output, such as `head`, has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            format!("{error:#}")
                .lines()
                .for_each(|line| eprintln!("error: {line}"));
            ExitCode::FAILURE
        }
    }
}
