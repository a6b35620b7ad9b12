//! Many connections that each repeat one request as fast as it is answered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::http::{Client, Reply};
use crate::process::allow_many_files;

/// It ends by itself, should its test never stop it.
const LONGEST: Duration = Duration::from_secs(60);

pub struct Flood {
    stop: Arc<AtomicBool>,
    connections: Vec<JoinHandle<Vec<u16>>>,
}

impl Flood {
    /// `request` gets a connection and its number.
    pub fn start(
        port: u16,
        connections: usize,
        request: impl Fn(&mut Client, usize) -> Reply + Send + Sync + 'static,
    ) -> Self {
        allow_many_files();
        let (stop, request, started) = (
            Arc::new(AtomicBool::new(false)),
            Arc::new(request),
            Instant::now(),
        );
        let connect = |number| {
            let (stop, request) = (stop.clone(), request.clone());
            thread::spawn(move || {
                let (mut client, mut statuses) = (Client::new(port), Vec::new());
                while !stop.load(Relaxed) && started.elapsed() < LONGEST {
                    statuses.push(request(&mut client, number).status);
                }
                statuses
            })
        };
        Self {
            connections: (0..connections).map(connect).collect(),
            stop,
        }
    }

    /// How many responses had each status.
    pub fn finish(self) -> BTreeMap<u16, u64> {
        self.stop.store(true, Relaxed);
        let mut counts = BTreeMap::new();
        for status in self
            .connections
            .into_iter()
            .flat_map(|connection| connection.join().unwrap())
        {
            *counts.entry(status).or_default() += 1;
        }
        counts
    }
}
