//! Everything for one node: its queue, its breaker, and the couriers that carry batches between the two.

use std::sync::Arc;

use super::Settings;
use super::connection::unavailable;
use super::courier::Courier;
use super::link::Link;
use super::queue::{Queue, Refused};
use super::request::Request;
use super::task::Task;
use super::url::Address;
use crate::error::Error;

/// Batches in flight at once. With one, Redis would idle while we read a reply; with many, batches would be small.
const COURIERS: usize = 3;

pub(super) struct Node {
    pub(super) queue: Queue,
    pub(super) link: Link,
    pub(super) settings: Arc<Settings>,
    /// Held by the courier that is answering a large flight.
    pub(super) turn: tokio::sync::Mutex<()>,
}

pub(super) struct Lane {
    node: Arc<Node>,
    _tasks: Vec<Task>,
}

impl Lane {
    pub(super) fn start(address: Address, settings: &Arc<Settings>) -> Arc<Self> {
        let (queue, link) = (Queue::new(settings.max_queue), Link::new(address));
        let node = Arc::new(Node { queue, link, settings: settings.clone(), turn: Default::default() });
        let mut tasks: Vec<_> = (0..COURIERS).map(|_| Task::spawn(Courier::new(node.clone()).run())).collect();
        let maintained = node.clone();
        tasks.push(Task::spawn(async move { maintained.link.maintain(&maintained.settings).await }));
        Arc::new(Self { node, _tasks: tasks })
    }

    pub(super) fn link(&self) -> &Link {
        &self.node.link
    }

    pub(super) fn submit(&self, request: Request) -> Result<(), Error> {
        self.link().health()?;
        self.node.queue.push(request).map_err(|refused| match refused {
            Refused::Full => {
                let waiting = self.node.settings.max_queue;
                unavailable(&self.link().address, format_args!("is behind: the queue of {waiting} requests is full"))
            }
            Refused::Closed => self.stopped(),
        })
    }

    pub(super) fn stopped(&self) -> Error {
        unavailable(&self.link().address, "is out of reach: the tokio runtime that made this store has shut down")
    }
}
