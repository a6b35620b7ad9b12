//! How our threads wake a call that waits in an event loop.

use std::io::{Read, Write};
use std::sync::Arc;
use std::task::Waker;

use pyo3::prelude::*;

/// A socket that an event loop watches, and that is readable when a call should be polled again.
#[pyclass(frozen)]
pub(crate) struct Wakeups {
    queue: ratewell_bindings::Wakeups,
    reader: Arc<socket::Stream>,
}

impl Wakeups {
    pub(crate) fn waker(&self, id: u32) -> Waker {
        self.queue.waker(id)
    }
}

#[pymethods]
impl Wakeups {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = socket::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let reader = Arc::new(reader);
        // A write after the other end had closed would raise SIGPIPE.
        let kept_open = reader.clone();
        let queue = ratewell_bindings::Wakeups::new(move || {
            let _a_full_socket_is_readable_too = (&kept_open, (&writer).write(&[0]));
        });
        Ok(Self { queue, reader })
    }

    fn fileno(&self) -> socket::Number {
        socket::number(&self.reader)
    }

    fn take(&self) -> Vec<u32> {
        let _it_may_be_empty = (&*self.reader).read(&mut [0; 64]);
        self.queue.take()
    }
}

#[cfg(unix)]
mod socket {
    use std::os::fd::AsRawFd;
    pub(super) use std::os::fd::RawFd as Number;
    pub(super) use std::os::unix::net::UnixStream as Stream;

    pub(super) fn pair() -> std::io::Result<(Stream, Stream)> {
        Stream::pair()
    }

    pub(super) fn number(socket: &Stream) -> Number {
        socket.as_raw_fd()
    }
}

#[cfg(windows)]
mod socket {
    pub(super) use std::net::TcpStream as Stream;
    use std::net::{Ipv4Addr, TcpListener};
    use std::os::windows::io::AsRawSocket;
    pub(super) use std::os::windows::io::RawSocket as Number;

    /// Windows has no `socketpair`, so the two ends meet on loopback.
    pub(super) fn pair() -> std::io::Result<(Stream, Stream)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let writer = Stream::connect(listener.local_addr()?)?;
        writer.set_nodelay(true)?;
        let (reader, peer) = listener.accept()?;
        if peer != writer.local_addr()? {
            return Err(std::io::Error::other(
                "another program connected to Ratewell's wake-up socket",
            ));
        }
        Ok((reader, writer))
    }

    pub(super) fn number(socket: &Stream) -> Number {
        socket.as_raw_socket()
    }
}
