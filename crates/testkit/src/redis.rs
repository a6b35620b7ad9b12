//! One `redis-server`. `TEST_REDIS_SERVER` names another build, such as Valkey's.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::process::{Process, eventually, free_port, free_port_with_bus, program, repository};

pub struct Redis {
    pub process: Process,
    pub port: u16,
    folder: TempDir,
    binary: PathBuf,
}

impl Redis {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// `config` is lines of redis.conf.
    pub fn with_config(config: &str) -> Self {
        Self::on_port(free_port(), config)
    }

    pub fn on_port(port: u16, config: &str) -> Self {
        let binary = std::env::var_os("TEST_REDIS_SERVER")
            .map_or_else(|| program("redis-server"), PathBuf::from);
        Self::new(binary, port, config)
    }

    /// A Cluster node with no slots. Its bus is 10,000 ports up, since Redis 6 gives no choice.
    pub fn cluster_node(config: &str) -> Self {
        Self::on_port(
            free_port_with_bus(),
            &format!("cluster-enabled yes\n{config}"),
        )
    }

    pub fn add_slots(&self, slots: Range<usize>) {
        let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
        self.run(&format!("CLUSTER ADDSLOTS {}", slots.join(" ")));
    }

    /// Another build than the usual one.
    pub fn of_program(binary: PathBuf) -> Self {
        Self::new(binary, free_port(), "")
    }

    /// A server whose clock stands still at this Unix second.
    pub fn frozen_at(second: u64) -> Self {
        let mut redis = Self::start();
        let library = redis.folder.path().join("frozen_clock.so");
        let source = repository().join("crates/testkit/src/frozen_clock.c");
        let compiled = Command::new(program("cc"))
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .status();
        assert!(compiled.unwrap().success());
        redis.process.stop();
        let mut command = Command::new(&redis.binary);
        command.current_dir(&redis.folder).arg("./redis.conf");
        redis.process = Process::start(
            command
                .env("LD_PRELOAD", library)
                .env("FROZEN_AT", second.to_string()),
        );
        redis.process.until_listening(redis.port);
        redis
    }

    fn new(binary: PathBuf, port: u16, config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let config = format!(
            "bind 127.0.0.1\nport {port}\nsave \"\"\nrepl-diskless-sync-delay 0\n{config}\n"
        );
        std::fs::write(folder.path().join("redis.conf"), config).unwrap();
        Self {
            process: Self::launch(&binary, &folder, port),
            port,
            folder,
            binary,
        }
    }

    fn launch(binary: &Path, folder: &TempDir, port: u16) -> Process {
        let is_sentinel = std::fs::read_to_string(folder.path().join("redis.conf"))
            .unwrap()
            .contains("sentinel monitor");
        let mut command = Command::new(binary);
        command
            .current_dir(folder)
            .arg("./redis.conf")
            .args(is_sentinel.then_some("--sentinel"));
        let mut process = Process::start(&mut command);
        process.until_listening(port);
        process
    }

    /// Kills the server if it runs, and starts it again on the same port.
    pub fn restart(&mut self) {
        self.process.stop();
        self.process = Self::launch(&self.binary, &self.folder, self.port);
    }

    pub fn replica(&self) -> Self {
        let replica = Self::with_config(&format!("replicaof 127.0.0.1 {}", self.port));
        replica.until_replicating();
        replica
    }

    pub(crate) fn until_replicating(&self) {
        eventually("the replica has synced", || {
            self.try_query("INFO")
                .is_ok_and(|it: String| it.contains("master_link_status:up"))
        });
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connection(&self) -> RedisResult<redis::Connection> {
        let connection = redis::Client::open(self.url())?
            .get_connection_with_timeout(Duration::from_secs(10))?;
        connection.set_read_timeout(Some(Duration::from_secs(10)))?;
        Ok(connection)
    }

    /// Runs a command whose words are separated by single spaces.
    pub fn try_query<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        let words: Vec<_> = command.split(' ').collect();
        redis::cmd(words[0])
            .arg(&words[1..])
            .query(&mut self.connection()?)
    }

    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_query(command)
            .unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    #[track_caller]
    pub fn run(&self, command: &str) {
        self.query::<redis::Value>(command);
    }

    /// Every key that has usage, holds or overrides. Those for book-keeping come on a timer.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query("KEYS *");
        let book_keeping = [
            "server",
            "key-shards",
            "marker:",
            "receipt:",
            "sweeping",
            "kept",
        ];
        let is_book_keeping =
            |name: &str| !name.contains('/') && book_keeping.iter().any(|it| name.starts_with(it));
        keys.retain(|key| {
            !key.split_once("}:")
                .is_some_and(|(_, name)| is_book_keeping(name))
        });
        keys.sort();
        keys
    }

    pub fn keys_with_no_expiry(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.query("KEYS *");
        let mut connection = self.connection().unwrap();
        keys.retain(|key| redis::cmd("PTTL").arg(key).query(&mut connection) == Ok(-1));
        keys
    }

    /// Writes five times `maxmemory` in keys that expire, as an application's cache would.
    pub fn fill_with_cache(&self) {
        let (most, mut connection) = (self.info("maxmemory"), self.connection().unwrap());
        for nth in 0..5 * most.parse::<usize>().unwrap() / 4_000 {
            let mut set = redis::cmd("SETEX");
            let set = set
                .arg(format!("cache:{nth}"))
                .arg(86_400 * 400)
                .arg("x".repeat(4_000));
            set.exec(&mut connection).unwrap();
        }
        assert_ne!(self.info("evicted_keys"), "0");
    }

    /// One field of `INFO everything`, or nothing if it is absent.
    pub fn info(&self, field: &str) -> String {
        // A Sentinel cuts off every client of the node that it promotes.
        let info: String = self
            .try_query("INFO everything")
            .unwrap_or_else(|_| self.query("INFO everything"));
        info.lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .unwrap_or_default()
            .into()
    }

    /// The Unix millisecond at which a key expires. Redis 6 has no `PEXPIRETIME`, so the time left
    /// is read between two looks at the clock that agree.
    pub fn expiry(&self, key: &str) -> u64 {
        let script = "local function now() local t = redis.call('TIME') \
                      return t[1] * 1000 + math.floor(t[2] / 1000) end \
                      local before, left = now(), redis.call('PTTL', KEYS[1]) \
                      return now() == before and before + left";
        let ask = |_| {
            redis::cmd("EVAL")
                .arg(script)
                .arg(1)
                .arg(key)
                .query(&mut self.connection().unwrap())
                .unwrap()
        };
        (0..100).find_map(ask).unwrap()
    }

    /// How many times a command has been called.
    pub fn calls(&self, command: &str) -> u64 {
        let stats = self.info(&format!("cmdstat_{command}"));
        stats
            .split([',', '='])
            .nth(1)
            .map_or(0, |calls| calls.parse().unwrap())
    }
}
