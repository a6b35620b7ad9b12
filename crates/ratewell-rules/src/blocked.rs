//! The figures that a blocked key is shown. They come from the store, but a blocked key that sends
//! a flood must not cost Redis a call for each request.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use ratewell::{Decision, Limit};

use crate::check::Check;

/// A key's figures are read this many times in one span. Its further requests get the last reading.
const READS_A_SPAN: u32 = 10;
const SPAN: Duration = Duration::from_secs(1);

/// A span ends early once it has this many readings.
const MAX_READINGS: usize = 65_536;

pub(crate) struct BlockedFigures(Mutex<Span>);

struct Span {
    start: Instant,
    /// By the key's digest, the rule's place, and the place of the check in its request.
    readings: HashMap<(u128, Option<usize>, usize), Reading>,
}

struct Reading {
    limit: Limit,
    figures: Decision,
    reads: u32,
}

impl Default for BlockedFigures {
    fn default() -> Self {
        Self(Mutex::new(Span {
            start: Instant::now(),
            readings: HashMap::default(),
        }))
    }
}

impl BlockedFigures {
    fn current_span(&self) -> MutexGuard<'_, Span> {
        let mut span = self.0.lock();
        if span.start.elapsed() >= SPAN || span.readings.len() >= MAX_READINGS {
            span.start = Instant::now();
            span.readings.clear();
        }
        span
    }

    /// The last figures of a check whose key has had all its reads.
    pub(crate) fn of_flood(&self, place: usize, check: &Check) -> Option<Decision> {
        let span = self.current_span();
        let reading = span
            .readings
            .get(&(check.key.digest(), check.source.position, place))?;
        (reading.reads >= READS_A_SPAN && reading.limit == *check.limit).then_some(reading.figures)
    }

    pub(crate) fn remember(&self, place: usize, check: &Check, figures: Decision) {
        let id = (check.key.digest(), check.source.position, place);
        let readings = &mut self.current_span().readings;
        let reads = readings.get(&id).map_or(0, |earlier| earlier.reads) + 1;
        let limit = check.limit.clone().into_owned();
        readings.insert(
            id,
            Reading {
                limit,
                figures,
                reads,
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;
    use std::time::UNIX_EPOCH;

    use ratewell::http::Key;

    use super::*;
    use crate::check::CheckSource;

    #[test]
    fn a_whole_blocked_network_leaves_a_bounded_number_of_readings() {
        let source = CheckSource::new("address".into(), 0, None);
        let limit: Limit = "10/min".parse().unwrap();
        let figures = BlockedFigures::default();
        for address in 0..2 * MAX_READINGS {
            // Time must not be what ends the span.
            figures.0.lock().start = Instant::now();
            let key = Key::verbatim(&address.to_be_bytes());
            let check = Check::new(&source, Cow::Borrowed(&limit), "".into(), key, 1);
            figures.remember(0, &check, Decision::with_no_usage(10, UNIX_EPOCH));
            assert!(figures.0.lock().readings.len() <= MAX_READINGS);
        }
    }
}
