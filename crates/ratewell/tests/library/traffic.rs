//! What the tests of Redis's failures share: stores, waiting, and steady load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ratewell::{Algorithm, Decision, FailurePolicy, Limit, Store};
use testkit::FaultProxy;
use tokio::task::JoinSet;

/// A deadline that a busy test machine cannot miss.
pub(crate) const PATIENT: Duration = Duration::from_secs(30);

pub(crate) async fn connect(url: &str) -> Store {
    Store::redis(url)
        .timeout(PATIENT)
        .on_failure(FailurePolicy::Allow)
        .connect()
        .await
        .unwrap()
}

pub(crate) fn daily(count: u64) -> Limit {
    crate::limit(Algorithm::FixedWindow, &format!("{count}/d"))
}

pub(crate) fn monthly(count: u64) -> Limit {
    format!("{count}/month").parse().unwrap()
}

/// Peeks until the store itself answers.
pub(crate) async fn recovered(store: &Store, limit: &Limit, key: &str) -> Decision {
    for _ in 0..6_000 {
        match store.peek(limit, key, 1).await {
            Ok(decision) if !decision.is_degraded() => return decision,
            _ => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
    panic!("the store did not recover: {:?}", store.health());
}

pub(crate) async fn a_lost_reply_charges_once(url: &str, proxies: &[FaultProxy]) {
    let (store, limit) = (connect(url).await, daily(5));
    assert_eq!(store.check(&limit, "a").await.unwrap().remaining(), 4);
    proxies.iter().for_each(FaultProxy::lose_next_reply);
    assert!(store.check(&limit, "a").await.unwrap().is_degraded());
    assert_eq!(recovered(&store, &limit, "a").await.remaining(), 3);
}

/// Callers that go round the keys until stopped, each request under all of the limits.
pub(crate) struct Load {
    stop: Arc<AtomicBool>,
    callers: JoinSet<Vec<(usize, Decision)>>,
}

impl Load {
    pub(crate) fn start(store: &Store, limits: &[Limit], keys: usize) -> Self {
        let (stop, mut callers) = (Arc::new(AtomicBool::new(false)), JoinSet::new());
        for caller in 0..16 {
            let (store, limits, stop) = (store.clone(), limits.to_vec(), stop.clone());
            callers.spawn(async move {
                let mut answers = Vec::new();
                for key in (caller..100_000)
                    .map(|nth| nth % keys)
                    .take_while(|_| !stop.load(Relaxed))
                {
                    let name = key.to_string();
                    answers.push((
                        key,
                        store
                            .check_all(limits.iter().map(|limit| limit.on(&name)))
                            .await
                            .unwrap()
                            .summary(),
                    ));
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
                answers
            });
        }
        Self { stop, callers }
    }

    /// Every request's key and answer. It returns only if every request got one.
    pub(crate) async fn finish(self) -> Vec<(usize, Decision)> {
        self.stop.store(true, Relaxed);
        tokio::time::timeout(2 * PATIENT, self.callers.join_all())
            .await
            .unwrap()
            .concat()
    }
}
