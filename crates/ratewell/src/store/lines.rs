//! The lines in which the waiters of one process stand: one for each limit and key. Only a waiter
//! that is first in all of its lines asks the store. All lines are in order of arrival, so no two
//! waiters wait for each other.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::timer::delay;
use crate::clock::Clock;

/// A waiter beyond this many gets a single try, as if its timeout were 0.
const MAX_WAITERS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Lines {
    state: Mutex<State>,
    /// The number of waiters, including those that have booked their turns.
    count: AtomicUsize,
    /// The process is about to end, so every waiter's time is up.
    is_closed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The tickets of the waiters in each line. No line is empty.
    lines: HashMap<u128, BTreeSet<u64>>,
    /// The waiters that stand in a line, by ticket.
    waiters: HashMap<u64, Waiter>,
    /// The waiters that sleep until their booked turns, by ticket.
    booked: HashMap<u64, Waker>,
    next_ticket: u64,
    notifications: u64,
}

/// Times are those of the steady clock.
#[derive(Default)]
struct Waiter {
    deadline: u64,
    /// The waiter cannot be admitted before this time.
    held_until: u64,
    is_notified: bool,
    waker: Option<Waker>,
}

impl Waiter {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl State {
    fn first_in(&mut self, line: u128) -> Option<&mut Waiter> {
        self.waiters.get_mut(self.lines.get(&line)?.first()?)
    }
}

impl Lines {
    pub(crate) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// A newcomer that finds its lines empty joins them only if it has to sleep. So callers that
    /// pass at once, or book their turns, ask the store side by side.
    pub(super) fn arrive<'a>(
        &'a self,
        ids: Vec<u128>,
        clock: &'a Clock,
        timeout: u64,
    ) -> Place<'a> {
        let is_one_too_many = self.count.fetch_add(1, Relaxed) >= MAX_WAITERS;
        let deadline = clock.now().steady + if is_one_too_many { 0 } else { timeout };
        let state = &mut *self.state.lock();
        state.next_ticket += 1;
        let place = Place {
            lines: self,
            clock,
            ids,
            ticket: state.next_ticket,
            deadline,
            notifications_seen: state.notifications,
        };
        if place.ids.iter().any(|id| state.lines.contains_key(id)) {
            place.join(state);
        }
        place
    }

    /// Empties the lines after a fork, since the parent's waiters would never leave them.
    pub(crate) fn empty(&self) {
        let state = &mut *self.state.lock();
        state.lines.clear();
        state.waiters.clear();
        state.booked.clear();
    }

    /// Ends every wait, now and from now on.
    pub(super) fn close(&self) {
        let state = &mut *self.state.lock();
        self.is_closed.store(true, Relaxed);
        state.waiters.values_mut().for_each(Waiter::wake);
        state.booked.drain().for_each(|(_, waker)| waker.wake());
    }

    /// Wakes the first waiter of each line.
    pub(crate) fn notify(&self, ids: impl Iterator<Item = u128>) {
        if self.count() == 0 {
            return;
        }
        let mut state = self.state.lock();
        state.notifications += 1;
        for id in ids {
            if let Some(first) = state.first_in(id) {
                first.is_notified = true;
                first.wake();
            }
        }
    }
}

/// One waiter's place. Dropping it leaves the lines.
pub(super) struct Place<'a> {
    lines: &'a Lines,
    clock: &'a Clock,
    ids: Vec<u128>,
    ticket: u64,
    deadline: u64,
    notifications_seen: u64,
}

