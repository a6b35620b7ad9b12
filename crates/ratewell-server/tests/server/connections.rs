//! Clients that connect and then stall: they get a deadline, and a share of the server's files and
//! memory.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use testkit::{Client, Server, allow_many_files, eventually};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/rules.yaml");
const FLAGS: [&str; 4] = ["--rules", RULES, "--gateway-listen", "127.0.0.1:0"];

/// What the server may grow by: the 64 MiB that a listener may hold, and as much again for its
/// allocator.
const MOST_GROWTH: u64 = 150 << 20;

/// `option` is `-Sn` for the soft limit on open files, and `-n` for both.
fn serve_with_few_files(option: &str) -> Server {
    let script = format!(r#"ulimit {option} 1024 && exec "$@""#);
    let mut command = Server::command("/bin/sh");
    Server::start(
        command
            .args(["-c", &script, "sh", env!("CARGO_BIN_EXE_ratewell"), "serve"])
            .args(FLAGS),
    )
}

fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream
        .set_write_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

/// Reads and drops whatever has come.
fn is_closed(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    loop {
        match stream.read(&mut [0; 4_096]) {
            Ok(1..) => {}
            Ok(0) => return true,
            Err(error) => return error.kind() != ErrorKind::WouldBlock,
        }
    }
}

#[track_caller]
fn assert_both_listeners_answer(server: &Server) {
    assert_eq!(server.client().get("/healthz").status, 200);
    assert_eq!(
        Client::new(server.gateway_port())
            .get("/v1/forward-auth")
            .status,
        204
    );
}

#[test]
fn the_limit_on_open_files_is_raised() {
    allow_many_files();
    let server = serve_with_few_files("-Sn");
    let mut clients: Vec<_> = (0..1_100).map(|_| server.client()).collect();
    // A client does not reconnect, so the second round shows that every connection was kept.
    for _ in 0..2 {
        clients
            .iter_mut()
            .for_each(|client| assert_eq!(client.get("/healthz").status, 200));
    }
}

#[test]
fn silent_sockets_lock_nobody_out_even_where_the_limit_cannot_be_raised() {
    allow_many_files();
    let server = serve_with_few_files("-n");
    let mut gateway = Client::new(server.gateway_port());
    assert_eq!(gateway.get("/v1/forward-auth").status, 204);
    let _silent: Vec<_> = (0..1_100).map(|_| connect(server.port)).collect();
    assert_both_listeners_answer(&server);
    assert_eq!(gateway.get("/v1/forward-auth").status, 204);
    assert!(!server.process.output().contains("cannot accept"));
}

#[test]
fn a_client_that_stalls_is_dropped_and_an_idle_one_is_kept() {
    let server = crate::serve(&FLAGS);
    let mut idle = server.client();
    idle.get("/healthz");
    let mut chunked = connect(server.port);
    let body = r#"{"key": "a", "limit": "9/s"}"#;
    let head =
        "POST /v1/check HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n";
    chunked
        .write_all(format!("{head}{:x}\r\n{body}\r\n", body.len()).as_bytes())
        .unwrap();
    // This reply shows that the server has read so far, so the body's end comes in a packet of its
    // own.
    let mut go_on = *b"HTTP/1.1 ___ Continue\r\n\r\n";
    chunked.read_exact(&mut go_on).unwrap();
    assert!(go_on.starts_with(b"HTTP/1.1 100"));
    chunked.write_all(b"0\r\n\r\n").unwrap();
    let mut stalled = Vec::new();
    for sent in [
        "",
        "GET /healthz HTTP/1.1\r\nHost:",
        "POST /v1/check HTTP/1.1\r\nContent-Length: 100\r\n\r\n{",
    ] {
        stalled.push(connect(server.port));
        stalled.last().unwrap().write_all(sent.as_bytes()).unwrap();
    }
    let mut stalls_later = connect(server.port);
    stalls_later
        .write_all(b"GET /healthz HTTP/1.1\r\n\r\n")
        .unwrap();
    stalls_later.read_exact(&mut [0]).unwrap();
    stalls_later
        .write_all(b"GET /healthz HTTP/1.1\r\nHost:")
        .unwrap();
    stalled.push(stalls_later);
    let mut never_reads = connect(server.port);
    let requests = "GET /openapi.json HTTP/1.1\r\n\r\n".repeat(1_000);
    let refusal = (0..10_000)
        .find_map(|_| never_reads.write_all(requests.as_bytes()).err())
        .unwrap();
    assert!(
        matches!(
            refusal.kind(),
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
        ),
        "{refusal}"
    );
    for (nth, stream) in stalled.iter().enumerate() {
        eventually(&format!("stalled client {nth} is dropped"), || {
            is_closed(stream)
        });
    }
    assert!(!is_closed(&chunked));
    assert_eq!(
        idle.post("/v1/check", json!({"key": "a", "limit": "1/s"}))
            .status,
        200
    );
}

#[test]
fn unfinished_heads_hold_bounded_memory() {
    let server = crate::serve(&FLAGS);
    let before = server.process.memory();
    let head = format!(
        "GET /v1/forward-auth HTTP/1.1\r\nCookie: {}",
        "x".repeat(4_000_000)
    );
    let streams: Vec<_> = (0..100).map(|_| connect(server.gateway_port())).collect();
    for mut stream in &streams {
        let _may_be_dropped_already = stream.write_all(head.as_bytes());
    }
    assert_both_listeners_answer(&server);
    let growth = server.process.peak_memory() - before;
    assert!(growth < MOST_GROWTH, "{growth}");
}

#[tokio::test]
async fn unfinished_grpc_messages_hold_bounded_memory() {
    let server = crate::serve(&FLAGS);
    let before = server.process.memory();
    let stream = tokio::net::TcpStream::connect(("127.0.0.1", server.gateway_port()))
        .await
        .unwrap();
    let (mut client, connection) = h2::client::handshake(stream).await.unwrap();
    let connection = tokio::spawn(connection);
    // Each claims 4 MiB, and stops short.
    let message = Bytes::from([&[0, 0, 0x40, 0, 0][..], &vec![0; 4_000_000]].concat());
    let mut calls = Vec::new();
    for _ in 0..150 {
        let request = http::Request::post(
            "http://localhost/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
        );
        let request = request
            .header("content-type", "application/grpc")
            .body(())
            .unwrap();
        client = client.ready().await.unwrap();
        let (response, mut body) = client.send_request(request, false).unwrap();
        body.send_data(message.clone(), false).unwrap();
        calls.push((response, body));
    }
    let _closed_either_way = tokio::time::timeout(Duration::from_secs(60), connection)
        .await
        .unwrap();
    assert_both_listeners_answer(&server);
    let growth = server.process.peak_memory() - before;
    assert!(growth < MOST_GROWTH, "{growth}");
}

#[test]
fn headers_that_http2_compresses_to_a_byte_hold_bounded_memory() {
    let server = crate::serve(&FLAGS);
    let before = server.process.memory();
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [
            &(payload.len() as u32).to_be_bytes()[1..],
            &[kind, flags],
            &stream.to_be_bytes(),
            payload,
        ]
        .concat()
    };
    let literal = |name_index: &[u8], value: &str| {
        [name_index, &[value.len() as u8], value.as_bytes()].concat()
    };
    // In HPACK: POST, http, the path, the content type, and then an empty `accept` again and again.
    let head = [
        &[0x83, 0x86][..],
        &literal(
            &[0x04],
            "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit",
        ),
        &literal(&[0x0f, 0x10], "application/grpc"),
        &[0x93; 16_000],
    ]
    .concat();
    let mut sent = [
        &b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..],
        &frame(4, 0, 0, &[]),
    ]
    .concat();
    sent.extend((0..500).flat_map(|nth| frame(1, 4, 2 * nth + 1, &head)));
    let mut stream = connect(server.gateway_port());
    let _may_be_dropped_already = stream.write_all(&sent);
    eventually("the connection is closed", || is_closed(&stream));
    assert_both_listeners_answer(&server);
    let growth = server.process.peak_memory() - before;
    assert!(growth < MOST_GROWTH, "{growth}");
}
