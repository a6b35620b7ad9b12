//! How many connections the process can afford.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MAX_CONNECTIONS: usize = 16_384;

/// File descriptors for Redis's nodes, config files and the runtime.
const RESERVED: usize = 192;

/// Raises the limit on open files as far as is needed and allowed. Each listener gets an equal
/// share of it, so that the clients of one cannot starve the other.
pub(crate) fn connections_per_listener(listeners: usize) -> usize {
    let wanted = (listeners * MAX_CONNECTIONS + RESERVED) as u64;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let raised = maximum.map_or(wanted, |maximum| maximum.min(wanted));
        let _reported_below = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(raised),
                maximum,
            },
        );
    }
    let files = getrlimit(Resource::Nofile)
        .current
        .map_or(wanted, |current| current.min(wanted)) as usize;
    let share = (files.saturating_sub(RESERVED).max(files / 2) / listeners).max(1);
    if share < MAX_CONNECTIONS {
        tracing::info!(
            "the limit of {files} open files allows {share} connections a listener; raise it for \
             more"
        );
    }
    share
}
