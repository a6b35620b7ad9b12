//! Noticing that files have changed. It looks at their metadata, which shows a write in place, a
//! rename and a swap of symbolic links alike, on any file system.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// How often to call [`Watch::has_changed`]. It is also how long a file must stay as it is to count
/// as whole.
pub const WATCH_EVERY: Duration = Duration::from_millis(200);

/// What has been seen of some files that belong together.
#[derive(Default)]
pub struct Watch {
    /// What the last look saw, and when that was first seen.
    seen: Option<(Vec<Option<Stamp>>, Instant)>,
    reported: Option<Vec<Option<Stamp>>>,
}

/// A copy can keep a file's length and modification time, so the inode and its change time are
/// compared too.
#[derive(Clone, PartialEq)]
struct Stamp {
    length: u64,
    inode: u64,
    modified: Option<SystemTime>,
    changed: SystemTime,
}

impl Stamp {
    #[cfg(unix)]
    fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let changed =
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self {
            length: file.len(),
            inode: file.ino(),
            modified: file.modified().ok(),
            changed,
        }
    }

    #[cfg(not(unix))]
    fn of(file: &Metadata) -> Self {
        let modified = file.modified().ok();
        Self {
            length: file.len(),
            inode: 0,
            modified,
            changed: modified.unwrap_or(UNIX_EPOCH),
        }
    }
}

impl Watch {
    /// Starts to watch. Call it just before you first read the files.
    pub fn new(paths: &[impl AsRef<Path>]) -> Self {
        let mut watch = Self::default();
        watch.has_changed(paths);
        watch
    }

    /// Whether to read the files again. It waits until they have stopped changing, since a file
    /// that is still being written may be valid and yet lack its last lines.
    pub fn has_changed(&mut self, paths: &[impl AsRef<Path>]) -> bool {
        let files: Vec<_> = paths
            .iter()
            .map(|path| path.as_ref().metadata().ok())
            .collect();
        // A pipe, such as a shell's <(...), can be read only once.
        if files.iter().flatten().any(|file| !file.is_file()) {
            return false;
        }
        let stamps: Vec<_> = files
            .iter()
            .map(|file| file.as_ref().map(Stamp::of))
            .collect();
        let first_seen = self
            .seen
            .take()
            .filter(|(seen, _)| *seen == stamps)
            .map_or_else(Instant::now, |(_, at)| at);
        // A caller that looks only now and then need not look twice at a change that is plainly
        // old.
        let is_old = |stamp: &Option<Stamp>| {
            stamp
                .as_ref()
                .is_some_and(|it| it.changed.elapsed().is_ok_and(|age| age >= WATCH_EVERY))
        };
        let is_whole =
            first_seen.elapsed() >= WATCH_EVERY || !stamps.is_empty() && stamps.iter().all(is_old);
        let has_changed = is_whole && self.reported.as_ref() != Some(&stamps);
        if has_changed {
            self.reported = Some(stamps.clone());
        }
        self.seen = Some((stamps, first_seen));
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_reported_once_and_only_after_the_file_has_stood_still() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut watch = Watch::new(&[&file]);
        for text in ["rules: [", "rules: []"] {
            let started = Instant::now();
            std::fs::write(&file, text).unwrap();
            testkit::eventually("the change is reported", || watch.has_changed(&[&file]));
            // A file's times come from a clock that can lag by a tick.
            assert!(started.elapsed() >= WATCH_EVERY - Duration::from_millis(20));
            assert!(!watch.has_changed(&[&file]));
        }
    }
}
