//! One log as a stream of matched requests in time order.

use anyhow::Result;
use ratewell_rules::overrides::Overrides;
use ratewell_rules::request::{Client, RequestView};
use ratewell_rules::rule_set::RuleSet;

use crate::callers::Callers;
use crate::doubts::Doubts;
use crate::order::{Order, Request};
use crate::plans::EventPlans;
use crate::read::{Account, Entry, Reader};

pub(crate) struct Source<'a> {
    pub(crate) name: String,
    order: Order,
    matcher: Matcher<'a>,
}

/// Gives the log's requests as they come, each with the callers that the rules make of it.
struct Matcher<'a> {
    reader: Reader,
    rules: &'a RuleSet,
    /// Whether an event's key that looks like an address is one, for the rules' exemptions and
    /// overrides.
    keys_may_be_addresses: bool,
    doubts: Doubts,
    plans: EventPlans<'a>,
    /// A request, and how many more times its line had it.
    repeated: Option<(Request, u32)>,
}

/// What came of a log that has been read to its end.
pub(crate) struct Finished {
    pub(crate) account: Account,
    /// Lines that came after the reorder window.
    pub(crate) late: u64,
    pub(crate) warnings: Vec<String>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(
        reader: Reader,
        rules: &'a RuleSet,
        keys_may_be_addresses: bool,
        window: u64,
    ) -> Self {
        let name = reader.account.name.clone();
        let (doubts, plans) = (Doubts::default(), EventPlans::new(rules));
        Self {
            name,
            order: Order::new(window),
            matcher: Matcher {
                reader,
                rules,
                keys_may_be_addresses,
                doubts,
                plans,
                repeated: None,
            },
        }
    }

    pub(crate) fn next(&mut self, callers: &mut Callers<'a>) -> Result<Option<Request>> {
        self.order.next(&self.name, || self.matcher.next(callers))
    }

    pub(crate) fn finish(self) -> Finished {
        let Matcher {
            reader,
            rules,
            doubts,
            plans,
            ..
        } = self.matcher;
        let warnings = doubts.warnings(&reader, &self.order, rules, &plans);
        let account = Account {
            newest_first: self.order.is_newest_first,
            ..reader.account
        };
        Finished {
            account,
            late: self.order.late,
            warnings,
        }
    }
}

impl<'a> Matcher<'a> {
    fn next(&mut self, callers: &mut Callers<'a>) -> Result<Option<Request>> {
        if let Some((request, left @ 1..)) = &mut self.repeated {
            *left -= 1;
            return Ok(Some(request.clone()));
        }
        let rules = self.rules;
        let request = self.reader.next(
            |Entry {
                 record,
                 headers,
                 line,
                 repeats,
                 reading,
             }| {
                let is_event = record.format.is_of_events();
                let peer = record
                    .client
                    .address
                    .filter(|_| self.keys_may_be_addresses || !is_event);
                let address = peer.map(|peer| rules.addresses.client(peer, headers));
                if let Some((reading, address)) = reading.zip(address) {
                    reading.client = address.to_string();
                }
                self.doubts.note(record, headers, address, rules);
                let has_plan = is_event || !record.customer.plan.is_empty();
                let view = RequestView {
                    calendar: None,
                    client: address.map_or(Client::Name(&record.client.text), Client::Address),
                    method: &record.method,
                    host: &record.host,
                    target: &record.target,
                    headers,
                    plan: if has_plan {
                        self.plans.find(&record.customer)
                    } else {
                        None
                    },
                };
                let callers = callers.identify(&rules.rate_checks(&view, Overrides::none()));
                let request = Request {
                    time: record.time,
                    line,
                    cost: record.cost,
                    callers,
                };
                if repeats > 1 {
                    self.repeated = Some((request.clone(), repeats - 1));
                }
                request
            },
        )?;
        callers.check_count()?;
        Ok(request)
    }
}