impl Place<'_> {
    fn is_closed(&self) -> bool {
        self.lines.is_closed.load(Relaxed)
    }

    pub(super) fn time_left(&self) -> u64 {
        if self.is_closed() {
            return 0;
        }
        self.deadline.saturating_sub(self.clock.now().steady)
    }

    fn join(&self, state: &mut State) {
        // The waiter may have missed a notification while it stood in no line.
        let is_notified = state.notifications != self.notifications_seen;
        state.waiters.entry(self.ticket).or_insert(Waiter {
            deadline: self.deadline,
            is_notified,
            ..Waiter::default()
        });
        for id in &self.ids {
            state.lines.entry(*id).or_default().insert(self.ticket);
        }
    }

    pub(super) fn leave(&self) {
        let mut state = self.lines.state.lock();
        state.booked.remove(&self.ticket);
        if state.waiters.remove(&self.ticket).is_none() {
            return;
        }
        for id in &self.ids {
            state.lines.entry(*id).or_default().remove(&self.ticket);
            match state.first_in(*id) {
                Some(first) => first.wake(),
                None => _ = state.lines.remove(id),
            }
        }
    }

    /// Waits until this waiter is first in all of its lines. If that cannot happen by its deadline,
    /// the error is how long those ahead are known to be held.
    pub(super) async fn until_first(&self) -> Result<(), u64> {
        let mut timer = None;
        poll_fn(|context| {
            let state = &mut *self.lines.state.lock();
            let firsts = self
                .ids
                .iter()
                .filter_map(|id| state.lines.get(id)?.first());
            let held_until = firsts
                .filter(|ticket| **ticket < self.ticket)
                .map(|it| state.waiters[it].held_until)
                .max();
            let Some((held_until, own)) = held_until.zip(state.waiters.get_mut(&self.ticket))
            else {
                return Poll::Ready(Ok(()));
            };
            let mut is_late = held_until > self.deadline || self.time_left() == 0;
            if let Clock::System(_) = self.clock {
                let timer =
                    timer.get_or_insert_with(|| delay(Duration::from_micros(self.time_left())));
                is_late |= timer.as_mut().poll(context).is_ready();
            }
            if is_late {
                return Poll::Ready(Err(held_until.saturating_sub(self.clock.now().steady)));
            }
            // The waiter's first try will see any room that a notification announced.
            own.is_notified = false;
            own.waker = Some(context.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Sleeps in line for `wait`, or until notified. With `is_certain` there is no room earlier,
    /// and those behind who cannot wait so long are told at once. Returns false if a manual clock
    /// can advance no further.
    pub(super) async fn sleep_in_line(&self, wait: u64, is_certain: bool) -> bool {
        self.hold_lines(if is_certain {
            self.clock.now().steady + wait
        } else {
            0
        });
        let mut sleep = std::pin::pin!(sleep(self.clock, wait));
        poll_fn(|context| {
            if let Some(own) = self.lines.state.lock().waiters.get_mut(&self.ticket) {
                if std::mem::take(&mut own.is_notified) || self.is_closed() {
                    own.held_until = 0;
                    return Poll::Ready(true);
                }
                own.waker = Some(context.waker().clone());
            }
            sleep.as_mut().poll(context)
        })
        .await
    }

    /// Sleeps outside the lines. Returns false if they closed first.
    pub(super) async fn sleep_until_turn(&self, wait: u64) -> bool {
        let mut sleep = std::pin::pin!(sleep(self.clock, wait));
        poll_fn(|context| {
            if sleep.as_mut().poll(context).is_ready() {
                return Poll::Ready(true);
            }
            let mut state = self.lines.state.lock();
            if self.is_closed() {
                return Poll::Ready(false);
            }
            state.booked.insert(self.ticket, context.waker().clone());
            Poll::Pending
        })
        .await
    }

    fn hold_lines(&self, until: u64) {
        let state = &mut *self.lines.state.lock();
        self.join(state);
        for ticket in self
            .ids
            .iter()
            .flat_map(|id| state.lines[id].range(self.ticket..))
        {
            match state.waiters.get_mut(ticket) {
                Some(own) if *ticket == self.ticket => own.held_until = until,
                Some(other) if other.deadline < until => other.wake(),
                _ => {}
            }
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.leave();
        self.lines.count.fetch_sub(1, Relaxed);
    }
}

/// A manual clock is moved in place of sleeping. Returns false if it can advance no further.
async fn sleep(clock: &Clock, micros: u64) -> bool {
    let length = Duration::from_micros(micros);
    match clock {
        Clock::System(_) => delay(length).await,
        Clock::Manual(clock) => {
            let before = clock.micros();
            clock.advance(length);
            return clock.micros() != before;
        }
    }
    true
}
