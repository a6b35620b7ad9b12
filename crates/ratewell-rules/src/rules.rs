//! A rules file on a store: the public face of this crate.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use parking_lot::Mutex;
use ratewell::http::{Answer, Peer, REQUEST_TTL, Verdict};
use ratewell::shared::Poster;
use ratewell::{Action, Grant, Operation, Reservation, Store};

use crate::check::{Check, Checks};
use crate::engine::{Engine, Request};
use crate::error::Error;
use crate::file;
use crate::fleet::{Member, Reload, Reporter};
use crate::item::RuleItem;
use crate::keying::KeyValue;
use crate::metrics::{Metrics, Page};
use crate::request::RequestView;
use crate::rule_set::{NamedKey, RuleSet};

/// The rules of one file, and the store that keeps their usage. Clones share both, and see each
/// other's reloads.
///
/// When Redis cannot answer a check, the rule's `on_store_failure` does, or else the store's
/// [policy](ratewell::FailurePolicy), or else `local`.
///
/// On Redis the rules obey the overrides and blocks that an operator sets. The first call waits
/// up to three seconds for those to be read. The rules also report their counts there, for
/// `ratewell status` and Watch.
#[derive(Clone)]
pub struct Rules {
    embedded: Arc<Embedded>,
    /// `None` for rules that were given as text.
    path: Option<Arc<Path>>,
    _poster: Arc<Poster>,
}

/// The rules as the fleet sees them.
struct Embedded {
    engine: Engine,
    last_reload: Arc<Mutex<Option<Reload>>>,
}

impl Member for Embedded {
    fn engine(&self) -> &Engine {
        &self.engine
    }

    fn is_program(&self) -> bool {
        true
    }

    fn reload(&self) -> Option<Reload> {
        self.last_reload.lock().clone()
    }
}

/// What follows the host's name in the fleet's list, such as ` (node, pid 812)`.
fn this_program() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!(" ({name}, pid {})", std::process::id())
}

fn read(path: &Path) -> Result<RuleSet, Error> {
    file::load(path, &file::read_limited(path, file::MAX_FILE_BYTES)?)
}

impl Rules {
    /// Reads a file of YAML or JSON. The error has the line, column and fix of each mistake.
    pub fn load(path: impl AsRef<Path>, store: Store) -> Result<Self, Error> {
        let path = path.as_ref();
        Ok(Self::new(read(path)?, Some(path.into()), &store))
    }

    /// Reads the text of a rules file, such as one that `include_str!` gives.
    pub fn parse(text: &str, store: Store) -> Result<Self, Error> {
        Ok(Self::new(
            file::load(Path::new("rules"), text.as_bytes())?,
            None,
            &store,
        ))
    }

    fn new(set: RuleSet, path: Option<Arc<Path>>, store: &Store) -> Self {
        let engine = Engine::new(store);
        engine.set_rules(set);
        Self::of(engine, Arc::default(), path)
    }

    fn of(
        engine: Engine,
        last_reload: Arc<Mutex<Option<Reload>>>,
        path: Option<Arc<Path>>,
    ) -> Self {
        let embedded = Arc::new(Embedded {
            engine,
            last_reload,
        });
        Self {
            _poster: Reporter::new(embedded.clone(), &this_program())
                .keep_posting()
                .into(),
            embedded,
            path,
        }
    }

    /// The same rules on another store. A reload of either reaches both.
    #[must_use]
    pub fn on_store(&self, store: &Store) -> Self {
        self.on_measured_store(store, Arc::default())
    }

    /// Like [`on_store`](Self::on_store), for a program that measures its other uses of the store
    /// too.
    #[must_use]
    pub fn on_measured_store(&self, store: &Store, metrics: Arc<Metrics>) -> Self {
        let Embedded {
            engine,
            last_reload,
        } = &*self.embedded;
        let engine = engine.on_store(store).measured_by(metrics);
        Self::of(engine, last_reload.clone(), self.path.clone())
    }

    /// These rules as a member of the fleet, with their counts and their last reload.
    pub fn member(&self) -> &dyn Member {
        &*self.embedded
    }

    /// The server's page for Prometheus, for this process. Serve it with
    /// [`CONTENT_TYPE`](crate::metrics::CONTENT_TYPE).
    pub fn metrics(&self) -> String {
        let engine = &self.embedded.engine;
        let page = Page {
            metrics: &engine.metrics,
            store: engine.store(),
            memory: None,
            tallies: engine.tallies(),
            overrides: engine.overrides(),
            has_failed_reload: self.embedded.reload().is_some_and(|it| it.has_failed()),
        };
        page.render()
    }

