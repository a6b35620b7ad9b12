//! A call that its caller polls.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::error::{Error, guarded};
use crate::io::Io;
use crate::process::Owned;

type Boxed<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;

/// A call in progress. Dropping it cancels the call.
pub struct Call<T> {
    future: Owned<Boxed<T>>,
    runtime: Option<Arc<Io>>,
}

impl<T: Send + 'static> Call<T> {
    pub(crate) fn ready(value: T) -> Self {
        Self::new(None, None, async { Ok(value) })
    }

    pub(crate) fn new(
        owner: Option<u32>,
        runtime: Option<Arc<Io>>,
        future: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Self {
        Self {
            future: Owned::by(owner, Box::pin(future)),
            runtime,
        }
    }

    /// Gives `None` if the call is not done, and wakes `waker` when it is worth polling again.
    /// After a result, it must not be polled again.
    pub fn poll(&mut self, waker: &Waker) -> Result<Option<T>, Error> {
        guarded(|| {
            let _inside = self.runtime.as_deref().map(|io| io.handle().enter());
            match self.future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(result) => result.map(Some),
                Poll::Pending => Ok(None),
            }
        })
    }

    /// Says that its caller will wait in an event loop, and not on a [`Blocker`](crate::Blocker).
    pub fn leave_to_our_thread(&self) {
        if let Some(io) = &self.runtime {
            io.serve_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error_of_that_call() {
        let mut call = Call::<()>::new(None, None, async { panic!("no {}", "luck") });
        assert_eq!(
            call.poll(Waker::noop()),
            Err(Error::Panic("Ratewell has a bug: no luck".into()))
        );
        assert_eq!(Call::ready(7).poll(Waker::noop()), Ok(Some(7)));
    }
}
