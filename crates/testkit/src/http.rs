//! An HTTP/1.1 client that sends exactly the bytes it is given, which a well-behaved client would
//! refuse to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

/// Keeps one connection to a loopback port.
pub struct Client {
    port: u16,
    stream: Option<BufReader<TcpStream>>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Reply {
    /// A header that may appear once at most.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut values = self
            .headers
            .iter()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| value.as_str());
        let value = values.next();
        assert_eq!(values.next(), None, "{name} is repeated");
        value
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Client {
    pub fn new(port: u16) -> Self {
        Self { port, stream: None }
    }

    #[track_caller]
    pub fn get(&mut self, target: &str) -> Reply {
        self.send("GET", target, &[], "")
    }

    #[track_caller]
    pub fn post(&mut self, target: &str, body: Value) -> Reply {
        self.send(
            "POST",
            target,
            &["Content-Type: application/json"],
            &body.to_string(),
        )
    }

    /// `headers` are whole lines. A `Host` is added if they have none.
    #[track_caller]
    pub fn send(&mut self, method: &str, target: &str, headers: &[&str], body: &str) -> Reply {
        let mut request = format!(
            "{method} {target} HTTP/1.1\r\nContent-Length: {}\r\n",
            body.len()
        );
        if !headers.iter().any(|line| line.starts_with("Host:")) {
            request += &format!("Host: 127.0.0.1:{}\r\n", self.port);
        }
        headers
            .iter()
            .for_each(|line| request += &format!("{line}\r\n"));
        self.send_raw(format!("{request}\r\n{body}").as_bytes())
    }

    #[track_caller]
    pub fn send_raw(&mut self, request: &[u8]) -> Reply {
        self.exchange(request)
            .unwrap_or_else(|error| panic!("request to port {}: {error}", self.port))
    }

    fn exchange(&mut self, request: &[u8]) -> io::Result<Reply> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                let stream = TcpStream::connect(("127.0.0.1", self.port))?;
                stream.set_read_timeout(Some(Duration::from_secs(60)))?;
                stream.set_nodelay(true)?;
                BufReader::new(stream)
            }
        };
        // A server may answer and close before it has read all of a request that it refuses.
        let sent = stream.get_mut().write_all(request);
        let mut reply = read_head(&mut stream)?;
        let mut body = Vec::new();
        if reply.header("transfer-encoding").is_some() {
            read_chunks(&mut stream, &mut body)?;
        } else if reply.status != 204 && !request.starts_with(b"HEAD ") {
            let length = reply
                .header("content-length")
                .map_or(u64::MAX, |length| length.parse().unwrap());
            stream.by_ref().take(length).read_to_end(&mut body)?;
        }
        reply.body = String::from_utf8_lossy(&body).into_owned();
        if sent.is_ok() && reply.header("connection") != Some("close") {
            self.stream = Some(stream);
        }
        Ok(reply)
    }
}

fn read_head(stream: &mut impl BufRead) -> io::Result<Reply> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Response::new(&mut slots);
    parsed.parse(&head).map_err(io::Error::other)?;
    let text = |header: &httparse::Header| {
        (
            header.name.to_lowercase(),
            String::from_utf8_lossy(header.value).into(),
        )
    };
    Ok(Reply {
        status: parsed.code.unwrap(),
        headers: parsed.headers.iter().map(text).collect(),
        body: String::new(),
    })
}

fn read_chunks(stream: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let mut line = String::new();
        stream.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        stream.by_ref().take(size).read_to_end(body)?;
        stream.read_line(&mut line)?;
        if size == 0 {
            return Ok(());
        }
    }
}
