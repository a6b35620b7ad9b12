//! Structured logs, on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub(crate) struct LogArgs {
    /// The form of the log lines on standard error
    #[arg(
        long,
        env = "RATEWELL_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: Format,

    /// The least severe level to log: error, warn, info or debug
    #[arg(
        long,
        env = "RATEWELL_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: Level,

    /// Log each denial, up to 100 a second, with its rule, reason, masked key, wait and trace id
    #[arg(long, env = "RATEWELL_LOG_DENIALS", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) log_denials: bool,
}

impl LogArgs {
    pub(super) fn install(&self) {
        // Other crates' detailed logs can hold request headers, and so secrets.
        let filter = Targets::new()
            .with_default(self.log_level.min(Level::WARN))
            .with_target("ratewell", self.log_level);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry()
            .with(filter)
            .with(lines)
            .init();
    }
}
