//! Why a log's figures may be off.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName};
use ratewell::http::ClientAddresses;
use ratewell::text::printable;
use ratewell_rules::keying::OnMissing;
use ratewell_rules::request_field::RequestField;
use ratewell_rules::rule_set::RuleSet;

use crate::instant::SECOND;
use crate::order::Order;
use crate::plans::EventPlans;
use crate::read::{Account, Reader, Record};
use crate::span::period_micros;
use ratewell::text::{counted, length};

/// The headers in which a proxy or a CDN names the client.
pub(super) const FORWARDING_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-forwarded-for"),
    HeaderName::from_static("cf-connecting-ip"),
];

/// Fewer requests than this show no pattern worth a warning.
const ENOUGH_REQUESTS: u64 = 100;
const FEW_CLIENTS: usize = 4;

/// How many requests had some fault, and the client of the first.
#[derive(Default)]
struct Cases {
    count: u64,
    first: String,
}

impl Cases {
    fn add(&mut self, client: &[u8]) {
        if self.count == 0 {
            self.first = printable(client, 40);
        }
        self.count += 1;
    }

    fn describe(&self, sentence: impl FnOnce(String, &str) -> String) -> Option<String> {
        (self.count > 0).then(|| sentence(counted(self.count, "request"), &self.first))
    }
}

#[derive(Default)]
pub(super) struct Doubts {
    has_method: bool,
    has_host: bool,
    has_target: bool,
    /// The greatest common divisor of the times.
    time_step: u64,
    from_trusted_proxies: Cases,
    /// Requests counted under an address that forwarded for another. Anyone can send a forwarding
    /// header, so that alone proves little.
    forwarded: Cases,
    /// The forwarded requests that show a further sign of a proxy.
    from_other_proxies: Cases,
    odd_clients: Cases,
    /// The distinct clients, collected until one is public or there are more than `FEW_CLIENTS`.
    private_clients: Vec<IpAddr>,
    has_other_clients: bool,
}

impl Doubts {
    /// `client` is the address that the request counts under.
    #[inline]
    pub(super) fn note(
        &mut self,
        record: &Record,
        headers: &HeaderMap,
        client: Option<IpAddr>,
        rules: &RuleSet,
    ) {
        self.has_method |= !record.method.is_empty();
        self.has_host |= !record.host.is_empty();
        self.has_target |= !record.target.is_empty();
        if self.time_step == 0 || self.time_step > SECOND {
            self.time_step = common_divisor(record.time, self.time_step);
        }
        let peer = &record.client;
        if !self.has_other_clients {
            self.note_private(
                client.filter(|client| is_private(*client) && !record.format.is_of_events()),
            );
        }
        match client {
            Some(client)
                if rules
                    .proxies
                    .as_ref()
                    .is_some_and(|proxies| proxies.contains(client)) =>
            {
                self.from_trusted_proxies.add(&peer.text);
            }
            Some(client) if forwards_another(client, headers) && Some(client) == peer.address => {
                self.forwarded.add(&peer.text);
                if is_private(client) || peer.ends_a_list && rules.proxies.is_none() {
                    self.from_other_proxies.add(&peer.text);
                }
            }
            None if !record.format.is_of_events() && !peer.is_address_or_host_name() => {
                self.odd_clients.add(&peer.text)
            }
            _ => {}
        }
    }

    fn note_private(&mut self, client: Option<IpAddr>) {
        self.private_clients
            .extend(client.filter(|client| !self.private_clients.contains(client)));
        self.has_other_clients = client.is_none() || self.private_clients.len() > FEW_CLIENTS;
    }

    pub(super) fn warnings(
        &self,
        reader: &Reader,
        order: &Order,
        rules: &RuleSet,
        plans: &EventPlans,
    ) -> Vec<String> {
        let Account { name, requests, .. } = &reader.account;
        let of_log = about_lines(reader, order)
            .into_iter()
            .chain(self.about_clients(*requests));
        let of_log = of_log
            .chain(self.about_times(*requests, rules))
            .chain(plans.warnings());
        of_log
            .map(|warning| format!("{name}: {warning}"))
            .chain(self.about_rules(reader, rules, plans))
            .collect()
    }

    /// Warns of times too coarse for the limits, as when a spreadsheet has dropped the seconds.
    fn about_times(&self, requests: u64, rules: &RuleSet) -> Option<String> {
        let limits = rules
            .rules
            .iter()
            .flat_map(|rule| rule.limits.usual.rates());
        let shortest = limits.map(|it| period_micros(&it.limit)).min()?;
        (requests >= ENOUGH_REQUESTS && self.time_step >= shortest.max(60 * SECOND)).then(|| {
            let step = length(self.time_step / 1_000);
            format!(
                "every time is a multiple of {step}, which is too coarse for these limits \
                 and overstates bursts"
            )
        })
    }

