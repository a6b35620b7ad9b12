//! Child processes, ports, and waiting for a condition.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::NamedTempFile;

use crate::spool::remove_spools_for;

const PATIENCE: Duration = Duration::from_secs(60);

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

/// Finds a program on the PATH, among the system's daemons, or where `scripts/test` installs tools.
pub fn program(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders =
        std::env::split_paths(&path).chain(["/usr/sbin".into(), repository().join(".tools/bin")]);
    let found = folders
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed; `scripts/test --full` installs it"))
}

/// A free port below the range that the kernel hands out, so that no outgoing connection can take
/// it meanwhile.
pub fn free_port() -> u16 {
    free_port_with(&[0])
}

/// The same, for a Cluster node. No test is given the port of a bus.
pub(crate) fn free_port_with_bus() -> u16 {
    free_port_with(&[0, 10_000])
}

fn free_port_with(offsets: &[u16]) -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates = (0..10_000).map(|_| {
        std::process::id()
            .wrapping_mul(997)
            .wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed))
    });
    let mut ports = candidates.map(|number| 12_000 + (number % 10_000) as u16);
    ports
        .find(|port| {
            offsets
                .iter()
                .all(|offset| TcpListener::bind(("127.0.0.1", port + offset)).is_ok())
        })
        .inspect(|port| remove_spools_for(*port))
        .expect("no free port")
}

/// Raises this process's limit on open files, which is often 1,024, for tests with many
/// connections.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum.map_or(65_536, |maximum| maximum.min(65_536));
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: Some(current),
            maximum,
        },
    )
    .unwrap();
}

/// Waits for a condition, and panics if it has not held within a minute.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A child whose output goes to a file, which is printed if the test fails.
pub struct Process {
    child: Child,
    log: NamedTempFile,
    name: String,
    stop_signal: &'static str,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (log, name) = (
            NamedTempFile::new().unwrap(),
            command.get_program().to_string_lossy().into_owned(),
        );
        let output = || File::options().append(true).open(log.path()).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {name}: {error}")),
            log,
            name,
            stop_signal: "KILL",
        }
    }

    /// For a program with workers, which a kill would leave behind.
    pub fn stopping_gently(mut self) -> Self {
        self.stop_signal = "TERM";
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Waits for a condition that needs the process alive.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        eventually(what, || {
            let status = self.child.try_wait().unwrap();
            holds(self)
                || status
                    .is_some_and(|status| panic!("{} ended with {status} before {what}", self.name))
        });
    }

    #[track_caller]
    pub fn until_listening(&mut self, port: u16) {
        self.until("it listens", |_| {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
    }

    /// Sends a signal by its name, such as `TERM`. After `STOP` it waits until that has taken
    /// effect.
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()])
            .status();
        assert!(sent.unwrap().success());
        if name == "STOP" {
            eventually("every thread has stopped", || self.is_stopped());
        }
    }

    /// One thread takes the signal, and until it gets a core the others go on serving.
    fn is_stopped(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id()))
            .unwrap()
            .flatten();
        let mut statuses =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
        statuses.all(|status| status.contains("State:\tT"))
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        eventually("the process ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }

    pub fn stop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(self.stop_signal);
            self.child.wait().unwrap();
        }
    }

    /// The resident memory in bytes.
    pub fn memory(&self) -> u64 {
        resident_bytes(self.id())
    }

    /// The most resident memory that it has ever had, in bytes.
    pub fn peak_memory(&self) -> u64 {
        status_bytes(self.id(), "VmHWM:")
    }
}

pub fn resident_bytes(process: u32) -> u64 {
    status_bytes(process, "VmRSS:")
}

fn status_bytes(process: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.name,
                lines[lines.len().saturating_sub(15)..].join("\n")
            );
        }
    }
}
