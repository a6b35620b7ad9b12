//! The body of a response that passed through the layer.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::slots::Slots;

pin_project_lite::pin_project! {
    /// The inner service's body, or that of the layer's own answer.
    #[derive(Debug)]
    pub struct ResponseBody<B> {
        #[pin]
        inner: Option<B>,
        own: Bytes,
        // The server drops the body once it is sent, or the client has gone. That frees the
        // request's slots.
        slots: AssertUnwindSafe<Option<Slots>>,
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn inner(body: B, slots: Option<Slots>) -> Self {
        Self {
            inner: Some(body),
            own: Bytes::new(),
            slots: AssertUnwindSafe(slots),
        }
    }

    pub(super) fn own(body: Vec<u8>) -> Self {
        Self {
            inner: None,
            own: body.into(),
            slots: AssertUnwindSafe(None),
        }
    }
}

impl<B> Default for ResponseBody<B> {
    /// An empty body, which outer layers such as CORS need for their own answers.
    fn default() -> Self {
        Self::own(Vec::new())
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let this = self.project();
        match this.inner.as_pin_mut() {
            Some(inner) => inner.poll_frame(context),
            None => Poll::Ready(
                (!this.own.is_empty()).then(|| Ok(Frame::data(std::mem::take(this.own)))),
            ),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.inner
            .as_ref()
            .map_or(self.own.is_empty(), B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner
            .as_ref()
            .map_or(SizeHint::with_exact(self.own.len() as u64), B::size_hint)
    }
}
