//! The bodies of requests and responses, which count against the listener's memory for as long as
//! they are held.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Sleep;

use super::activity::Exchange;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) enum BodyError {
    TooLarge,
    TooSlow,
    Broken(hyper::Error),
}

impl fmt::Display for BodyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => write!(f, "the body is too large"),
            Self::TooSlow => write!(
                f,
                "the body did not arrive within {} seconds",
                BODY_TIMEOUT.as_secs()
            ),
            Self::Broken(error) => write!(f, "the body could not be read: {error}"),
        }
    }
}

impl std::error::Error for BodyError {}

pub(crate) struct RequestBody {
    incoming: Incoming,
    exchange: Arc<Exchange>,
    /// The timer starts the first time that a read has to wait.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl RequestBody {
    pub(super) fn new(incoming: Incoming, exchange: Arc<Exchange>) -> Self {
        if incoming.is_end_stream() {
            exchange.has_arrived();
        }
        Self {
            incoming,
            exchange,
            deadline: None,
        }
    }

    pub(crate) async fn read_all(mut self, most_bytes: usize) -> Result<Bytes, BodyError> {
        if self.size_hint().lower() > most_bytes as u64 {
            return Err(BodyError::TooLarge);
        }
        // Pieces are copied, since even a small one may keep a large buffer alive.
        let mut all = Vec::new();
        while let Some(frame) = self.frame().await {
            let piece = frame?.into_data().unwrap_or_default();
            if all.len() + piece.len() > most_bytes {
                return Err(BodyError::TooLarge);
            }
            all.extend_from_slice(&piece);
        }
        self.exchange.has_arrived();
        Ok(all.into())
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(context) else {
            let deadline = self
                .deadline
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(BODY_TIMEOUT)));
            ready!(deadline.as_mut().poll(context));
            return Poll::Ready(Some(Err(BodyError::TooSlow)));
        };
        // The end of the body is reported too, since a chunked body's last bytes are in no frame.
        let data = frame
            .as_ref()
            .and_then(|frame| frame.as_ref().ok()?.data_ref());
        self.exchange.received(data.map_or(0, Bytes::len));
        Poll::Ready(frame.map(|frame| frame.map_err(BodyError::Broken)))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

pub(super) struct ResponseBody<B> {
    body: B,
    exchange: Arc<Exchange>,
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn new(body: B, exchange: Arc<Exchange>) -> Self {
        exchange.answered(body.size_hint().lower() as usize);
        Self { body, exchange }
    }
}

/// Response bytes that keep their exchange counted until they are sent. HTTP/2 buffers them for as
/// long as the client's flow-control window is closed.
struct Unsent {
    bytes: Bytes,
    _exchange: Arc<Exchange>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if !self.exchange.is_http2() {
            return Poll::Ready(frame);
        }
        let counted = |bytes| {
            Bytes::from_owner(Unsent {
                bytes,
                _exchange: self.exchange.clone(),
            })
        };
        Poll::Ready(frame.map(|frame| frame.map(|frame| frame.map_data(counted))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
