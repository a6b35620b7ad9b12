//! The plain-text logs of Envoy, HAProxy and AWS's load balancers. Each reader gives nothing for a
//! line that is not in its format, and passes over any prefix.

use http::HeaderName;
use http::header::USER_AGENT;
use memchr::{memchr, memchr_iter};
use ratewell::http::ClientAddresses;
use smallvec::SmallVec;

use super::client::Client;
use super::context::{Context, FORWARDED_FOR};
use super::record::{CUT_SHORT, Format, Record, Unread};
use super::words::{
    Bracketed, in_quotes, quoted, request_line, split_url, words, words_and_quotes,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

type Parsed<'a> = Option<Result<Record<'a>, Unread>>;

/// `[TIME] "REQUEST" ... RECEIVED SENT DURATION UPSTREAM-TIME "X-FORWARDED-FOR" "USER-AGENT"
/// "REQUEST-ID" "AUTHORITY" "UPSTREAM"`. Istio goes on with `CLUSTER UPSTREAM-LOCAL LOCAL
/// REMOTE`, and its versions differ in the `...`.
pub(super) fn envoy<'a>(line: &Bracketed<'a>, context: &mut Context) -> Parsed<'a> {
    if line.time.get(4) != Some(&b'-') {
        return None;
    }
    let all: SmallVec<[&[u8]; 24]> = words_and_quotes(line.tail).take(24).collect();
    let is_number = |word: &&[u8]| word.iter().all(u8::is_ascii_digit);
    let is_quoted = |word: &&[u8]| in_quotes(word).is_some();
    let at = all
        .windows(9)
        .position(|run| run[..3].iter().all(is_number) && run[4..].iter().all(is_quoted))?
        + 4;
    let [request, forwarded, agent, id, host] =
        [0, at, at + 1, at + 2, at + 3].map(|at| in_quotes(all[at]).unwrap_or_default());
    context.add_header(&USER_AGENT, agent);
    context.add_header(&REQUEST_ID, id);
    let client = match all.get(at + 8).map(|remote| Client::new((*remote).into())) {
        Some(remote) if remote.address.is_some() => {
            context.add_header(&FORWARDED_FOR, forwarded);
            remote
        }
        _ => context.client(forwarded.into()),
    };
    if client.address.is_none() {
        let reason = format!(
            "{}; Envoy's default format has it only in X-Forwarded-For",
            client.refusal()
        );
        return Some(Err(Unread::Skip(reason.into())));
    }
    Some(
        record(Format::Envoy, line.time, client, request, context).map(|it| Record {
            host: host.into(),
            ..it
        }),
    )
}

/// `CLIENT:PORT [TIME] FRONTEND BACKEND/SERVER ... "REQUEST"`. A quote in a captured header is
/// written as `#22`.
pub(super) fn haproxy<'a>(line: &'a [u8], context: &mut Context) -> Parsed<'a> {
    let (client, rest) = memchr_iter(b'[', line).take(8).find_map(|bracket| {
        let word = words(line[..bracket].strip_suffix(b" ")?).next_back()?;
        let rest = &line[bracket + 1..];
        (rest.get(2) == Some(&b'/')).then_some((client_before_port(word)?, rest))
    })?;
    let (time, rest) = rest.split_at(memchr(b']', rest)?);
    let Some(quote) = memchr(b'"', rest) else {
        return Some(Err(Unread::Skip("it holds no HTTP request".into())));
    };
    Some(
        quoted(&rest[quote..])
            .and_then(|(request, _)| record(Format::Haproxy, time, client, request, context)),
    )
}

/// `TIME BALANCER CLIENT:PORT` and eight more words, then `"REQUEST" "USER-AGENT"`. An Application
/// Load Balancer's `TIME` is that of the response, and the request's own comes eight words after
/// the request.
pub(super) fn alb<'a>(line: &'a [u8], context: &mut Context) -> Parsed<'a> {
    let (head, tail) = line.split_at(memchr(b'"', line)?);
    let mut before = words(head).rev();
    let (client, time) = (
        before.nth(8)?,
        before.nth(1).filter(|time| time.get(10) == Some(&b'T'))?,
    );
    let client = client_before_port(client)?;
    let mut after = words_and_quotes(tail);
    let Some((request, agent)) = after
        .next()
        .and_then(in_quotes)
        .zip(after.next().and_then(in_quotes))
    else {
        return Some(Err(CUT_SHORT));
    };
    context.add_header(&USER_AGENT, agent);
    let time = after
        .nth(7)
        .filter(|time| time.ends_with(b"Z"))
        .unwrap_or(time);
    Some(record(Format::Alb, time, client, request, context))
}

/// Reads `ADDRESS:PORT`. The port is cut off first, since an IPv6 address has no brackets here and
/// the port would pass for its last group.
fn client_before_port(word: &[u8]) -> Option<Client<'_>> {
    let text = &word[..memchr::memrchr(b':', word)?];
    Some(Client {
        address: Some(ClientAddresses::parse(text)?),
        text: text.into(),
        ends_a_list: false,
    })
}

fn record<'a>(
    format: Format,
    time: &[u8],
    client: Client<'a>,
    request: &'a [u8],
    context: &mut Context,
) -> Result<Record<'a>, Unread> {
    let (method, target) = request_line(request)?;
    let (host, target) = split_url(target);
    let record = Record::new(format, context.times.parse(time)?, client);
    Ok(Record {
        method: method.into(),
        host: host.into(),
        target: target.into(),
        ..record
    })
}
