//! One log as a stream of matched requests in time order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use anyhow::Result;
use ratewell::http::ClientAddresses;

use super::callers::{CallerIds, Callers};
use super::read::{Format, Reader};
use crate::rules::{Client, Need, OnMissing, RuleSet, Visit};
use crate::text::counted;

/// The most requests that wait in one log's reorder window. Past it, the oldest is decided early.
const MAX_WAITING: usize = 1_000_000;

/// A time this far ahead moves the window only once the next line agrees, so that one bad stamp spoils no other.
const LEAP: u64 = 86_400_000_000;

/// Ordered by time, and then as in the file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    pub(super) time: u64,
    pub(super) line: u64,
    pub(super) cost: Option<u64>,
    pub(super) callers: CallerIds,
}

pub(super) struct Source<'a> {
    pub(super) reader: Reader,
    /// Lines that came after the reorder window.
    pub(super) late: u64,
    rules: &'a RuleSet,
    /// Whether an event's key that looks like an address is one, for the rules' exemptions and overrides.
    keys_may_be_addresses: bool,
    window: u64,
    newest: u64,
    previous: u64,
    released: u64,
    ended: bool,
    /// Most lines come in order, and these need no heap.
    in_order: VecDeque<Request>,
    stragglers: BinaryHeap<Reverse<Request>>,
    /// Whether any line has had a method, a host and a target.
    seen: [bool; 3],
    from_proxies: u64,
}

impl<'a> Source<'a> {
    pub(super) fn new(reader: Reader, rules: &'a RuleSet, keys_may_be_addresses: bool, window: u64) -> Self {
        let (in_order, stragglers) = Default::default();
        Self {
            reader,
            late: 0,
            rules,
            keys_may_be_addresses,
            window,
            newest: 0,
            previous: u64::MAX,
            released: 0,
            ended: false,
            in_order,
            stragglers,
            seen: [false; 3],
            from_proxies: 0,
        }
    }

    pub(super) fn next(&mut self, callers: &mut Callers<'a>) -> Result<Option<Request>> {
        loop {
            let (queued, straggler) = (self.in_order.front(), self.stragglers.peek().map(|Reverse(request)| request));
            let straggler_first = straggler.is_some_and(|straggler| queued.is_none_or(|queued| straggler < queued));
            let is_due = if straggler_first { straggler } else { queued }
                .is_some_and(|oldest| oldest.time + self.window <= self.newest);
            if is_due || self.ended || self.in_order.len() + self.stragglers.len() >= MAX_WAITING {
                let oldest = if straggler_first {
                    self.stragglers.pop().map(|Reverse(it)| it)
                } else {
                    self.in_order.pop_front()
                };
                self.released = self.released.max(oldest.as_ref().map_or(0, |oldest| oldest.time));
                return Ok(oldest);
            }
            match self.read(callers)? {
                Some(request) => self.enqueue(request),
                None => self.ended = true,
            }
        }
    }

    fn enqueue(&mut self, request: Request) {
        self.late += u64::from(request.time + self.window < self.newest || request.time < self.released);
        let previous = std::mem::replace(&mut self.previous, request.time);
        let is_leap = request.time > self.newest + self.window + LEAP;
        self.newest = self.newest.max(if is_leap { request.time.min(previous) } else { request.time });
        match self.in_order.back().is_none_or(|last| last.time <= request.time) {
            true => self.in_order.push_back(request),
            false => self.stragglers.push(Reverse(request)),
        }
    }

    fn read(&mut self, callers: &mut Callers<'a>) -> Result<Option<Request>> {
        let rules = self.rules;
        self.reader.next(|record, headers, line| {
            let may_be_address =
                self.keys_may_be_addresses || !matches!(record.format, Format::Csv | Format::JsonEvents);
            let address = may_be_address.then(|| ClientAddresses::parse(&record.client)).flatten();
            let address = address.map(|peer| rules.addresses.client(peer, headers));
            self.from_proxies += u64::from(
                address.zip(rules.proxies.as_ref()).is_some_and(|(address, proxies)| proxies.contains(address)),
            );
            for (seen, field) in self.seen.iter_mut().zip([&record.method, &record.host, &record.target]) {
                *seen |= !field.is_empty();
            }
            let client = address.map_or(Client::Name(&record.client), Client::Address);
            let checks = rules.checks(&Visit {
                client,
                method: &record.method,
                host: &record.host,
                target: &record.target,
                headers,
            });
            Request { time: record.time, line, cost: record.cost, callers: callers.identify(&checks) }
        })
    }

    /// Why this log's figures may be off, once it has been read.
    pub(super) fn warnings(&self) -> Vec<String> {
        let (account, mut warnings) = (&self.reader.account, Vec::new());
        let name = &account.name;
        warnings.extend(
            account.skipped_lines.iter().map(|it| format!("{name}: line {} is skipped: {}", it.line, it.reason)),
        );
        if let unlisted @ 1.. = account.skipped - account.skipped_lines.len() as u64 {
            warnings.push(format!("{name}: {} skipped too", counted(unlisted, "more line")));
        }
        if self.late > 0 {
            let lines = counted(self.late, "late line");
            warnings.push(format!(
                "{name}: {lines} came after the reorder window, and could not be put in order; raise --reorder-window"
            ));
        }
        if self.from_proxies > 0 {
            let requests = counted(self.from_proxies, "request");
            warnings.push(format!(
                "{name}: for {requests} the log names only a trusted proxy, which stands in for the client"
            ));
        }
        let has = |need: &Need| match need {
            Need::Method => self.seen[0],
            Need::Host => self.seen[1],
            Need::Path => self.seen[2],
            Need::Header(name) => self.reader.has_had(name),
        };
        for rule in self.rules.rules.iter().filter(|_| account.requests > 0) {
            for need in rule.needs().iter().filter(|need| !has(need)) {
                let effect = match (rule.matches_on(need), rule.keying.on_missing) {
                    (true, _) => "it matched none of them",
                    (false, OnMissing::Ip) => "the client stood in for it",
                    (false, OnMissing::Skip) => "it skipped them",
                    (false, OnMissing::Deny) => "it denied them",
                };
                warnings
                    .push(format!("rule \"{}\" needs {need}, which no line of {name} has; {effect}", rule.origin.name));
            }
        }
        warnings
    }
}
