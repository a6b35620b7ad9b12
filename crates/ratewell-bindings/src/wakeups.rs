//! Tells an event loop which of its calls to poll again.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

#[derive(Clone)]
pub struct Wakeups(Arc<Queue>);

struct Queue {
    woken: Mutex<Vec<u32>>,
    rouse_loop: Box<dyn Fn() + Send + Sync>,
}

impl Wakeups {
    /// `rouse_loop` is called from any thread, and only once for all the calls that wake before the
    /// loop takes them.
    pub fn new(rouse_loop: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Queue {
            woken: Mutex::default(),
            rouse_loop: Box::new(rouse_loop),
        }))
    }

    pub fn waker(&self, id: u32) -> Waker {
        Arc::new(Numbered {
            queue: self.0.clone(),
            id,
        })
        .into()
    }

    /// Takes the ids of the woken calls. An id may come twice, or after its call has ended.
    pub fn take(&self) -> Vec<u32> {
        std::mem::take(&mut self.0.woken.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct Numbered {
    queue: Arc<Queue>,
    id: u32,
}

impl Wake for Numbered {
    fn wake(self: Arc<Self>) {
        let mut woken = self
            .queue
            .woken
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        woken.push(self.id);
        let is_first = woken.len() == 1;
        drop(woken);
        if is_first {
            (self.queue.rouse_loop)();
        }
    }
}
