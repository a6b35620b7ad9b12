//! Rules that change while the server runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use testkit::eventually;

use crate::ruled::Ruled;

fn rules(count: u64) -> String {
    format!("rules: [{{name: a, limit: {{rate: {count}/d, algorithm: fixed-window}}}}]")
}

fn until_limit_is(ruled: &Ruled, count: u64) {
    eventually("the rules are reloaded", || {
        ruled.server.client().get("/v1/rules").json()["rules"][0]["limits"][0]["limit"] == count
    });
}

#[test]
fn every_way_of_saving_reloads_under_load_and_loses_nothing() {
    let (ruled, done) = (Ruled::start(&rules(10_000_000)), AtomicBool::new(false));
    let at = |name: &str| ruled.folder.path().join(name);
    let sent = std::thread::scope(|scope| {
        let load = || {
            let mut gateway = ruled.gateway();
            let requests = (0..1_000_000).take_while(|_| !done.load(Relaxed));
            requests
                .inspect(|_| assert_eq!(gateway.get("/v1/forward-auth").status, 204))
                .count() as u64
        };
        let callers = [scope.spawn(load), scope.spawn(load)];
        fs::write(ruled.file(), rules(10_000_001)).unwrap();
        until_limit_is(&ruled, 10_000_001);

        fs::write(at("new"), rules(10_000_002)).unwrap();
        fs::rename(at("new"), ruled.file()).unwrap();
        until_limit_is(&ruled, 10_000_002);

        // As Kubernetes does it: the file links through a link to a folder, and that link is
        // swapped.
        for count in [10_000_003, 10_000_004] {
            fs::create_dir(at(&count.to_string())).unwrap();
            fs::write(at(&format!("{count}/rules.yaml")), rules(count)).unwrap();
            for (target, link) in [
                (&*count.to_string(), "..data"),
                ("..data/rules.yaml", "rules.yaml"),
            ] {
                if link == "..data" || !at(link).is_symlink() {
                    symlink(target, at("new")).unwrap();
                    fs::rename(at("new"), at(link)).unwrap();
                }
            }
            until_limit_is(&ruled, count);
        }
        done.store(true, Relaxed);
        callers
            .map(|caller| caller.join().unwrap())
            .iter()
            .sum::<u64>()
    });
    assert_eq!(ruled.left("GET /", &[]), Some(10_000_004 - sent - 1));
    assert_eq!(ruled.decisions("a", "allowed"), sent as f64 + 1.0);
}

#[test]
fn a_broken_file_is_reported_and_the_old_rules_stay() {
    let ruled = Ruled::start(&rules(5));
    let reloads = |outcome: &str| {
        ruled
            .server
            .metric(&format!(r#"ratewell_reloads_total{{outcome="{outcome}"}}"#))
    };
    ruled.server.process.signal("HUP");
    eventually("SIGHUP reloads", || reloads("ok") == 1.0);

    fs::write(ruled.file(), "rules: [{name: a, limt: 1/s}]").unwrap();
    eventually("the fault is logged", || {
        ruled.server.process.output().contains("rules.yaml:1:19")
    });
    fs::remove_file(ruled.file()).unwrap();
    eventually("the loss is logged", || {
        ruled.server.process.output().contains("cannot read")
    });
    assert!(reloads("failed") >= 2.0);
    assert_eq!(ruled.left("GET /", &[]), Some(4));

    fs::write(ruled.file(), rules(9)).unwrap();
    until_limit_is(&ruled, 9);
    assert_eq!(ruled.left("GET /", &[]), Some(7));
}
