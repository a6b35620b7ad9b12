//! The spool's folder, which only its user may open, and the files in it.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::digest::hex_digest;
use crate::store::redis::receipts::unique_name;

const CHECKSUM_BYTES: usize = 8;

/// A folder's name has this much of its Redis's URL, for the people who look for it.
const SHOWN_CHARACTERS: usize = 60;

#[derive(Clone)]
pub(crate) struct Spool {
    folder: PathBuf,
}

impl Spool {
    /// `url` has no password, and `keys` tells apart the stores on one Redis. Nothing is made until
    /// there is something to keep.
    pub(crate) fn new(parent: &Path, url: &str, keys: &str) -> Self {
        let words = url.split(|it: char| !it.is_ascii_alphanumeric() && it != '.');
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let (user, shown) = (user(), words.join("-"));
        let hash = hex_digest(format!("{url} {keys}").as_bytes(), 8);
        Self {
            folder: parent.join(format!("ratewell-{user}-{shown:.SHOWN_CHARACTERS$}-{hash}")),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn read(&self, name: &str) -> io::Result<String> {
        self.ensure_private()?;
        read_checked(&self.folder.join(name))
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> io::Result<()> {
        self.make()?;
        write_checked(&self.folder.join(name), text)
    }

    pub(super) fn make(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)?;
        self.ensure_private()
    }

    /// Another user could have made the folder first, to read our files or to plant some. Windows
    /// gives each user a temporary folder of their own.
    pub(super) fn ensure_private(&self) -> io::Result<()> {
        let found = fs::symlink_metadata(&self.folder)?;
        #[cfg(unix)]
        let is_private = {
            use std::os::unix::fs::MetadataExt;
            found.uid() == user() && found.mode() & 0o077 == 0
        };
        #[cfg(not(unix))]
        let is_private = true;
        match found.is_dir() && is_private {
            true => Ok(()),
            false => Err(io::Error::other("it is not a folder for this user alone")),
        }
    }
}

fn user() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    0
}

/// Replaces a file in one step. The first line is a checksum, since a power cut can tear a file.
pub(super) fn write_checked(path: &Path, text: &str) -> io::Result<()> {
    let checksum = hex_digest(text.as_bytes(), CHECKSUM_BYTES);
    let draft = path.with_file_name(format!("{}.draft", unique_name()));
    fs::write(&draft, format!("{checksum}\n{text}"))
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| _ = fs::remove_file(&draft))
}

/// A file that is damaged gives [`ErrorKind::InvalidData`].
pub(super) fn read_checked(path: &Path) -> io::Result<String> {
    match fs::read_to_string(path)?.split_once('\n') {
        Some((checksum, text)) if checksum == hex_digest(text.as_bytes(), CHECKSUM_BYTES) => {
            Ok(text.into())
        }
        _ => Err(io::Error::new(ErrorKind::InvalidData, "a file is damaged")),
    }
}