    /// The engine under these rules, once it has had its chance to read the overrides. A program
    /// that has only just started must not let a blocked key through.
    pub async fn engine(&self) -> &Engine {
        self.embedded.engine.overrides().first_read().await;
        &self.embedded.engine
    }

    /// Reads the file again, and blocks while it does. On an error the old rules stay. Usage
    /// survives while a limit keeps its rule's name, its algorithm and its period.
    pub fn reload(&self) -> Result<(), Error> {
        let path = self
            .path
            .as_ref()
            .ok_or_else(|| Error::invalid("these rules were given as text, not as a file"))?;
        let Embedded {
            engine,
            last_reload,
        } = &*self.embedded;
        let outcome = read(path).map(|set| engine.set_rules(set));
        let error = outcome
            .as_ref()
            .err()
            .map(|it| it.to_string().replace('\n', " | "));
        engine.metrics.observe_reload(error.is_some());
        *last_reload.lock() = Some(Reload::new(jiff::Timestamp::now(), error.as_deref()));
        outcome
    }

    /// What is valid in the file and yet probably not what was meant, as `ratewell validate`
    /// reports it.
    pub fn warnings(&self) -> Vec<String> {
        self.embedded.engine.rules().warnings.clone()
    }

    /// Charges a rule's cost to a key, if it fits. [`RuleItem::new`] says what a key is.
    pub async fn check(&self, rule: &str, key: &[&str]) -> Result<Verdict, Error> {
        Ok(self
            .run(Action::CHECK, &[RuleItem::new(rule, key)])
            .await?
            .verdict)
    }

