//! A process ends during an outage, and its successor sends what it left in the spool. A memory
//! store that had no outage says what Redis should then have.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;
use testkit::{Fault, FaultProxy, OwnRuntime, backlogs_in, files_under, free_port};

use super::*;
use crate::{FailurePolicy, RedisStoreBuilder};

const MINUTE: u64 = 60 * SECOND;
const HOUR: Duration = Duration::from_secs(3_600);

struct Machine {
    redis: Redis,
    network: FaultProxy,
    spool: TempDir,
    clock: ManualClock,
}

struct Process {
    store: Store,
    runtime: OwnRuntime,
}

impl Process {
    /// It ends as a program does that never closes its store.
    async fn end(self) {
        drop(self.store);
        self.runtime.end().await;
    }
}

impl Machine {
    /// Its Redis cannot be reached.
    fn in_outage() -> Self {
        let machine = Self {
            redis: Redis::start(),
            network: FaultProxy::to(free_port()),
            spool: TempDir::new().unwrap(),
            clock: ManualClock::new(),
        };
        machine.go_to(0);
        machine
    }

    fn end_outage(&self) {
        self.network.point_at(self.redis.port);
    }

    fn go_to(&self, micros: u64) {
        self.clock.set(system_time(START + micros));
    }

    fn memory(&self) -> MemoryStore {
        MemoryStore::builder()
            .clock(self.clock.clone())
            .build()
            .unwrap()
    }

    async fn start(&self) -> Process {
        self.start_with(|builder| builder).await
    }

    async fn start_with(&self, adjust: fn(RedisStoreBuilder) -> RedisStoreBuilder) -> Process {
        let mut builder = Store::redis(&self.network.url())
            .timeout(Duration::from_secs(30))
            .on_failure(FailurePolicy::Local)
            .local_store(self.memory())
            .spool(self.spool.path());
        builder.clock = Some(self.clock.clone());
        let runtime = OwnRuntime::new();
        let store = runtime.run(adjust(builder).connect()).await.unwrap();
        Process { store, runtime }
    }

    /// Starts a process, and waits until it has sent the spool.
    async fn recover(&self) -> Process {
        self.end_outage();
        let process = self.start().await;
        until(|| self.backlogs() == 0).await;
        process
    }

    fn backlogs(&self) -> usize {
        backlogs_in(self.spool.path())
    }

    fn shard_files(&self) -> Vec<PathBuf> {
        let mut files = files_under(self.spool.path());
        files.retain(|path| !path.ends_with("lock"));
        files
    }

    /// Leaves a charge of 7 to `acme` in the spool.
    async fn leave_a_charge(&self) {
        let process = self.start().await;
        process.store.check_n(&quota(), "acme", 7).await.unwrap();
        process.end().await;
    }
}

async fn until(holds: impl Fn() -> bool) {
    for _ in 0..6_000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came true");
}

fn quota() -> Limit {
    "600/month".parse().unwrap()
}

async fn used(store: &Store, limit: &Limit, key: &str) -> u64 {
    let decision = store.peek(limit, key, 0).await.unwrap();
    assert!(!decision.degraded);
    decision.used
}

fn limits() -> Vec<Limit> {
    let monthly = || builder(Algorithm::FixedWindow, "600/month");
    let others = [
        builder(Algorithm::FixedWindow, "600/h").align_to_clock(),
        builder(Algorithm::TokenBucket, "6/h").burst(600),
        monthly(),
        monthly().anchor("2026-03-15T09:30:00+05:30"),
        monthly()
            .named("api")
            .timezone("Asia/Tokyo")
            .overage(50)
            .keep(3),
    ];
    let others = others.into_iter().map(|it| it.build().unwrap());
    // A bucket drains in Redis and in the backlog alike, so these are too slow to show that.
    each_algorithm("600/30d").chain(others).collect()
}

fn login() -> Limit {
    let limit = builder(Algorithm::TokenBucket, "1/h").burst(2);
    limit.lockout([HOUR, 2 * HOUR]).build().unwrap()
}

fn slots() -> Limit {
    Limit::concurrent(9).build().unwrap()
}

