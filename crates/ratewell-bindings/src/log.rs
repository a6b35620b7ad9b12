//! The library's log lines, kept until a caller's thread can hand them to its language's logging.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

/// Once this many lines wait to be taken, later ones are dropped.
const MAX_LINES: usize = 100;

pub struct LogLine {
    pub is_warning: bool,
    pub text: String,
}

static LINES: Mutex<Vec<LogLine>> = Mutex::new(Vec::new());
static HAS_LINES: AtomicBool = AtomicBool::new(false);

pub(crate) fn collect_log() {
    let subscriber = tracing_subscriber::fmt()
        .without_time()
        .with_target(false)
        .with_level(false);
    let _only_the_first_counts = subscriber
        .with_writer(Collector { is_warning: false })
        .try_init();
}

#[inline]
pub fn has_log() -> bool {
    HAS_LINES.load(Relaxed)
}

pub fn take_log() -> Vec<LogLine> {
    let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
    HAS_LINES.store(false, Relaxed);
    std::mem::take(&mut lines)
}

#[derive(Clone, Copy)]
struct Collector {
    is_warning: bool,
}

impl MakeWriter<'_> for Collector {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        *self
    }

    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self {
            is_warning: *event.level() <= Level::WARN,
        }
    }
}

impl Write for Collector {
    /// The subscriber writes each line whole.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
        if lines.len() < MAX_LINES {
            lines.push(LogLine {
                is_warning: self.is_warning,
                text: String::from_utf8_lossy(line).trim().into(),
            });
            HAS_LINES.store(true, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