    /// Applies any operation to one or more rules, with up to 64 limits among them. A check charges
    /// all or none.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), ratewell_rules::Error> {
    /// use ratewell::{Operation, Store};
    /// use ratewell_rules::{RuleItem, Rules};
    ///
    /// let text = "rules: [{name: tokens, key: 'header:x-api-key', limit: 1000/d}]";
    /// let rules = Rules::parse(text, Store::memory())?;
    /// let tokens = RuleItem::new("tokens", &["key-7"]);
    /// let estimate = rules.apply(Operation::Check, &[tokens.cost(300)]).await?;
    /// // The work turned out to cost only 100.
    /// let unused = tokens.cost(200).charged_at(estimate.summary().at());
    /// let after = rules.apply(Operation::Refund, &[unused]).await?;
    /// assert_eq!(after.summary().remaining(), 900);
    /// # Ok(()) }
    /// ```
    pub async fn apply(
        &self,
        operation: Operation,
        items: &[RuleItem<'_>],
    ) -> Result<Verdict, Error> {
        Ok(self.run(operation.into(), items).await?.verdict)
    }

    /// [`Store::reserve`], on rules. Each item is one check, whose cost holds for all of its rule's
    /// limits.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// use std::time::Duration;
    /// use ratewell_rules::{RuleItem, Rules};
    ///
    /// let text = "rules: [{name: model, key: 'query:key', limit: [9000/month, 3 concurrent]}]";
    /// let rules = Rules::parse(text, ratewell::Store::memory())?;
    /// let estimate = RuleItem::new("model", &["key-7"]).cost(4000);
    /// let (_verdict, reservation) = rules.reserve(&[estimate], Duration::from_secs(60)).await?;
    /// let settlement = reservation.ok_or("denied")?.settle(700).await?;
    /// assert_eq!(settlement.decisions().summary().used(), 700);
    /// # Ok(()) }
    /// ```
    pub async fn reserve(
        &self,
        items: &[RuleItem<'_>],
        ttl: Duration,
    ) -> Result<(Verdict, Option<Reservation>), Error> {
        let answer = self.run(Action::Reserve { ttl, wait: None }, items).await?;
        Ok((answer.verdict, answer.reservation))
    }

    /// [`Store::reserve_waiting`], on rules.
    pub async fn reserve_waiting(
        &self,
        items: &[RuleItem<'_>],
        ttl: Duration,
        timeout: Duration,
    ) -> Result<(Verdict, Option<Reservation>), Error> {
        let answer = self
            .run(
                Action::Reserve {
                    ttl,
                    wait: Some(timeout),
                },
                items,
            )
            .await?;
        Ok((answer.verdict, answer.reservation))
    }

    /// [`Store::wait_all`], on rules.
    pub async fn wait_all(
        &self,
        items: &[RuleItem<'_>],
        timeout: Duration,
    ) -> Result<Verdict, Error> {
        Ok(self
            .run(
                Action::Check {
                    wait: Some(timeout),
                },
                items,
            )
            .await?
            .verdict)
    }

    /// [`Store::pause`], on rules.
    pub async fn pause(&self, items: &[RuleItem<'_>], length: Duration) -> Result<Verdict, Error> {
        Ok(self.run(Action::Pause(length), items).await?.verdict)
    }

    /// Checks a request against every rule that matches it. `None` means that none does, so it may
    /// go ahead. `peer` is the other end of the connection; `X-Forwarded-For` counts if that is in
    /// `trusted_proxies`. Concurrent limits are skipped, since it cannot tell when the request
    /// ends.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let text = "rules: [{name: login, match: {path: /login}, limit: 5/min}]";
    /// let rules = ratewell_rules::Rules::parse(text, ratewell::Store::memory())?;
    /// let (request, _body) = http::Request::post("/login").body(())?.into_parts();
    /// let verdict = rules.check_request(&request, "203.0.113.7".parse()?).await?;
    /// assert!(verdict.is_some_and(|verdict| verdict.summary().remaining() == 4));
    /// # Ok(()) }
    /// ```
    pub async fn check_request(
        &self,
        request: &Parts,
        peer: IpAddr,
    ) -> Result<Option<Verdict>, Error> {
        let engine = self.engine().await;
        let set = engine.rules();
        let client = set
            .addresses
            .client_of(Peer::Socket(peer), &request.headers);
        let request = RequestView::of(request, client);
        let checks = set.rate_checks(&request, engine.overrides());
        Ok(self
            .admit_checks(&checks)
            .await?
            .map(|answer| answer.verdict))
    }

    /// For middleware: checks a request against every rule that matches it, and holds its slots
    /// until the answer is dropped. `describe` gets the rules that are in force, which say whose
    /// proxies to trust.
    pub async fn admit<'r>(
        &self,
        describe: impl FnOnce(&RuleSet) -> RequestView<'r>,
    ) -> Result<Option<Answer>, Error> {
        let engine = self.engine().await;
        let set = engine.rules();
        self.admit_checks(&set.checks(&describe(&set), engine.overrides()))
            .await
    }

    async fn admit_checks(&self, checks: &[Check<'_>]) -> Result<Option<Answer>, Error> {
        if checks.is_empty() {
            return Ok(None);
        }
        let answer = self
            .embedded
            .engine
            .run(Request {
                action: Action::Admit { ttl: REQUEST_TTL },
                checks,
            })
            .await?;
        answer
            .reservation
            .iter()
            .try_for_each(|held| held.keep_alive(REQUEST_TTL))?;
        Ok(Some(answer))
    }

    /// Carries out any action on one or more rules. The calls above each name one action, and come
    /// here.
    pub async fn run(&self, action: Action, items: &[RuleItem<'_>]) -> Result<Answer, Error> {
        let engine = self.engine().await;
        let set = engine.rules();
        let checks = &checks_of(action, items, &set, engine)?;
        engine.run(Request { action, checks }).await
    }

    /// A peek, in which each calendar quota's [result](Verdict::limits) has its closed windows.
    pub async fn usage(&self, item: RuleItem<'_>) -> Result<Verdict, Error> {
        let engine = self.engine().await;
        let set = engine.rules();
        engine
            .usage(&checks_of(Action::Peek, &[item], &set, engine)?)
            .await
    }

    /// [`Store::grant`], on a rule. `name` is that of its calendar quota, if it has several.
    pub async fn grant(
        &self,
        item: RuleItem<'_>,
        name: Option<&str>,
        grant: Grant,
    ) -> Result<(bool, Verdict), Error> {
        let engine = self.engine().await;
        let set = engine.rules();
        let checks = checks_of(Action::Peek, &[item], &set, engine)?;
        engine.grant(&checks, name, grant).await
    }
}

fn checks_of<'a>(
    action: Action,
    items: &[RuleItem],
    set: &'a RuleSet,
    engine: &Engine,
) -> Result<Checks<'a>, Error> {
    let mut checks = Checks::new();
    for (number, item) in items.iter().enumerate() {
        let values = item.key.iter().map(|&value| KeyValue::Value(value.into()));
        let (key, call) = (NamedKey::Values(values.collect()), item.call()?);
        let rule = set.require(item.rule)?;
        let own = set.checks_for_key(action, rule, &key, &call, engine.overrides())?;
        checks.extend(own.into_iter().map(|check| Check {
            number: number.try_into().ok(),
            ..check
        }));
    }
    Ok(checks)
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rules = f.debug_struct("Rules");
        rules
            .field("path", &self.path)
            .field("store", self.embedded.engine.store())
            .finish_non_exhaustive()
    }
}