/// Makes every kind of entry, and gives the text of each reservation that it leaves open.
async fn work(machine: &Machine, store: &Store) -> Vec<String> {
    let mut tokens = Vec::new();
    machine.go_to(MINUTE);
    for limit in limits() {
        let charge = store.check_n(&limit, "k", 200).await.unwrap();
        store
            .refund(&limit, "k", 30, Some(charge.at()))
            .await
            .unwrap();
        store
            .record(&limit, "a key that is hashed", 5)
            .await
            .unwrap();
        let reserve = async || {
            store
                .reserve([limit.on("k").cost(100)], HOUR)
                .await
                .unwrap()
        };
        reserve().await.1.unwrap().settle(40).await.unwrap();
        tokens.push(reserve().await.1.unwrap().into_token());
    }
    let slot = store.reserve([slots().on("k")], HOUR).await.unwrap().1;
    tokens.push(slot.unwrap().into_token());
    for _ in 0..3 {
        store.check(&login(), "k").await.unwrap();
    }
    store.pause([limits()[0].on("vendor")], HOUR).await.unwrap();
    machine.go_to(2 * MINUTE);
    tokens
}

async fn assert_same(found: &Store, wanted: &Store) {
    for limit in limits().iter().chain([&slots()]) {
        for key in ["k", "a key that is hashed"] {
            let wanted = used(wanted, limit, key).await;
            assert_eq!(used(found, limit, key).await, wanted, "{limit}, {key}");
        }
    }
    for store in [found, wanted] {
        let locked_out = store.peek(&login(), "k", 0).await.unwrap();
        let paused = store.wait(&limits()[0], "vendor", 1, Duration::ZERO).await;
        assert_eq!(
            [locked_out.locked_for, paused.unwrap().retry_after],
            [59 * MINUTE; 2]
        );
    }
}

#[tokio::test]
async fn every_kind_of_entry_reaches_redis() {
    let machine = Machine::in_outage();
    let (first, twin) = (machine.start().await, machine.memory().into());
    let tokens = [
        work(&machine, &first.store).await,
        work(&machine, &twin).await,
    ];
    first.end().await;

    let second = machine.recover().await;
    assert_same(&second.store, &twin).await;
    for (store, tokens) in [&second.store, &twin].into_iter().zip(tokens) {
        for token in tokens {
            store.reservation(&token).unwrap().settle(1).await.unwrap();
        }
    }
    assert_same(&second.store, &twin).await;
}

/// The fixture is the file that this test leaves. `WRITE_SPOOL_FIXTURE` writes it again, which is
/// only for a format that has not been released.
#[tokio::test]
async fn a_file_of_format_2_is_read() {
    let one_shard = |builder: RedisStoreBuilder| builder.key_shards(1);
    let machine = Machine::in_outage();
    machine.end_outage();
    let (first, twin) = (machine.start_with(one_shard).await, machine.memory().into());
    machine.network.point_at(free_port());
    machine.network.inflict(|| Some(Fault::LoseRequest));
    first.store.check_n(&quota(), "acme", 7).await.unwrap();
    work(&machine, &twin).await;
    work(&machine, &first.store).await;
    first.end().await;
    machine.network.inflict(|| None);
    let file = machine.shard_files().remove(0);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/format-2-spool.txt");
    if std::env::var_os("WRITE_SPOOL_FIXTURE").is_some() {
        fs::copy(&file, fixture).unwrap();
    }
    fs::copy(fixture, file).unwrap();

    machine.end_outage();
    let second = machine.start_with(one_shard).await;
    until(|| machine.backlogs() == 0).await;
    assert_same(&second.store, &twin).await;
    assert_eq!(used(&second.store, &quota(), "acme").await, 7);
}

#[tokio::test]
async fn a_call_that_got_no_reply_counts_once_whether_or_not_it_ran() {
    for fault in [Fault::LoseReply, Fault::LoseRequest] {
        let machine = Machine::in_outage();
        let first = machine.recover().await;
        first.store.check_n(&quota(), "acme", 100).await.unwrap();
        machine.network.point_at(free_port());
        machine.network.inflict(move || Some(fault));
        assert!(
            first
                .store
                .check_n(&quota(), "acme", 7)
                .await
                .unwrap()
                .degraded
        );
        first.end().await;
        machine.network.inflict(|| None);
        let second = machine.recover().await;
        assert_eq!(
            used(&second.store, &quota(), "acme").await,
            107,
            "{fault:?}"
        );
    }
}

#[tokio::test]
async fn a_write_back_that_got_no_reply_counts_once_whether_or_not_it_ran() {
    for fault in [Fault::LoseReply, Fault::LoseRequest] {
        let machine = Machine::in_outage();
        // This gives Redis the script, so that a write-back runs at its first try.
        machine.leave_a_charge().await;
        machine.recover().await.end().await;
        machine.network.point_at(free_port());

        let first = machine.start().await;
        first.store.check_n(&quota(), "acme", 100).await.unwrap();
        machine.network.inflict(move || Some(fault));
        machine.end_outage();
        until(|| {
            let has_receipt =
                |path| fs::read_to_string(path).is_ok_and(|it| it.contains("receipt:"));
            machine.shard_files().into_iter().any(has_receipt)
        })
        .await;
        first.end().await;
        machine.network.inflict(|| None);
        let second = machine.recover().await;
        assert_eq!(
            used(&second.store, &quota(), "acme").await,
            107,
            "{fault:?}"
        );
    }
}

