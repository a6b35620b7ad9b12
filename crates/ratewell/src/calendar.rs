//! The edges of a calendar quota's windows: `anchor + k * period`, as civil times in a zone.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recurrence {
    Days(i64),
    Months(i64),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Calendar {
    pub(crate) zone: TimeZone,
    pub(crate) anchor: DateTime,
    pub(crate) period: Recurrence,
}

/// One window, in Unix microseconds. It holds its start and not its end.
#[derive(Clone, Copy)]
pub(crate) struct Edges {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Calendar {
    /// The window that a time is in.
    pub(crate) fn window_at(&self, time: u64) -> Edges {
        self.numbered_window_at(time).1
    }

    /// The start of the window that is so many before a time's own.
    pub(crate) fn start_before(&self, time: u64, windows: u64) -> u64 {
        let (number, _) = self.numbered_window_at(time);
        self.edge(number - windows as i64).max(0) as u64
    }

    fn numbered_window_at(&self, time: u64) -> (i64, Edges) {
        let mut number = self.guess_number(time);
        let mut start = self.edge(number);
        let mut end = self.edge(number + 1);
        while start > time as i64 {
            number -= 1;
            end = start;
            start = self.edge(number);
        }
        while end <= time as i64 {
            number += 1;
            start = end;
            end = self.edge(number + 1);
        }
        (
            number,
            Edges {
                start: start.max(0) as u64,
                end: end as u64,
            },
        )
    }

    /// The three edges of a time's window and of its nearer neighbour. They still serve if the time
    /// is off by half a period.
    pub(crate) fn edges_near(&self, time: u64) -> [u64; 3] {
        let Edges { start, end } = self.window_at(time);
        if start > 0 && time - start < end - time {
            [self.window_at(start - 1).start, start, end]
        } else {
            [start, end, self.window_at(end).end]
        }
    }

    /// Estimates the number of the window that a time is in. It goes by dates alone, and so can be
    /// one off.
    fn guess_number(&self, time: u64) -> i64 {
        let instant = Timestamp::from_microsecond(time as i64).unwrap_or(Timestamp::MAX);
        let today = self.zone.to_datetime(instant).date();
        let anchor = self.anchor.date();
        match self.period {
            Recurrence::Days(days) => {
                (today.duration_since(anchor).as_hours() / 24).div_euclid(days)
            }
            Recurrence::Months(months) => {
                let years_passed = i64::from(today.year() - anchor.year());
                (12 * years_passed + i64::from(today.month() - anchor.month())).div_euclid(months)
            }
        }
    }

    /// Each edge is worked out from the anchor, so that a short month does not move the later ones.
    /// A time that the zone skips moves forward by the gap, and one that it repeats is the first.
    fn edge(&self, number: i64) -> i64 {
        let from_anchor = match self.period {
            Recurrence::Days(days) => Span::new().try_days(number * days),
            Recurrence::Months(months) => Span::new().try_months(number * months),
        };
        let civil = from_anchor.and_then(|span| self.anchor.checked_add(span));
        let instant = civil.and_then(|civil| self.zone.to_ambiguous_timestamp(civil).compatible());
        // Only an edge after the year 9999 fails.
        instant.map_or(i64::MAX, |instant| instant.as_microsecond())
    }
}
