//! The files that configure a server, read whole.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use ratewell_rules::file::{MAX_FILE_BYTES, read_limited};

const MAX_FOLDER_BYTES: usize = 64 << 20;
const MAX_FOLDER_FILES: usize = 1_000;

/// A file's path and its content.
pub(crate) type Source = (PathBuf, Vec<u8>);

pub(crate) fn read(path: &Path) -> Result<Source> {
    Ok((path.into(), read_limited(path, MAX_FILE_BYTES)?))
}

pub(crate) fn read_all(files: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    let mut total = 0;
    for file in files {
        let source = read(file)?;
        total += source.1.len();
        ensure!(
            total <= MAX_FOLDER_BYTES,
            "the files are too large; the most is {} MiB in all",
            MAX_FOLDER_BYTES >> 20
        );
        sources.push(source);
    }
    Ok(sources)
}

/// Lists the file itself, or a folder's YAML files sorted by name. Hidden entries are skipped,
/// since a Kubernetes ConfigMap keeps copies of its files in them.
pub(crate) fn envoy_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = path
        .read_dir()
        .with_context(|| format!("cannot read {}", path.display()))?
        .flatten();
    let visible = entries
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path());
    let is_yaml = |file: &PathBuf| {
        file.extension().is_some_and(|it| {
            ["yaml", "yml"]
                .iter()
                .any(|known| it.eq_ignore_ascii_case(known))
        })
    };
    let mut files: Vec<_> = visible.filter(is_yaml).take(MAX_FOLDER_FILES + 1).collect();
    ensure!(
        (1..=MAX_FOLDER_FILES).contains(&files.len()),
        "{} must hold 1 to {MAX_FOLDER_FILES} .yaml or .yml files",
        path.display()
    );
    files.sort();
    Ok(files)
}
