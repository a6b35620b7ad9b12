//! What a key has under a calendar quota: its open window, its credits and its closed windows.
//! `lua/account.lua` is the twin.

use super::meter::MAX_USED;
use crate::billing::{GrantOutcome, ListedAccount, QuotaWindow, StoredKey};
use crate::clock::DAY;

const LONGEST_RETENTION: u64 = 36_500 * DAY;

/// What a limit allows in each window, and keeps of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Quota {
    pub(crate) count: u64,
    /// [`MAX_USED`] if it is unlimited.
    pub(crate) overage: u64,
    pub(crate) keep: u64,
    /// The period's usual length.
    pub(crate) grain: u64,
}

impl Quota {
    pub(super) fn room_in(&self, window: &QuotaWindow) -> u64 {
        let own = window.used - window.overage - window.credits_used;
        self.count.saturating_sub(own)
    }
}

/// A little longer than any `keep` windows in a row.
fn retention(keep: u64, grain: u64) -> u64 {
    match keep {
        0 => 0,
        _ => (keep * (grain + grain / 30) + DAY / 12).min(LONGEST_RETENTION),
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Account {
    /// No window is open while its `used` is 0.
    pub(crate) open: QuotaWindow,
    /// The open window takes no refund of an earlier charge, which a reset has forgotten.
    pub(crate) first_charge: u64,
    pub(crate) credits: u64,
    /// The most that any limit which has charged it keeps, so that no other plan erases history.
    pub(crate) keep: u64,
    /// Newest first. Each has some usage.
    pub(crate) past: Vec<QuotaWindow>,
    /// The key as people know it, for lists.
    pub(crate) handle: Option<Box<str>>,
}

impl Account {
    pub(super) fn is_open(&self) -> bool {
        self.open.used > 0
    }

    fn last_closed(&self) -> u64 {
        self.past.first().map_or(0, |window| window.to)
    }

    pub(crate) fn is_clear(&self, grain: u64, now: u64) -> bool {
        let last = if self.is_open() {
            self.open.to
        } else {
            self.last_closed()
        };
        self.credits == 0 && (last == 0 || last + retention(self.keep, grain) <= now)
    }

    /// Closes the open window if it has ended.
    pub(crate) fn advance(&mut self, grain: u64, now: u64) {
        if self.is_clear(grain, now) {
            *self = Self::default();
        } else if self.is_open() && self.open.to <= now {
            let closed = std::mem::take(&mut self.open);
            self.insert_past(0, closed);
        }
    }

    fn insert_past(&mut self, place: usize, window: QuotaWindow) {
        // Most accounts keep one window, and a `Vec` would make room for four.
        self.past.reserve_exact(1);
        self.past.insert(place, window);
        self.past.truncate(self.keep as usize);
    }

    pub(super) fn open_window(&mut self, time: u64, from: u64, to: u64) {
        self.first_charge = time;
        self.open = QuotaWindow {
            from: from.max(self.last_closed()).min(time),
            to,
            ..QuotaWindow::default()
        };
    }

    pub(super) fn charge_open_window(&mut self, quota: &Quota, units: u64) {
        self.open = self.charged(self.open, quota, units);
    }

    /// Takes from the window, then from credits, and then from overage. A quota with no overage has
    /// the rest as a debt in its window.
    fn charged(&mut self, mut window: QuotaWindow, quota: &Quota, units: u64) -> QuotaWindow {
        let units = units.min(MAX_USED - window.used);
        let beyond = units.saturating_sub(quota.room_in(&window));
        let credits = beyond.min(self.credits);
        self.credits -= credits;
        self.keep = self.keep.max(quota.keep);
        window.used += units;
        window.credits_used += credits;
        if quota.overage > 0 {
            window.overage += beyond - credits;
        }
        window
    }

    /// Gives back in the reverse order.
    fn refunded(&mut self, mut window: QuotaWindow, units: u64) -> QuotaWindow {
        let units = units.min(window.used);
        let overage = units.min(window.overage);
        let credits = (units - overage).min(window.credits_used);
        self.credits = (self.credits + credits).min(MAX_USED);
        window.used -= units;
        window.overage -= overage;
        window.credits_used -= credits;
        window
    }

    /// With no time, the refund is for the open window.
    pub(super) fn refund(&mut self, charged_at: Option<u64>, units: u64) {
        let earlier = charged_at.filter(|time| !self.is_open() || *time < self.first_charge);
        if let Some(time) = earlier {
            self.refund_closed_window(time, units);
        } else if charged_at.is_none_or(|time| time < self.open.to) {
            self.open = self.refunded(self.open, units);
        }
    }

    fn refund_closed_window(&mut self, time: u64, units: u64) {
        if let Ok(place) = self.place_of(time) {
            self.past[place] = self.refunded(self.past[place], units);
            self.past.retain(|window| window.used > 0);
        }
    }

    /// The place of the closed window that a time is in or, as an error, where it would go.
    fn place_of(&self, time: u64) -> Result<usize, usize> {
        match self.past.iter().position(|window| time >= window.from) {
            Some(place) if time < self.past[place].to => Ok(place),
            place => Err(place.unwrap_or(self.past.len())),
        }
    }

    /// Charges the closed window that a time is in. Returns false if there is none, or it is not
    /// kept. `edges` finds that window, for one that has no usage yet.
    pub(super) fn charge_closed_window(
        &mut self,
        quota: &Quota,
        (time, now): (u64, u64),
        units: u64,
        edges: impl FnOnce() -> Option<(u64, u64)>,
    ) -> bool {
        if self.is_open() && time >= self.open.from {
            return false;
        }
        let place = match self.place_of(time) {
            Ok(place) => {
                self.past[place] = self.charged(self.past[place], quota, units);
                return true;
            }
            Err(place) => place,
        };
        let keep = self.keep.max(quota.keep);
        let is_kept = |to: u64| to <= now && now < to + retention(keep, quota.grain);
        let Some((from, to)) = edges().filter(|edges| is_kept(edges.1) && place < keep as usize)
        else {
            return false;
        };
        let newer = self.past[..place]
            .last()
            .or(Some(&self.open).filter(|_| self.is_open()));
        let unused = QuotaWindow {
            from: self
                .past
                .get(place)
                .map_or(from, |older| from.max(older.to)),
            to: newer.map_or(to, |newer| to.min(newer.from)),
            ..QuotaWindow::default()
        };
        let window = self.charged(unused, quota, units);
        self.insert_past(place, window);
        true
    }

    /// The caller has seen to it that the grant is no repeat.
    pub(crate) fn grant(&mut self, amount: i64) -> GrantOutcome {
        let credits = self.credits.saturating_add_signed(amount);
        if credits > MAX_USED {
            return GrantOutcome::TooMany;
        }
        // A late refund must find the window that spent these credits.
        (self.credits, self.keep) = (credits, self.keep.max(1));
        GrantOutcome::Granted
    }

    /// The account as of now, unless it has nothing to show.
    pub(crate) fn listed(
        mut self,
        key: StoredKey,
        period: &str,
        grain: u64,
        now: u64,
    ) -> Option<ListedAccount> {
        self.advance(grain, now);
        let retention = retention(self.keep, grain);
        self.past.retain(|window| now < window.to + retention);
        let open = Some(self.open).filter(|_| self.is_open());
        (open.is_some() || self.credits > 0 || !self.past.is_empty()).then(|| ListedAccount {
            key: self
                .handle
                .map_or(key, |handle| StoredKey::Handle(handle.into())),
            period: period.into(),
            open,
            credits: self.credits,
            history: self.past,
        })
    }
}
