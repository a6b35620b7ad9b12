//! The server on one core, beside `throttlecrab-server` and an nginx that returns a constant.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tempfile::TempDir;
use testkit::{NGINX_TEMP_PATHS, Process, Redis, Server, free_port, program};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::grpc;
use crate::measure::{FIRST_CORE, SECOND_CORE, interleaved, paced, pin, pinned, ratewell, runtime};
use crate::report::{compare, comparisons, figure, figures, latencies};
use crate::wrk::{KEYS, Requests};

const LIMIT: &str = r#"{"rate":"10000/min"}"#;
const PREFETCHED: &str = r#"{"rate":"10000/min","prefetch":"5s"}"#;
const PREFETCH_SECONDS: u32 = 5;

pub(crate) fn serve(flags: &[&str]) -> Server {
    Server::start(
        ratewell(SECOND_CORE)
            .args([
                "serve",
                "--store-timeout",
                "30s",
                "--gateway-listen",
                "127.0.0.1:0",
            ])
            .args(flags),
    )
}

/// The rate of a round of load, once the server's own counts show that the store allowed each
/// request.
pub(crate) fn verified(server: &Server, rule: &str, load: impl FnOnce() -> (f64, f64)) -> [f64; 1] {
    let allowed = || {
        server.metric(&format!(
            r#"ratewell_decisions_total{{rule="{rule}",outcome="allowed"}}"#
        ))
    };
    let before = allowed();
    let (rate, answered) = load();
    assert!(
        allowed() - before >= answered && server.metric("ratewell_degraded_decisions_total") == 0.0,
        "wrong decisions"
    );
    [rate]
}

fn listening(name: &str, args: &[&str], port: u16) -> Process {
    let mut process = Process::start(pinned(SECOND_CORE, program(name)).args(args));
    process.until_listening(port);
    process
}

fn nginx(folder: &TempDir, port: u16) -> Process {
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ {NGINX_TEMP_PATHS} \
         access_log off; keepalive_requests 100000000;
        server {{ listen 127.0.0.1:{port}; return 200 '{{\"allowed\":true}}'; }} }}"
    );
    fs::write(folder.path().join("nginx.conf"), config).unwrap();
    listening(
        "nginx",
        &[
            "-p",
            folder.path().to_str().unwrap(),
            "-c",
            "nginx.conf",
            "-e",
            "stderr",
        ],
        port,
    )
}

