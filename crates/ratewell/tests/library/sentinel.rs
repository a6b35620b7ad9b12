//! A master under Sentinels.

use std::time::Duration;

use ratewell::{FailurePolicy, Store};
use testkit::{FaultProxy, Redis, Sentinels, eventually};

use crate::traffic::{Load, a_lost_reply_charges_once, connect, daily, recovered};

#[tokio::test(flavor = "multi_thread")]
async fn failovers_are_followed_under_load() {
    let (mut master, limit) = (Redis::start(), daily(1_000_000));
    let replica = master.replica();
    let mut sentinels = Sentinels::watching(master.port, "");
    sentinels.until_ready();
    let store = Store::redis(&sentinels.url())
        .timeout(Duration::from_secs(1))
        .on_failure(FailurePolicy::Local);
    let store = store.connect().await.unwrap();
    store.record(&limit, "before", 7).await.unwrap();
    eventually("the charge is replicated", || replica.keys().len() == 1);

    let load = Load::start(&store, std::slice::from_ref(&limit), 20);
    eventually("the load has begun", || master.keys().len() == 21);
    master.process.stop();
    eventually("the replica serves", || {
        replica.info("role") == "master" && replica.calls("evalsha") > 20
    });
    assert_eq!(
        recovered(&store, &limit, "before").await.remaining(),
        1_000_000 - 7
    );
    let answers = load.finish().await;
    assert!(
        answers.iter().all(|(_, it)| it.is_allowed())
            && answers.iter().any(|(_, it)| it.is_degraded())
    );

    // Until the failover has ended, a Sentinel may name the old master once more.
    eventually("every Sentinel names the replica", || {
        sentinels.nodes.iter().all(|node| {
            let (_, port): (String, u16) = node.query("SENTINEL GET-MASTER-ADDR-BY-NAME limits");
            port == replica.port
        })
    });
    recovered(&store, &limit, "before").await;

    // The master is known, so it serves with no Sentinel left.
    sentinels.nodes.clear();
    assert_eq!(
        recovered(&store, &limit, "before").await.remaining(),
        1_000_000 - 7
    );
}

#[tokio::test]
async fn a_reply_lost_through_sentinel_charges_once() {
    let master = Redis::start();
    let proxy = FaultProxy::to(master.port);
    a_lost_reply_charges_once(&Sentinels::watching(proxy.port, "").url(), &[proxy]).await;
}

#[tokio::test]
async fn one_working_sentinel_is_enough() {
    let master = Redis::start();
    let mut sentinels = Sentinels::watching(master.port, "");
    sentinels.nodes[0].process.signal("STOP");
    sentinels.nodes[1].process.stop();
    assert!(
        !connect(&sentinels.url())
            .await
            .check(&daily(1), "a")
            .await
            .unwrap()
            .is_degraded()
    );
}

#[tokio::test]
async fn logins_and_service_names() {
    let master = Redis::with_config("requirepass data");
    let (own, shared) = ["requirepass watch", "requirepass data"]
        .map(|line| Sentinels::watching(master.port, line))
        .into();
    let url = |sentinels: &Sentinels| sentinels.url().replace("://", "://:data@");
    Store::connect(&url(&shared)).await.unwrap();
    Store::connect(&format!("{}/3?sentinel_password=watch", url(&own)))
        .await
        .unwrap();
    assert!(Store::connect(&url(&own)).await.unwrap_err().is_auth());
    let unknown = Store::connect(&url(&shared).replace("/limits", "/other"))
        .await
        .unwrap_err();
    assert!(
        unknown.to_string().contains("no service \"other\""),
        "{unknown}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failover_that_is_asked_for_is_followed_before_the_sentinels_announce_it() {
    let master = Redis::start();
    let replica = master.replica();
    let sentinels = Sentinels::watching(master.port, "");
    sentinels.until_ready();
    let store = connect(&sentinels.url()).await;
    let load = Load::start(&store, &[daily(1_000_000)], 1);
    eventually("the load has begun", || replica.keys().len() == 1);
    // A Sentinel learns of a promotion only from INFO, so without it the failover never ends.
    replica.run("ACL SETUSER watcher on nopass ~* +@all");
    replica.run("ACL SETUSER default -info");
    sentinels.nodes[0].run("SENTINEL SET limits failover-timeout 60000");
    sentinels.nodes[0].run("SENTINEL FAILOVER limits");
    let replica_has_calls = || {
        let mut connection = redis::Client::open(replica.url().replace("://", "://watcher:any@"))?
            .get_connection()?;
        let stats: String = redis::cmd("INFO")
            .arg("commandstats")
            .query(&mut connection)?;
        Ok::<_, redis::RedisError>(stats.contains("cmdstat_evalsha"))
    };
    eventually("the replica serves", || {
        replica_has_calls().unwrap_or(false)
    });
    let (_, named): (String, u16) =
        sentinels.nodes[0].query("SENTINEL GET-MASTER-ADDR-BY-NAME limits");
    assert_eq!(named, master.port);
    load.finish().await;
}
