//! `ratewell validate`: loads a config as the server would, and reports.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::config;
use crate::text::counted;

#[derive(clap::Args)]
pub(crate) struct ValidateArgs {
    /// A rules file, or a file or folder in the format of envoyproxy/ratelimit
    #[arg(value_name = "FILE")]
    path: PathBuf,
}

pub(crate) fn run(ValidateArgs { path }: ValidateArgs) -> Result<()> {
    let (rules, warnings) = config::rules(&path)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(writeln!(std::io::stdout(), "{} is valid: {}", path.display(), counted(rules.rules.len() as u64, "rule"))?)
}
