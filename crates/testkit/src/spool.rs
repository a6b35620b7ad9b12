//! The files that stores leave in their spools.

use std::fs;
use std::path::{Path, PathBuf};

/// The files at any depth. Those that are removed meanwhile may be left out.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => vec![path],
    };
    entries.flat_map(|entry| files(entry.path())).collect()
}

/// How many stores have a backlog in the spools under this folder.
pub fn backlogs_in(folder: &Path) -> usize {
    let files = files_under(folder);
    files.iter().filter(|path| path.ends_with("lock")).count()
}

/// An earlier test may have left a backlog for a Redis that had this port.
pub(crate) fn remove_spools_for(port: u16) {
    let address = format!("-127.0.0.1-{port}-");
    // A server under test has no TMPDIR, and so uses the second folder.
    let folders = [std::env::temp_dir(), "/tmp".into()].map(fs::read_dir);
    for entry in folders.into_iter().flatten().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("ratewell-") && name.contains(&address) {
            let _unless_it_is_another_users = fs::remove_dir_all(entry.path());
        }
    }
}