    fn about_clients(&self, requests: u64) -> impl Iterator<Item = String> {
        let trusted = self.from_trusted_proxies.describe(|requests, _| {
            format!(
                "for {requests} the log names only a trusted proxy, which is counted as the client"
            )
        });
        let is_mostly_forwarded =
            requests >= ENOUGH_REQUESTS && 2 * self.forwarded.count > requests;
        let others = if is_mostly_forwarded {
            &self.forwarded
        } else {
            &self.from_other_proxies
        };
        let others = others.describe(|requests, first| {
            format!(
                "{requests} counted under an address that forwarded for another, such as {first}; \
                 if that is your proxy, add it to trusted_proxies, or to --trusted-proxies with \
                 --limit"
            )
        });
        let odd = self.odd_clients.describe(|requests, first| {
            format!(
                "{requests} counted under a client that is no address or host name, such as \
                 \"{first}\"; check that the log was read rightly"
            )
        });
        let is_unexplained = requests >= ENOUGH_REQUESTS && trusted.is_none() && others.is_none();
        let private = self
            .private_clients
            .first()
            .filter(|_| is_unexplained && !self.has_other_clients)
            .map(|first| {
                format!(
                    "every request is from a few private addresses, such as {first}, which may be \
                     your own proxies"
                )
            });
        [trusted, others, private, odd].into_iter().flatten()
    }

    /// Warns of each field that a rule needs and the log lacks.
    fn about_rules(&self, reader: &Reader, rules: &RuleSet, plans: &EventPlans) -> Vec<String> {
        let name = &reader.account.name;
        let mut warnings = Vec::new();
        let has = |need: &RequestField| match need {
            RequestField::Method => self.has_method,
            RequestField::Host => self.has_host,
            RequestField::Path => self.has_target,
            RequestField::Header(name) => reader.has_had(name),
        };
        for rule in rules.rules.iter().filter(|_| reader.account.requests > 0) {
            for need in rule.excepted_fields().iter().filter(|need| !has(need)) {
                let rule = &rule.source.name;
                warnings.push(format!(
                    "rule \"{rule}\" has an exception that needs {need}, which no line of {name} \
                     has"
                ));
            }
            if let Some(header) = &rule.limits.plan_header
                && !reader.has_had(header)
                && !plans.any_named
            {
                let rule = &rule.source.name;
                warnings.push(format!(
                    "rule \"{rule}\" takes its plan from {header}, which no line of {name} has"
                ));
            }
            for need in rule.needed_fields().iter().filter(|need| !has(need)) {
                let effect = match (
                    rule.conditions.fields().contains(need),
                    rule.keying.on_missing,
                ) {
                    (true, _) => "it matched none of them",
                    (false, OnMissing::Ip) => "it counted them by their client",
                    (false, OnMissing::Skip) => "it skipped them",
                    (false, OnMissing::Deny) => "it denied them",
                };
                warnings.push(format!(
                    "rule \"{}\" needs {need}, which no line of {name} has; {effect}",
                    rule.source.name
                ));
            }
        }
        warnings
    }
}

fn about_lines(reader: &Reader, order: &Order) -> Vec<String> {
    let account = &reader.account;
    let mut warnings: Vec<_> = account
        .skipped_lines
        .iter()
        .map(|it| format!("line {} is skipped: {}", it.line, it.reason))
        .collect();
    if let unlisted @ 1.. = account.skipped - account.skipped_lines.len() as u64 {
        warnings.push(format!("{} skipped too", counted(unlisted, "more line")));
    }
    if order.late > 0 {
        let (lines, seconds) = (
            counted(order.late, "late line"),
            order.furthest_behind.div_ceil(SECOND),
        );
        warnings.push(format!(
            "{lines} came after the reorder window, and could not be put in order; raise \
             --reorder-window to {seconds}s"
        ));
    }
    warnings.extend(
        reader
            .missing_fields()
            .iter()
            .map(|field| format!("no line has the field \"{field}\" that --field names")),
    );
    warnings
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_private() || address.is_loopback(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_loopback(),
    }
}

fn forwards_another(peer: IpAddr, headers: &HeaderMap) -> bool {
    if headers.is_empty() {
        return false;
    }
    let first = FORWARDING_HEADERS
        .iter()
        .find_map(|name| headers.get(name))
        .and_then(|list| list.as_bytes().split(|byte| *byte == b',').next());
    first
        .and_then(ClientAddresses::parse)
        .is_some_and(|first| first != peer)
}
