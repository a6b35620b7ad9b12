//! A log in any format, replayed to its report.
#![no_main]

use std::sync::LazyLock;

use clap::Parser;
use ratewell_replay::ReplayArgs;
use tempfile::NamedTempFile;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    replay: ReplayArgs,
}

static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::fs::write(LOG.path(), bytes).unwrap();
    let log = LOG.path().to_str().unwrap();
    let command = Command::parse_from(["replay", log, "--limit", "5/min"]);
    let _any_answer_will_do = ratewell_replay::run(command.replay, "");
});
