//! The calendar quota: a fixed window that ends at a civil time. The account holds that end. A limit
//! that names the customer's own calendar moves it there, and any other leaves it alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::account::{Account, Quota};
#[cfg(feature = "redis")]
use super::meter::Report;
use super::meter::{MAX_LENGTH, Meter, Step};
use crate::billing::QuotaWindow;
use crate::calendar::Calendar;
use crate::clock::Time;
use crate::decision::{Decision, NEVER};
use crate::operation::Operation;

#[derive(Debug, Clone)]
pub(crate) struct CalendarWindow {
    pub(crate) quota: Quota,
    pub(crate) calendar: Calendar,
    /// Whether a stored window that ends elsewhere is moved to end at this calendar's next edge.
    pub(crate) moves_end: bool,
    /// The limit's identity, if its accounts can be listed. Those of a rule can.
    pub(crate) listed_as: Option<Arc<str>>,
    /// The edge that was last found. A window that ends there needs no second search.
    known_edge: Arc<AtomicU64>,
}

impl CalendarWindow {
    pub(crate) fn new(
        quota: Quota,
        calendar: Calendar,
        moves_end: bool,
        listed_as: Option<Arc<str>>,
    ) -> Self {
        Self {
            quota,
            calendar,
            moves_end,
            listed_as,
            known_edge: Arc::default(),
        }
    }

    /// The calendar's next edge, if the open window is to be moved there.
    fn new_end(&self, account: &Account, now: u64) -> Option<u64> {
        if !self.moves_end || account.open.to == self.known_edge.load(Relaxed) {
            return None;
        }
        let end = self.calendar.window_at(now).end;
        self.known_edge.store(end, Relaxed);
        Some(end)
    }

    fn decision(
        &self,
        account: &Account,
        allowed: bool,
        cost: u64,
        (now, clock): (u64, u64),
    ) -> Decision {
        let Quota { count, overage, .. } = self.quota;
        let reset_after = if account.is_open() {
            self.wait_for(account, clock, count)
        } else {
            0
        };
        let retry_after = match allowed {
            true => 0,
            false if cost > count + account.credits + overage => NEVER,
            false => reset_after,
        };
        Decision {
            allowed,
            is_of_quota: true,
            used: self.used(account, now),
            remaining: self.quota.room_in(&account.open) + account.credits,
            overage: account.open.overage,
            credits: account.credits,
            retry_after,
            reset_after,
            ..Decision::unused(count, now)
        }
    }

    /// The account's last `keep` closed windows as of now.
    pub(crate) fn history(&self, mut account: Account, now: u64) -> Vec<QuotaWindow> {
        account.advance(self.quota.grain, now);
        let oldest = self.calendar.start_before(now, self.quota.keep);
        account
            .past
            .retain(|window| oldest < window.to && window.to <= now);
        account.past.truncate(self.quota.keep as usize);
        account.past
    }
}

impl Meter for CalendarWindow {
    type State = Account;

    fn capacity(&self) -> u64 {
        self.quota.count
    }

    fn grain(&self) -> u64 {
        self.quota.grain
    }

    /// Finding the window's end is slow, so it is left to the first charge.
    fn open(&self, _now: u64) -> Account {
        Account::default()
    }

    fn is_clear(&self, account: &Account, now: u64) -> bool {
        account.is_clear(self.quota.grain, now)
    }

    fn stamp(account: &Account) -> u64 {
        account.first_charge
    }

    fn shift_back(account: &mut Account, by: u64) {
        account.first_charge -= by;
        account.open.from = account.open.from.saturating_sub(by);
        account.open.to -= by;
    }

    fn available(&self, account: &Account, _now: u64) -> u64 {
        let overage = self.quota.overage.saturating_sub(account.open.overage);
        self.quota.room_in(&account.open) + account.credits + overage
    }

    fn used(&self, account: &Account, _now: u64) -> u64 {
        account.open.used
    }

