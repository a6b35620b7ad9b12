//! Real gateways on the configs in deploy/, changed only in their ports and paths, in front of a
//! stand-in application.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use tempfile::TempDir;

use crate::http::Client;
use crate::process::{Process, free_port, program, repository};

/// Keeps nginx's files under its prefix, so that it runs without root.
pub const NGINX_TEMP_PATHS: &str = "client_body_temp_path body; proxy_temp_path proxy; \
                                    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; \
                                    scgi_temp_path scgi;";

pub struct Gateway {
    pub process: Process,
    pub port: u16,
    _folder: TempDir,
}

/// A folder for one gateway, and the ports that stand in for those in the configs.
struct Site {
    folder: TempDir,
    port: u16,
    changes: Vec<(&'static str, String)>,
}

impl Site {
    fn new(ratewell: u16) -> Self {
        let (port, ports) = (
            free_port(),
            [ratewell, application(), free_port(), free_port()],
        );
        let mut changes: Vec<_> = ["8081", "3000", "8082", "8083"]
            .into_iter()
            .zip(ports.map(|it| it.to_string()))
            .collect();
        changes.push(("8000", port.to_string()));
        Self {
            folder: TempDir::new().unwrap(),
            port,
            changes,
        }
    }

    fn copy(&self, config: &str, edits: &[(&str, &str)]) {
        let mut text = fs::read_to_string(repository().join("deploy").join(config)).unwrap();
        for (old, new) in edits {
            assert!(text.contains(old), "{config} has no {old}");
            text = text.replacen(old, new, 1);
        }
        // Whole numbers only, so that no new port is changed again.
        let words = text
            .split_inclusive(|c: char| !c.is_ascii_digit())
            .map(|word| {
                let (number, rest) = word.split_at(
                    word.find(|c: char| !c.is_ascii_digit())
                        .unwrap_or(word.len()),
                );
                self.changes
                    .iter()
                    .find(|(old, _)| *old == number)
                    .map_or(word.into(), |(_, new)| format!("{new}{rest}"))
            });
        fs::write(
            self.folder.path().join(config.rsplit('/').next().unwrap()),
            words.collect::<String>(),
        )
        .unwrap();
    }

    fn start(self, name: &str, args: &[&str]) -> Gateway {
        let mut command = Command::new(program(name));
        command
            .args(args)
            .current_dir(&self.folder)
            .env_clear()
            .env("HOME", self.folder.path());
        let mut process = Process::start(&mut command).stopping_gently();
        process.until_listening(self.port);
        Gateway {
            process,
            port: self.port,
            _folder: self.folder,
        }
    }
}

impl Gateway {
    /// `ratewell` is the gateway listener's port. `locations` go into the server block.
    pub fn nginx(ratewell: u16, locations: &str) -> Self {
        let site = Site::new(ratewell);
        let (http, listen) = (
            format!("http {{ access_log off; {NGINX_TEMP_PATHS}"),
            format!("listen 127.0.0.1:8000; {locations}"),
        );
        site.copy(
            "nginx.conf",
            &[
                ("http {", &http),
                ("listen 8000;", &listen),
                ("# \"~^a-paying-key", "\"~^a-paying-key"),
            ],
        );
        let prefix = site.folder.path().to_str().unwrap().to_owned();
        let globals = "daemon off; master_process off; pid pid;";
        site.start(
            "nginx",
            &[
                "-p",
                &prefix,
                "-c",
                "nginx.conf",
                "-e",
                "stderr",
                "-g",
                globals,
            ],
        )
    }

    pub fn caddy(ratewell: u16) -> Self {
        Self::caddy_with(ratewell, "")
    }

    /// `options` go into the `reverse_proxy` that asks Ratewell.
    pub fn caddy_with(ratewell: u16, options: &str) -> Self {
        let site = Site::new(ratewell);
        let asking = format!("{options}\nlb_policy");
        site.copy(
            "Caddyfile",
            &[
                ("\tservers {", "admin off\nservers {"),
                (":8000 {", ":8000 {\nbind 127.0.0.1"),
                ("lb_policy", &asking),
                ("# a-paying-key", "a-paying-key"),
            ],
        );
        site.start("caddy", &["run", "--config", "Caddyfile"])
    }

    pub fn traefik(ratewell: u16) -> Self {
        let site = Site::new(ratewell);
        site.copy(
            "traefik/traefik.yml",
            &[("\":8000\"", "\"127.0.0.1:8000\"")],
        );
        site.copy("traefik/dynamic.yml", &[]);
        let mut gateway = site.start("traefik", &["--configfile", "traefik.yml"]);
        let port = gateway.port;
        gateway.process.until("it has its routes", |_| {
            Client::new(port).get("/").status == 200
        });
        gateway
    }

    /// `folder` is one in deploy/.
    pub fn envoy(ratewell: u16, folder: &str) -> Self {
        let site = Site::new(ratewell);
        site.copy(&format!("{folder}/envoy.yaml"), &[("0.0.0.0", "127.0.0.1")]);
        site.start(
            "envoy",
            &[
                "-c",
                "envoy.yaml",
                "--disable-hot-restart",
                "--concurrency",
                "1",
                "-l",
                "warn",
            ],
        )
    }

    pub fn client(&self) -> Client {
        Client::new(self.port)
    }
}

/// Answers "app" to nearly every request. It lives until the tests end.
fn application() -> u16 {
    fn answer(stream: &TcpStream) -> std::io::Result<()> {
        let mut lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
        while let Some(first) = lines.next() {
            let headers = lines.by_ref().take_while(|line| line != b"\r");
            let keys: Vec<_> = headers
                .filter_map(|line| {
                    Some(
                        str::from_utf8(&line)
                            .ok()?
                            .strip_prefix("x-api-key:")?
                            .trim()
                            .to_owned(),
                    )
                })
                .collect();
            let echo;
            let (status, header, body) =
                match first.split(|byte| *byte == b' ').nth(1).unwrap_or_default() {
                    b"/forbidden" => ("403 Forbidden", "", "app"),
                    b"/v1/chat" => (
                        "200 OK",
                        "Content-Type: application/json\r\n",
                        r#"{"usage": {"total_tokens": 300}}"#,
                    ),
                    b"/v1/echo-key" => {
                        echo = serde_json::json!({"keys": keys, "padding": "x".repeat(2 << 20)})
                            .to_string();
                        (
                            "200 OK",
                            "Content-Type: application/json\r\nX-RateLimit-Limit: 777\r\n",
                            echo.as_str(),
                        )
                    }
                    path if path.ends_with(b"/own-headers") => {
                        ("200 OK", "X-RateLimit-Limit: 777\r\n", "app")
                    }
                    _ => ("200 OK", "", "app"),
                };
            let length = body.len();
            { stream }.write_all(
                format!("HTTP/1.1 {status}\r\n{header}Content-Length: {length}\r\n\r\n{body}")
                    .as_bytes(),
            )?;
        }
        Ok(())
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .for_each(|stream| _ = std::thread::spawn(move || answer(&stream)))
    });
    port
}