/// Latency with requests that come on time whatever the server does. They share up to 64
/// connections.
async fn latency_at(rate: f64, port: u16) -> [f64; 3] {
    let idle = Arc::new(Mutex::new(Vec::<TcpStream>::new()));
    let room = Arc::new(tokio::sync::Semaphore::new(64));
    let request = |nth: usize| {
        let (idle, room) = (idle.clone(), room.clone());
        async move {
            let _connection = room.acquire().await;
            let reused = idle.lock().unwrap().pop();
            let mut stream = match reused {
                Some(stream) => stream,
                None => TcpStream::connect(("127.0.0.1", port)).await.unwrap(),
            };
            let body = format!(r#"{{"key":"user:{}","limit":{LIMIT}}}"#, nth % KEYS);
            let request = format!(
                "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(request.as_bytes()).await.unwrap();
            let mut response = Vec::with_capacity(1_024);
            while !response.ends_with(b"}\n") {
                assert!(stream.read_buf(&mut response).await.unwrap() > 0);
            }
            assert!(response.starts_with(b"HTTP/1.1 200"));
            idle.lock().unwrap().push(stream);
        }
    };
    paced(rate, request).await
}

pub(crate) fn run() {
    let (folder, redis, [crab_port, nginx_port]) = (
        TempDir::new().unwrap(),
        Redis::start(),
        [(); 2].map(|()| free_port()),
    );
    pin(redis.process.id(), FIRST_CORE);
    pin(std::process::id(), FIRST_CORE);
    let config = folder.path().join("envoy.yaml");
    fs::write(&config, grpc::CONFIG).unwrap();
    let (in_memory, on_redis) = (
        serve(&["--envoy-config", config.to_str().unwrap()]),
        serve(&["--store", &redis.url()]),
    );
    let crab_args = [
        "--http",
        "--http-host",
        "127.0.0.1",
        "--http-port",
        &crab_port.to_string(),
        "--log-level",
        "error",
    ];
    let _peers = (
        listening("throttlecrab-server", &crab_args, crab_port),
        nginx(&folder, nginx_port),
    );

    let post = |path: &str, rest: &str| {
        Requests::new(&format!(
            r#"'POST', '{path}', {{['Content-Type'] = 'application/json'}}, '{{"key":"user:' .. n .. '",{rest}}}'"#
        ))
    };
    let ours = post("/v1/check", &format!(r#""limit":{LIMIT}"#));
    let theirs = post(
        "/throttle",
        r#""max_burst":10000,"count_per_period":10000,"period":60"#,
    );
    let prefetched = post("/v1/check", &format!(r#""limit":{}"#, PREFETCHED));
    let runtime = runtime();
    let rates = interleaved(6, |at| match at {
        0 => verified(&in_memory, "(inline)", || ours.send_to(in_memory.port)),
        1 => [theirs.send_to(crab_port).0],
        2 => [ours.send_to(nginx_port).0],
        3 => verified(&on_redis, "(inline)", || ours.send_to(on_redis.port)),
        4 => {
            // A server that runs has its leases, so the round starts with them. It lasts until all
            // are fetched again.
            prefetched.send_for(on_redis.port, PREFETCH_SECONDS);
            verified(&on_redis, "(inline)", || {
                prefetched.send_for(on_redis.port, PREFETCH_SECONDS)
            })
        }
        _ => verified(&in_memory, "envoy:api.user", || {
            runtime.block_on(grpc::load(in_memory.gateway_port()))
        }),
    });
    let [[memory], [crab], [nginx], [shared], [prefetching], [grpc]] = rates[..] else {
        return;
    };
    comparisons("The server", "Beside");
    compare(
        "POST /v1/check in memory, beside throttlecrab-server",
        "requests/s",
        memory,
        crab,
    );
    compare(
        "The same, beside nginx returning a constant",
        "requests/s",
        memory,
        nginx,
    );
    compare("On Redis, beside in memory", "requests/s", shared, memory);
    compare(
        "On Redis with `prefetch: 5s`, beside in memory",
        "requests/s",
        prefetching,
        memory,
    );
    compare(
        "Envoy's gRPC in memory, beside HTTP",
        "requests/s",
        grpc,
        memory,
    );

    figures("The server's latency");
    let memory = memory.median();
    latencies(
        "HTTP in memory",
        memory / 2.0,
        interleaved(1, |_| {
            runtime.block_on(latency_at(memory / 2.0, in_memory.port))
        })[0],
    );
}

/// Forward-auth with 10,000 keys, of which all have an override or ten have.
pub(crate) fn overrides() {
    let folder = TempDir::new().unwrap();
    let files = [100_000, 10].map(|count| {
        let overrides: String = (1..=count)
            .map(|n| format!("    key{n}: {}/s\n", 1_000_000 + n % 50))
            .collect();
        let file = folder
            .path()
            .join(format!("{count}.yaml"))
            .to_str()
            .unwrap()
            .to_owned();
        fs::write(
            &file,
            format!(
                "rules:\n- name: api\n  key: header:k\n  limit: 1000000/s\n  \
                 overrides:\n{overrides}"
            ),
        )
        .unwrap();
        file
    });
    let (servers, requests) = (
        files.each_ref().map(|file| serve(&["--rules", file])),
        Requests::new("'GET', '/v1/forward-auth', {k = 'key' .. n}"),
    );
    let rates = interleaved(2, |at| {
        verified(&servers[at], "api", || {
            requests.send_to(servers[at].gateway_port())
        })
    });
    comparisons("Overrides", "Beside");
    compare(
        "Forward-auth with 100,000 overrides beside 10",
        "µs a request",
        1e6 / rates[0][0],
        1e6 / rates[1][0],
    );

    let load = interleaved(1, |_| {
        let started = Instant::now();
        assert!(
            ratewell(SECOND_CORE)
                .args(["validate", &files[0]])
                .output()
                .unwrap()
                .status
                .success()
        );
        [started.elapsed().as_secs_f64() * 1e3]
    });
    figures("Loading");
    figure("`ratewell validate` on 100,000 overrides", "ms", load[0][0]);
}
