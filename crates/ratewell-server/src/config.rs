//! The files that configure a server, read whole.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::file::read_limited;
use crate::rules::RuleSet;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file's path and its content.
pub(crate) type Source = (PathBuf, Vec<u8>);

pub(crate) fn read(path: &Path) -> Result<Source> {
    Ok((path.into(), read_limited(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", path.display()))?))
}

/// The rules in a file, with their warnings.
pub(crate) fn rules(path: &Path) -> Result<(RuleSet, Vec<String>)> {
    RuleSet::load(path, &read(path)?.1)
}
