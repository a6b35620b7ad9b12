//! The API's tokens, from flags and files. No message ever quotes a token.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::front::api::{Access, Role, Tokens};
use crate::secret_files::SecretFiles;
use ratewell::text::without_bom;

const MAX_TOKENS: usize = 1_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub(crate) struct TokenArgs {
    /// A bearer token that may do everything. Any token turns authentication on, and each flag can
    /// be repeated
    #[arg(long, env = "RATEWELL_TOKEN", hide_env_values = true)]
    token: Vec<String>,

    /// A token for applications: check, peek, record, reserve, admit, settle, renew, pause and
    /// usage
    #[arg(
        long,
        env = "RATEWELL_APP_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    app_token: Vec<String>,

    /// A token that only looks: usage, peek, /metrics and each GET
    #[arg(
        long,
        env = "RATEWELL_READ_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    read_token: Vec<String>,

    /// A file of tokens like --token, one to a line. It is read again when it changes
    #[arg(long, env = "RATEWELL_TOKEN_FILE", value_name = "FILE")]
    token_file: Vec<PathBuf>,

    /// The same for --app-token
    #[arg(long, env = "RATEWELL_APP_TOKEN_FILE", value_name = "FILE")]
    app_token_file: Vec<PathBuf>,

    /// The same for --read-token
    #[arg(long, env = "RATEWELL_READ_TOKEN_FILE", value_name = "FILE")]
    read_token_file: Vec<PathBuf>,

    /// Serve the API beyond loopback with no token. Anyone who can reach it can then reset or block
    /// any key
    #[arg(long, env = "RATEWELL_NO_AUTH", value_parser = clap::builder::BoolishValueParser::new())]
    no_auth: bool,
}

/// Pairs each item of the admin, app and read lists with its role.
fn by_role<T: Clone>(lists: [&Vec<T>; 3]) -> Vec<(T, Role)> {
    let each = lists.into_iter().zip([Role::Admin, Role::App, Role::Read]);
    each.flat_map(|(list, role)| list.iter().map(move |it| (it.clone(), role)))
        .collect()
}

impl TokenArgs {
    pub(super) fn access(&self, listen: SocketAddr) -> Result<Access> {
        let given = by_role([&self.token, &self.app_token, &self.read_token]);
        let (paths, roles): (Vec<_>, Vec<_>) = by_role([
            &self.token_file,
            &self.app_token_file,
            &self.read_token_file,
        ])
        .into_iter()
        .unzip();
        if given.is_empty() && paths.is_empty() {
            let loopback = listen.ip().to_canonical().is_loopback();
            ensure!(
                loopback || self.no_auth,
                "--listen {listen} is open to other machines; add --token TOKEN, or --no-auth"
            );
            return Ok(Access::Open { loopback });
        }
        ensure!(!self.no_auth, "give --token or --no-auth, not both");
        let files = SecretFiles::read(&paths)?;
        if let Some(empty) = files
            .contents
            .iter()
            .position(|content| lines_of(content).is_empty())
        {
            bail!("{} holds no token", paths[empty].display());
        }
        let tokens = Arc::new(Tokens::default());
        let in_force = tokens.clone();
        let apply = move |contents: &[Vec<u8>]| {
            let in_files = contents.iter().zip(&roles).flat_map(|(content, role)| {
                lines_of(content).into_iter().map(|line| (line, *role))
            });
            let all: Vec<_> = given
                .iter()
                .map(|(token, role)| (token.trim().into(), *role))
                .chain(in_files)
                .collect();
            install(&all, &in_force)
        };
        apply(&files.contents)?;
        files.follow("every token", apply)?;
        Ok(Access::Tokens(tokens))
    }
}

/// Reads one token from each line. Blank lines and `#` comments are dropped.
fn lines_of(content: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(without_bom(content)).replace('\t', " ");
    let tokens = text.lines().map(|line| {
        line.split_once(" #")
            .map_or(line, |(token, _)| token)
            .trim()
    });
    tokens
        .filter(|token| !token.is_empty() && !token.starts_with('#'))
        .map(Into::into)
        .collect()
}

/// A bad token is left out, and the others take effect. Otherwise one fault would keep a revoked
/// token alive.
fn install(all: &[(String, Role)], in_force: &Tokens) -> Result<()> {
    let (kept, extra) = all.split_at(all.len().min(MAX_TOKENS));
    let good: Vec<_> = kept
        .iter()
        .filter(|token| validate(token, kept).is_ok())
        .cloned()
        .collect();
    in_force.replace(&good);
    ensure!(extra.is_empty(), "the most tokens is {MAX_TOKENS}");
    kept.iter().try_for_each(|token| validate(token, kept))
}

fn validate((token, role): &(String, Role), all: &[(String, Role)]) -> Result<()> {
    let is_printable = !token.is_empty() && token.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    ensure!(
        is_printable,
        "{} must be one or more printable ASCII characters",
        role.flag()
    );
    if let Some((_, other)) = all
        .iter()
        .find(|(same, other)| same == token && other != role)
    {
        bail!(
            "{} and {} have the same token; give each role its own",
            role.flag(),
            other.flag()
        );
    }
    Ok(())
}
