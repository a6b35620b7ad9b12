//! The calls on calendar quotas that are about money: credits, closed windows and lists.

use std::time::SystemTime;

use super::api::Store;
use crate::algorithm::CalendarWindow;
use crate::billing::{AccountPage, Grant, QuotaWindow, bad_cursor};
use crate::clock::unix_micros;
use crate::decision::Decision;
use crate::error::Error;
use crate::item::Item;
use crate::limit::Limit;
use crate::operation::Operation;

impl Store {
    /// Adds to a key's credits under a named calendar quota. It gives whether this was the call that
    /// had the effect, and the usage afterwards.
    ///
    /// Credits never expire, and are spent once a window's quota is. No failure policy stands in for
    /// a grant. After an error, send the same one again.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), ratewell::Error> {
    /// use ratewell::{Algorithm, Grant, Limit, Store};
    ///
    /// let prepaid = Limit::builder(Algorithm::FixedWindow, "0/month".parse()?).named("api").build()?;
    /// let store = Store::memory();
    /// store.grant(prepaid.on("acme"), Grant::new(500, "order-1042")?).await?;
    /// assert_eq!(store.check_n(&prepaid, "acme", 20).await?.credits(), Some(480));
    /// # Ok(()) }
    /// ```
    pub async fn grant(&self, item: Item<'_>, grant: Grant) -> Result<(bool, Decision), Error> {
        item.validate()?;
        let meter = item.limit.quota().filter(|_| item.limit.takes_credits());
        let meter = meter.ok_or_else(|| {
            Error::invalid(
                "credits are for a calendar quota with a name, such as 10000/month named api",
            )
        })?;
        // This also sends Redis the key's backlog, which must not spend credits that came after it.
        self.peek_in_store(item.look_only()).await?;
        let is_first = self.grant_in_store(meter, &item, grant).await?;
        self.lines
            .notify([self.line_of(&self.locate(&item))].into_iter());
        Ok((is_first, self.peek_in_store(item.look_only()).await?))
    }

    async fn grant_in_store(
        &self,
        meter: &CalendarWindow,
        item: &Item<'_>,
        grant: Grant,
    ) -> Result<bool, Error> {
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            let about = self.clock.now().unix;
            return redis
                .connections
                .accounts()
                .grant(meter, item, grant, about)
                .await;
        }
        self.memory.0.grant(meter, item, grant)
    }

    /// A [peek](Self::peek), with a calendar quota's closed windows. They are newest first, and those
    /// with no usage are left out. No failure policy stands in for it.
    pub async fn usage(&self, item: Item<'_>) -> Result<(Decision, Vec<QuotaWindow>), Error> {
        item.validate()?;
        let decision = self.peek_in_store(item).await?;
        Ok((decision, self.history(item, decision.at()).await?))
    }

    /// The closed windows that [`usage`](Self::usage) gives, for a caller that has peeked already.
    /// `at` is that decision's time.
    pub async fn history(&self, item: Item<'_>, at: SystemTime) -> Result<Vec<QuotaWindow>, Error> {
        let Some(meter) = item.limit.quota() else {
            return Ok(Vec::new());
        };
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            let account = redis.connections.accounts().account(&item).await?;
            return Ok(meter.history(account, unix_micros(at)));
        }
        Ok(meter.history(self.memory.0.account(&item), unix_micros(at)))
    }

    /// A bill must not be made of a failure policy's guess.
    async fn peek_in_store(&self, item: Item<'_>) -> Result<Decision, Error> {
        let without_policy = Self {
            policy: None,
            ..self.clone()
        };
        Ok(without_policy.decide(Operation::Peek, &[item]).await?[0])
    }

    /// One page of the accounts under the calendar quotas that have this limit's name and
    /// [namespace](crate::LimitBuilder::namespace), whatever their period. Give no cursor at first.
    ///
    /// On Redis it uses `SCAN`, so an account of the last few pages may come again.
    pub async fn list_accounts(
        &self,
        limit: &Limit,
        cursor: Option<&str>,
    ) -> Result<AccountPage, Error> {
        let identity = limit.quota().and_then(|it| it.listed_as.as_deref());
        let before_period = identity.and_then(|it| Some(&it[..=it.rfind('/')?]));
        let before_period = before_period.ok_or_else(|| {
            Error::invalid("only a calendar quota with a name and a namespace has a list")
        })?;
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.redis {
            return redis
                .connections
                .accounts()
                .list(limit, before_period, cursor)
                .await;
        }
        let page = cursor.map_or(Some(0), |text| text.parse().ok());
        page.and_then(|page| self.memory.0.list_accounts(before_period, page))
            .ok_or_else(bad_cursor)
    }
}
