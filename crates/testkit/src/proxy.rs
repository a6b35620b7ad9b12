//! A TCP proxy in front of a Redis, which can lose a reply or lead somewhere else.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::thread;

/// It lives until the tests end.
pub struct FaultProxy {
    pub port: u16,
    state: Arc<State>,
}

struct State {
    target: AtomicU16,
    losing: AtomicBool,
}

impl FaultProxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State { target: target.into(), losing: false.into() });
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || listener.incoming().flatten().for_each(|client| relay(client, state.clone())));
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// For new connections; the open ones stay.
    pub fn point_at(&self, target: u16) {
        self.state.target.store(target, SeqCst);
    }

    /// Lets the next `EVALSHA` run, then cuts its connection in place of its reply.
    pub fn lose_next_reply(&self) {
        self.state.losing.store(true, SeqCst);
    }
}

fn relay(client: TcpStream, state: Arc<State>) {
    let Ok(server) = TcpStream::connect(("127.0.0.1", state.target.load(SeqCst))) else { return };
    let (client, server, doomed) = (Arc::new(client), Arc::new(server), Arc::new(AtomicBool::new(false)));
    let is_doomed = doomed.clone();
    pump(server.clone(), client.clone(), move |_| !is_doomed.load(SeqCst));
    pump(client, server, move |bytes| {
        if bytes.windows(7).any(|word| word == b"EVALSHA") && state.losing.swap(false, SeqCst) {
            doomed.store(true, SeqCst);
        }
        true
    });
}

fn pump(from: Arc<TcpStream>, to: Arc<TcpStream>, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = [0; 65_536];
        let _only_slower_without = to.set_nodelay(true);
        while let Ok(count @ 1..) = (&*from).read(&mut buffer)
            && passes(&buffer[..count])
            && (&*to).write_all(&buffer[..count]).is_ok()
        {}
        let _already_closed = [from, to].map(|stream| stream.shutdown(Shutdown::Both));
    });
}
