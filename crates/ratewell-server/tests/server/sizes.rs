//! Small files that stand for a great deal are refused at once, in little memory.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::ruled::Ruled;

/// Runs `ratewell` on a file with at most 3 GB of address space, and gives its message.
fn refusal(arguments: &str, text: &str) -> String {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("file"), text).unwrap();
    let script = format!(r#"ulimit -v 3000000; exec "$0" {arguments} file"#);
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_ratewell")]);
    crate::failure(shell.current_dir(folder.path()))
}

#[test]
fn aliases_cannot_make_a_rules_file_fill_the_memory() {
    let list = |entry: fn(usize) -> String| (0..1_000).map(entry).collect::<Vec<_>>().join(", ");
    for (field, shared, cause) in [
        (
            "plans",
            format!("{{{}}}", list(|nth| format!("p{nth}: {nth}/s"))),
            "too many limits",
        ),
        (
            "overrides",
            format!("{{{}}}", list(|nth| format!("k{nth}: {nth}/s"))),
            "too many overrides",
        ),
        (
            "match",
            format!("{{path: [{}]}}", list(|nth| format!("/a/{nth}"))),
            "too many paths",
        ),
    ] {
        let mut rules =
            format!("rules:\n  - {{name: first, limit: 1/s, {field}: &all {shared}}}\n");
        for nth in 1..1_900 {
            rules += &format!("  - {{name: r{nth}, limit: 1/s, {field}: *all}}\n");
        }
        let message = refusal("validate", &rules);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_import_of_tiny_entries_is_refused_by_their_number() {
    let server = Ruled::start("rules: [{name: a, limit: 1/s}]");
    let entries = format!(
        r#"{{"overrides": [{}{{"a":0}}]}}"#,
        r#"{"a":0},"#.repeat(6_000_000)
    );
    let arguments = format!("overrides --url {} --import", server.server.url());
    let message = refusal(&arguments, &entries);
    assert!(
        message.contains("the most overrides is 100000"),
        "{message}"
    );
}
