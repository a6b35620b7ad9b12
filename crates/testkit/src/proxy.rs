//! A TCP proxy in front of a Redis, which can delay replies, lose one, or lead somewhere else.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::spool::remove_spools_for;

/// It lives until the tests end.
pub struct FaultProxy {
    pub port: u16,
    state: Arc<State>,
}

struct State {
    target: AtomicU16,
    losing: AtomicBool,
    delay: Mutex<Duration>,
    faults: Mutex<Option<Faults>>,
}

/// What goes wrong with one script call. Each but the last also cuts the client's connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LoseRequest,
    LoseReply,
    /// Redis gets the request only after this long.
    RunLate(Duration),
    /// The same, while the client goes on waiting.
    Hold(Duration),
}

type Faults = Box<dyn FnMut() -> Option<Fault> + Send>;

impl FaultProxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            target: target.into(),
            losing: false.into(),
            delay: Mutex::default(),
            faults: Mutex::default(),
        });
        let proxy = Self {
            port: listener.local_addr().unwrap().port(),
            state: state.clone(),
        };
        remove_spools_for(proxy.port);
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|client| relay(client, state.clone()))
        });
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

    /// Asks `faults` about each packet that starts a script call, apart from a connection's probe.
    pub fn inflict(&self, faults: impl FnMut() -> Option<Fault> + Send + 'static) {
        *self.state.faults.lock().unwrap() = Some(Box::new(faults));
    }

    /// Holds each reply for this long, as distance would: one reply's delay does not add to the
    /// next one's.
    pub fn delay_replies(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }
}

fn relay(client: TcpStream, state: Arc<State>) {
    let Ok(server) = TcpStream::connect(("127.0.0.1", state.target.load(SeqCst))) else {
        return;
    };
    let (client, server, doomed) = (
        Arc::new(client),
        Arc::new(server),
        Arc::new(AtomicBool::new(false)),
    );
    let (is_doomed, shared) = (doomed.clone(), state.clone());
    pump(server.clone(), client.clone(), move |_| {
        (!is_doomed.load(SeqCst)).then(|| *shared.delay.lock().unwrap())
    });
    let (to_cut, target) = (client.clone(), server.peer_addr().unwrap());
    pump(client, server, move |bytes| {
        let has = |word: &[u8]| bytes.windows(word.len()).any(|it| it == word);
        let fault = match &mut *state.faults.lock().unwrap() {
            _ if has(b"EVALSHA") && state.losing.swap(false, SeqCst) => Some(Fault::LoseReply),
            Some(faults) if has(b"\r\nEVAL") && !has(b"probe\r\n") => faults(),
            _ => None,
        };
        match fault {
            None => {}
            Some(Fault::LoseRequest) => return None,
            Some(Fault::LoseReply) => doomed.store(true, SeqCst),
            Some(Fault::Hold(length)) => return Some(length),
            Some(Fault::RunLate(delay)) => {
                let _already_closed = to_cut.shutdown(Shutdown::Both);
                let request = bytes.to_vec();
                thread::spawn(move || {
                    thread::sleep(delay);
                    TcpStream::connect(target)?.write_all(&request)
                });
                return None;
            }
        }
        Some(Duration::ZERO)
    });
}

/// `delay_of` says how long to hold some bytes, or `None` to cut the connection in their place.
fn pump(
    from: Arc<TcpStream>,
    to: Arc<TcpStream>,
    delay_of: impl Fn(&[u8]) -> Option<Duration> + Send + 'static,
) {
    let (sender, held) = mpsc::sync_channel::<(Instant, Vec<u8>)>(4_096);
    let source = from.clone();
    thread::spawn(move || {
        let mut buffer = [0; 65_536];
        while let Ok(count @ 1..) = (&*source).read(&mut buffer)
            && let Some(delay) = delay_of(&buffer[..count])
            && sender
                .send((Instant::now() + delay, buffer[..count].to_vec()))
                .is_ok()
        {}
    });
    thread::spawn(move || {
        let _only_slower_without = to.set_nodelay(true);
        for (due, bytes) in held {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if (&*to).write_all(&bytes).is_err() {
                break;
            }
        }
        let _already_closed = [from, to].map(|stream| stream.shutdown(Shutdown::Both));
    });
}
