//! Tokens, passwords and certificates in files, which are read again when they change.

use std::path::PathBuf;

use anyhow::Result;
use ratewell_rules::file::{WATCH_EVERY, Watch, read_limited};

const MAX_BYTES: u64 = 4 << 20;

/// Files that make sense together, such as a certificate and its key.
pub(crate) struct SecretFiles {
    paths: Vec<PathBuf>,
    /// The content of each file, in the order of `paths`.
    pub(crate) contents: Vec<Vec<u8>>,
}

impl SecretFiles {
    pub(crate) fn read<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        let paths: Vec<_> = paths.into_iter().cloned().collect();
        Ok(Self {
            contents: paths
                .iter()
                .map(|path| read_limited(path, MAX_BYTES))
                .collect::<Result<_, _>>()?,
            paths,
        })
    }

    /// Watches the files, and calls `apply` once a change has settled. A file that cannot be read
    /// keeps its last content, and does not hold up the others.
    pub(crate) fn follow(
        self,
        what: &'static str,
        mut apply: impl FnMut(&[Vec<u8>]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let Self {
            paths,
            mut contents,
        } = self;
        if paths.is_empty() {
            return Ok(());
        }
        let mut watch = Watch::default();
        std::thread::Builder::new()
            .name("secrets".into())
            .spawn(move || {
                loop {
                    std::thread::sleep(WATCH_EVERY);
                    if !watch.has_changed(&paths) {
                        continue;
                    }
                    let before = contents.clone();
                    for (content, path) in contents.iter_mut().zip(&paths) {
                        match read_limited(path, MAX_BYTES) {
                            Ok(new) => *content = new,
                            Err(error) => {
                                tracing::error!("{error:#}; its last content stays in force")
                            }
                        }
                    }
                    if contents != before {
                        match apply(&contents) {
                            Ok(()) => tracing::info!("reloaded {what}"),
                            Err(error) => tracing::error!("cannot reload {what}: {error:#}"),
                        }
                    }
                }
            })?;
        Ok(())
    }
}
