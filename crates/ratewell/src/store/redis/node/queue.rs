//! The requests that wait for one node, oldest first.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::store::redis::request::Queued;

/// Past this many requests, the queue gives back its memory once it is empty.
const KEPT_CAPACITY: usize = 4_096;

pub(super) struct Queue {
    waiting: Mutex<Waiting>,
    arrival: Notify,
}

struct Waiting {
    requests: VecDeque<Queued>,
    /// The most that may wait; 0 once the queue is closed.
    room: usize,
}

pub(super) enum Refused {
    Full,
    Closed,
}

impl Queue {
    pub(super) fn new(room: usize) -> Self {
        Self {
            waiting: Mutex::new(Waiting {
                requests: VecDeque::new(),
                room,
            }),
            arrival: Notify::new(),
        }
    }

    pub(super) fn push(&self, request: Queued) -> Result<(), Refused> {
        let mut waiting = self.waiting.lock();
        if waiting.requests.len() >= waiting.room {
            return Err(if waiting.room == 0 {
                Refused::Closed
            } else {
                Refused::Full
            });
        }
        waiting.requests.push_back(request);
        let first = waiting.requests.len() == 1;
        drop(waiting);
        if first {
            self.arrival.notify_one();
        }
        Ok(())
    }

    pub(super) async fn until_not_empty(&self) {
        while self.waiting.lock().requests.is_empty() {
            self.arrival.notified().await;
        }
    }

    /// Moves the oldest requests to `taken`, up to a weight of `most` in all. Returns their weight.
    pub(super) fn take(&self, most: usize, taken: &mut Vec<Queued>) -> usize {
        let requests = &mut self.waiting.lock().requests;
        let mut weight = 0;
        while let Some(request) = requests.pop_front_if(|request| weight + request.weight <= most) {
            weight += request.weight;
            taken.push(request);
        }
        if requests.is_empty() {
            requests.shrink_to(KEPT_CAPACITY);
        } else {
            self.arrival.notify_one();
        }
        weight
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.lock().requests.len()
    }

    /// When the oldest request came.
    pub(super) fn oldest(&self) -> Option<Instant> {
        self.waiting
            .lock()
            .requests
            .front()
            .map(|request| request.queued_at)
    }

    /// Drops what waits, which its callers see as an error, and refuses all that comes later.
    pub(super) fn close(&self) {
        *self.waiting.lock() = Waiting {
            requests: VecDeque::new(),
            room: 0,
        };
    }
}
