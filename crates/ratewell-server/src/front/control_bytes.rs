//! Turns control bytes in HTTP/1 into spaces. nginx forwards them, and the parser would refuse the
//! request or drop the header, and either is a way past a limit: `Cookie: sid=a; x=\x01` would lose
//! its `sid`.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::listener::Socket;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";

pub(crate) struct WithoutControlBytes {
    stream: Socket,
    /// The part of the HTTP/2 preface that is still to come, or `None` once the connection has
    /// turned out to be HTTP/1.
    preface: Option<&'static [u8]>,
}

impl From<Socket> for WithoutControlBytes {
    fn from(stream: Socket) -> Self {
        Self {
            stream,
            preface: Some(HTTP2_PREFACE),
        }
    }
}

impl AsyncRead for WithoutControlBytes {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let read = &mut buffer.filled_mut()[before..];
        self.preface = self
            .preface
            .and_then(|rest| rest.strip_prefix(&read[..read.len().min(rest.len())]));
        if self.preface.is_none() {
            for byte in read {
                *byte = if byte.is_ascii_control() && !matches!(byte, b'\t' | b'\r' | b'\n') {
                    b' '
                } else {
                    *byte
                };
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WithoutControlBytes {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
