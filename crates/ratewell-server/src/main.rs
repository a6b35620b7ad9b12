//! The `ratewell` command.

mod cli;
mod config;
mod engine;
mod file;
mod front;
mod json;
mod limit_spec;
mod rules;
mod serve;
mod span;
mod text;
mod validate;
mod yaml;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(*args),
        Command::Validate(args) => validate::run(args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            format!("{error:#}").lines().for_each(|line| eprintln!("error: {line}"));
            ExitCode::FAILURE
        }
    }
}
