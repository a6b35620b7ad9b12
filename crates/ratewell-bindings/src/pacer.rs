//! Paces calls to someone else's API. The packages wrap their HTTP clients round its two actions:
//! `turn` before each attempt, and `hear` after each response.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ratewell::http::{Answer, HeaderStyle, REQUEST_TTL, Verdict};
use ratewell::spec::Units;
use ratewell::{Action, Algorithm, Item, Limit, Period};
use ratewell_rules::json;
use serde::Deserialize;

use crate::connection::{Connection, Connector};
use crate::error::Error;
use crate::handle::{Handle, Pending, Returned};
use crate::key::ChosenKey;
use crate::limits::limits_in;
use crate::run::returned;
use crate::vendor_headers::{VendorHeaders, is_refusal};

const MAX_LIMITS: usize = 16;
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
const LONGEST_MARGIN: Duration = Duration::from_secs(1);
const IDEMPOTENT_METHODS: [&str; 6] = ["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"];

/// Times are microseconds.
#[derive(Deserialize)]
pub(crate) struct Options {
    limits: Vec<String>,
    wait: u64,
    retries: Units,
    max_pause: u64,
}

/// One attempt, and the vendor's response to it.
#[derive(Deserialize)]
struct Attempt {
    key: ChosenKey,
    method: String,
    has_idempotency_key: bool,
    can_resend_body: bool,
    retries_so_far: u64,
    status: u16,
    headers: Vec<(String, String)>,
}

impl Attempt {
    fn is_safe_to_repeat(&self) -> bool {
        let is_idempotent = IDEMPOTENT_METHODS.contains(&&*self.method.to_ascii_uppercase());
        self.can_resend_body && (is_idempotent || self.has_idempotency_key)
    }
}

pub(crate) struct Pacer {
    connector: Arc<Connector>,
    /// Those that the user gave, and then their margins.
    limits: Vec<Limit>,
    wait: Duration,
    retries: u64,
    max_pause: Duration,
}

impl Pacer {
    pub(crate) fn new(connector: Arc<Connector>, options: Options) -> Result<Self, Error> {
        let given = limits_in(&options.limits)?;
        if !(1..=MAX_LIMITS).contains(&given.len()) {
            return Err(Error::invalid(format_args!(
                "give 1 to {MAX_LIMITS} limits"
            )));
        }
        let max_pause = Duration::from_micros(options.max_pause);
        if max_pause > LONGEST_PAUSE {
            return Err(Error::invalid("the longest pause must be at most 24h"));
        }
        let margins: Vec<_> = given.iter().filter_map(with_margin).collect();
        Ok(Self {
            connector,
            limits: [given, margins].concat(),
            wait: Duration::from_micros(options.wait),
            retries: options.retries.0,
            max_pause,
        })
    }

    fn items<'a>(&'a self, key: &'a ChosenKey) -> impl Iterator<Item = Item<'a>> {
        self.limits.iter().map(|limit| limit.on(key.as_bytes()))
    }

    /// Waits for a turn. Under a concurrent limit, the handle holds the slots.
    async fn turn(&self, connection: &Arc<Connection>, key: ChosenKey) -> Result<Returned, Error> {
        let (ttl, wait) = (REQUEST_TTL, Some(self.wait));
        let action = if self.limits.iter().any(Limit::is_concurrent) {
            Action::Reserve { ttl, wait }
        } else {
            Action::Check { wait }
        };
        let (decisions, reservation) = connection.store().run(action, self.items(&key)).await?;
        connection.engine.count_inline(&decisions.summary());
        reservation
            .iter()
            .try_for_each(|held| held.keep_alive(ttl))?;
        let verdict = Verdict::new(self.items(&key), &decisions, HeaderStyle::ALL);
        Ok(returned(
            connection,
            Answer {
                verdict,
                reservation,
            },
        ))
    }

    /// Pauses every worker if the vendor asks for that, and says whether to try again.
    async fn hear(&self, connection: &Connection, attempt: Attempt) -> bool {
        #[allow(
            clippy::disallowed_methods,
            reason = "a vendor's dates are in real time"
        )]
        let headers = VendorHeaders {
            lines: &attempt.headers,
            now: SystemTime::now(),
        };
        let Some(asked) = headers.pause(attempt.status) else {
            return false;
        };
        let length = asked.min(self.max_pause);
        // The caller must get the vendor's response even if the store fails.
        let is_heeded = length.is_zero()
            || connection
                .store()
                .pause(self.items(&attempt.key), length)
                .await
                .is_ok();
        is_heeded
            && is_refusal(attempt.status)
            && asked <= self.max_pause
            && attempt.retries_so_far < self.retries
            && attempt.is_safe_to_repeat()
    }
}

/// The same count in a period that is a tenth longer, or a second if that is less.
///
/// A vendor counts calls when they arrive, and one that is delayed lands closer to the next. A limit
/// needs no margin if it allows bursts beyond its count, or if its period is no whole number of
/// seconds, which shows that the user has added one.
fn with_margin(limit: &Limit) -> Option<Limit> {
    let rate = limit.rate()?;
    let Period::Fixed(period) = rate.period() else {
        return None;
    };
    let is_strict = match limit.algorithm() {
        Algorithm::SlidingSlices | Algorithm::SlidingLog => true,
        Algorithm::LeakyBucket => limit.capacity() == 1 && rate.count().fract() == 0.0,
        _ => false,
    };
    if !is_strict || period.subsec_nanos() != 0 {
        return None;
    }
    let margin = (period / 10).min(LONGEST_MARGIN);
    let mut longer = Limit::sliding_slices(rate.count() as u64, period + margin);
    if let Some(name) = limit.name() {
        longer = longer.named(name);
    }
    longer.build().ok()
}

impl Handle for Pacer {
    fn call(self: Arc<Self>, action: &str, json: &str) -> Result<Pending, Error> {
        let connection = self.connector.connection()?;
        match action {
            "turn" => {
                let key = json::read(json)?;
                Ok(connection.run(|it| async move { self.turn(&it, key).await }))
            }
            "hear" => {
                let attempt = json::object(json)?;
                Ok(connection
                    .run(|it| async move { Ok(Returned::of_value(self.hear(&it, attempt).await)) }))
            }
            _ => Err(Error::unknown_action(action)),
        }
    }
}