#[tokio::test]
async fn a_file_that_is_sent_twice_counts_once() {
    let machine = Machine::in_outage();
    machine.leave_a_charge().await;
    let files = files_under(machine.spool.path());
    let contents: Vec<_> = files.iter().map(|path| fs::read(path).unwrap()).collect();
    machine.recover().await.end().await;
    for (path, content) in files.iter().zip(contents) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    assert_eq!(
        used(&machine.recover().await.store, &quota(), "acme").await,
        7
    );
}

#[tokio::test]
async fn the_backlog_of_a_process_that_is_still_running_is_left_to_it() {
    let machine = Machine::in_outage();
    let first = machine.start().await;
    first.store.check_n(&quota(), "acme", 7).await.unwrap();
    assert!(first.store.save_backlog().await);
    assert_eq!(machine.backlogs(), 1);
    let second = machine.recover().await;
    assert!(first.store.close().await);
    assert_eq!(used(&second.store, &quota(), "acme").await, 7);
}

#[tokio::test]
async fn a_charge_that_is_refunded_after_it_was_saved_leaves_nothing() {
    for is_closed in [true, false] {
        let machine = Machine::in_outage();
        let first = machine.start().await;
        let charge = first.store.check_n(&quota(), "acme", 7).await.unwrap();
        assert!(first.store.save_backlog().await);
        first
            .store
            .refund(&quota(), "acme", 7, Some(charge.at()))
            .await
            .unwrap();
        if is_closed {
            assert!(first.store.close().await);
        } else {
            first.end().await;
        }
        assert_eq!(machine.shard_files(), [] as [PathBuf; 0]);
    }
}

#[tokio::test]
async fn nothing_is_sent_while_its_file_cannot_be_removed() {
    let machine = Machine::in_outage();
    let first = machine.start().await;
    first.store.check_n(&quota(), "acme", 7).await.unwrap();
    assert!(first.store.save_backlog().await);
    // Even root cannot remove a folder as if it were a file.
    let file = machine.shard_files().remove(0);
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    machine.end_outage();
    assert!(!first.store.close().await);
    assert_eq!(used(&first.store, &quota(), "acme").await, 0);
    fs::remove_dir(&file).unwrap();
    assert!(first.store.close().await);
    assert_eq!(used(&first.store, &quota(), "acme").await, 7);
}

#[tokio::test]
async fn a_store_with_another_prefix_leaves_the_spool_alone() {
    let machine = Machine::in_outage();
    machine.leave_a_charge().await;
    machine.end_outage();
    let other = machine.start_with(|it| it.key_prefix("other")).await;
    assert_eq!(
        (
            used(&other.store, &quota(), "acme").await,
            machine.backlogs()
        ),
        (0, 1)
    );
}

#[tokio::test]
async fn a_damaged_file_holds_up_no_other() {
    let machine = Machine::in_outage();
    machine.leave_a_charge().await;
    let file = machine.shard_files().remove(0);
    let damaged = fs::read_to_string(&file)
        .unwrap()
        .replace(r#""units":7"#, r#""units":9"#);
    fs::write(file, damaged).unwrap();
    machine.leave_a_charge().await;
    assert_eq!(
        used(&machine.recover().await.store, &quota(), "acme").await,
        7
    );
}

#[tokio::test]
async fn a_folder_that_others_can_use_is_neither_read_nor_written() {
    let machine = Machine::in_outage();
    machine.leave_a_charge().await;
    let folder = fs::read_dir(machine.spool.path())
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        folder.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    machine.leave_a_charge().await;
    machine.end_outage();
    let second = machine.start().await;
    assert_eq!(
        (
            used(&second.store, &quota(), "acme").await,
            machine.backlogs()
        ),
        (0, 1)
    );
}

#[tokio::test]
async fn no_secret_reaches_the_spool() {
    let machine = Machine::in_outage();
    let process = machine.start_with(|it| it.password("hunter2")).await;
    process
        .store
        .check_all([quota().on("sk_live_1").secret()])
        .await
        .unwrap();
    process.end().await;
    let file = machine.shard_files().remove(0);
    let seen = format!("{} {}", file.display(), fs::read_to_string(&file).unwrap());
    assert!(
        !seen.contains("hunter2") && !seen.contains("sk_live_1"),
        "{seen}"
    );
}
