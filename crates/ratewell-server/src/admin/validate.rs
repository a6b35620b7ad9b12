//! `ratewell validate`: loads a config as the server would, and reports.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::config;
use crate::envoy::Domains;
use ratewell::text::counted;
use ratewell_rules::file::load;
use ratewell_rules::yaml::{Node, parse as parse_yaml};

#[derive(clap::Args)]
pub(crate) struct ValidateArgs {
    /// A rules file, or a file or folder in the format of envoyproxy/ratelimit
    #[arg(value_name = "FILE")]
    path: PathBuf,
}

pub(crate) fn run(ValidateArgs { path }: ValidateArgs) -> Result<()> {
    let sources = config::read_all(&config::envoy_files(&path)?)?;
    let is_envoys = |root: Node| {
        root.field("rules").is_none()
            && root.field("domain").or(root.field("descriptors")).is_some()
    };
    let (content, warnings) = if path.is_dir() || parse_yaml(&sources[0].1).is_ok_and(is_envoys) {
        let domains = Domains::load(&sources)?;
        (
            format!(
                "{} in {}",
                counted(domains.limits.len() as u64, "limit"),
                counted(domains.len() as u64, "domain")
            ),
            domains.warnings,
        )
    } else {
        let rules = load(&path, &sources[0].1)?;
        (counted(rules.rules.len() as u64, "rule"), rules.warnings)
    };
    warnings
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
    Ok(writeln!(
        std::io::stdout(),
        "{} is valid: {content}",
        path.display()
    )?)
}
