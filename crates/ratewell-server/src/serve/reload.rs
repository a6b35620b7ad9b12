//! Loads a config, and loads it again when its content changes or on SIGHUP.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};

use anyhow::Result;
use sha2::{Digest, Sha256};

use crate::config;
use crate::envoy::Domains;
use crate::state::ServerState;
use ratewell::text::counted;
use ratewell_rules::file::{WATCH_EVERY, Watch, load};

#[derive(Clone, Copy)]
pub(super) enum Format {
    Rules,
    Envoy,
}

pub(super) struct Config {
    format: Format,
    path: PathBuf,
    /// The digest of the content that was last tried.
    tried: Option<[u8; 32]>,
}

/// Puts a loaded config in force.
type Install = Box<dyn FnOnce(&ServerState)>;

impl Config {
    pub(super) fn new(format: Format, path: &Path) -> Self {
        Self {
            format,
            path: path.into(),
            tried: None,
        }
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        match self.format {
            Format::Rules => Ok(vec![self.path.clone()]),
            Format::Envoy => config::envoy_files(&self.path),
        }
    }

    /// Reads and parses the config. Returns `None` if it is unchanged since the last attempt.
    pub(super) fn load(&mut self) -> Result<Option<Install>> {
        let previous = self.tried.take();
        let sources = config::read_all(&self.files()?)?;
        let digest = sources.iter().fold(Sha256::new(), |all, (_, bytes)| {
            all.chain_update(Sha256::digest(bytes))
        });
        let (digest, place) = (digest.finalize().into(), self.format as usize);
        self.tried = Some(digest);
        if self.tried == previous {
            return Ok(None);
        }
        let log = |warnings: &[String]| {
            warnings
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"))
        };
        let install: Install = match self.format {
            Format::Rules => {
                let rules = load(&self.path, &sources[0].1)?;
                log(&rules.warnings);
                Box::new(|state| state.engine.set_rules(rules))
            }
            Format::Envoy => {
                let domains = Domains::load(&sources)?;
                log(&domains.warnings);
                Box::new(|state| state.set_envoy(domains))
            }
        };
        Ok(Some(Box::new(move |state| {
            install(state);
            state.files.lock()[place].digest = digest;
        })))
    }

    /// Starts the thread that reloads. A message on the channel makes it do so at once.
    pub(super) fn watch(mut self, state: &'static ServerState) -> Result<SyncSender<()>> {
        let (ask, asked) = sync_channel(1);
        // The watch starts empty, so that it cannot miss a change made since the first load. `load`
        // skips content that is unchanged.
        let mut watch = Watch::default();
        std::thread::Builder::new()
            .name("reload".into())
            .spawn(move || {
                loop {
                    let forced = match asked.recv_timeout(WATCH_EVERY) {
                        Err(RecvTimeoutError::Disconnected) => return,
                        received => received.is_ok(),
                    };
                    if forced {
                        self.tried = None;
                    }
                    if watch.has_changed(&self.files().unwrap_or_default()) || forced {
                        self.reload(state);
                    }
                }
            })?;
        Ok(ask)
    }

    fn reload(&mut self, state: &ServerState) {
        // A pipe, such as a shell's <(...), can be read only once.
        if self
            .path
            .metadata()
            .is_ok_and(|it| !it.is_file() && !it.is_dir())
        {
            return;
        }
        let failure = match self.load() {
            Ok(None) => return,
            Ok(Some(install)) => {
                install(state);
                state.engine.metrics.observe_reload(false);
                tracing::info!(file = %self.path.display(), "reloaded");
                None
            }
            Err(error) => {
                state.engine.metrics.observe_reload(true);
                let faults = format!("{error:#}");
                let (count, faults) = (
                    counted(faults.lines().count() as u64, "error"),
                    faults.replace('\n', " | "),
                );
                tracing::error!("reload failed with {count}, so the old rules stay: {faults}");
                Some(faults)
            }
        };
        state.files.lock()[self.format as usize].last_reload =
            Some((jiff::Timestamp::now(), failure));
    }
}