    fn wait_for(&self, account: &Account, now: u64, _units: u64) -> u64 {
        account.open.to - now
    }

    /// What a settlement adds belongs to the window of its estimate, for as long as that is kept.
    fn charge(&self, account: &mut Account, now: u64, step: Step) {
        if let Some(time) = step.charged_at.filter(|_| step.is_correction) {
            // The twin knows only these edges.
            let edges = || {
                let [first, middle, last] = self.calendar.edges_near(now);
                let mut windows = [(first, middle), (middle, last)].into_iter();
                windows.find(|(from, to)| (*from..*to).contains(&time))
            };
            if account.charge_closed_window(&self.quota, (time, now), step.cost, edges) {
                return;
            }
        }
        if !account.is_open() {
            let edges = self.calendar.window_at(now);
            account.open_window(now, edges.start, edges.end);
        }
        account.charge_open_window(&self.quota, step.cost);
    }

    fn refund(&self, account: &mut Account, _now: u64, step: Step) {
        account.refund(step.charged_at, step.cost);
    }

    #[cfg(feature = "redis")]
    fn restore(&self, Report { decision, .. }: &Report, now: u64) -> Account {
        let Decision {
            used,
            overage,
            credits,
            ..
        } = *decision;
        let room = decision.remaining.saturating_sub(credits);
        let own = decision.limit.saturating_sub(room);
        let open = QuotaWindow {
            from: now,
            to: now + decision.reset_after,
            used,
            overage,
            credits_used: if room > 0 {
                (used - overage).saturating_sub(own)
            } else {
                0
            },
        };
        Account {
            open,
            first_charge: now,
            credits,
            ..Account::default()
        }
    }

    /// Four closed windows take about as much memory as a key.
    fn extra_keys(account: &Account) -> usize {
        account.past.len() / 4
    }

    /// A quota of 0 may have credits.
    fn is_closed_to(&self, _step: Step) -> bool {
        false
    }

    fn apply(&self, account: &mut Account, clock: u64, step: Step) -> Decision {
        let Step {
            operation, cost, ..
        } = step;
        account.advance(self.quota.grain, clock);
        if operation == Operation::Reset {
            account.open = QuotaWindow::default();
        }
        let (mut now, stored) = (clock, (account.first_charge, account.open.to));
        if account.is_open() && account.first_charge > clock {
            now = self.after_clock_step(account, clock);
        } else if account.is_open()
            && let Some(end) = self.new_end(account, clock)
        {
            account.first_charge = account.first_charge.max(end.saturating_sub(MAX_LENGTH));
            account.open.to = end;
        }
        let allowed = !operation.can_be_denied() || cost <= self.available(account, now);
        match operation {
            _ if !allowed || cost == 0 => {}
            Operation::Check | Operation::Record => self.charge(account, now, step),
            Operation::Refund => self.refund(account, now, step),
            Operation::Peek | Operation::Reset => {}
        }
        let decision = self.decision(account, allowed, cost, (now, clock));
        if step.is_read_only && stored.0 <= clock {
            (account.first_charge, account.open.to) = stored;
        }
        decision
    }

    #[inline(always)]
    fn time(&self, now: Time) -> u64 {
        now.unix
    }
}

#[cfg(feature = "redis")]
impl super::meter::Scripted for CalendarWindow {
    const KIND: u8 = 5;

    fn arguments(&self, step: Step, about: u64) -> super::meter::Arguments {
        let [first, middle, last] = self.calendar.edges_near(about);
        let Quota {
            count,
            overage,
            keep,
            grain,
        } = self.quota;
        let moves_end = self.moves_end && !step.is_read_only;
        let charged_at = match step.operation {
            Operation::Refund => super::meter::charged_at_argument(step),
            _ => 0,
        };
        [
            step.cost,
            charged_at,
            count,
            grain,
            first,
            middle,
            last,
            moves_end.into(),
            overage,
            keep,
        ]
    }
}
