//! The engine's calls about money: a key's closed windows, grants of credits, and a rule's accounts.

use ratewell::http::{HeaderStyle, Verdict};
use ratewell::spec::{FromText, LimitSpec};
use ratewell::text::unknown;
use ratewell::{AccountPage, Action, Decisions, Grant, Mode};

use crate::check::Check;
use crate::engine::{Engine, Request};
use crate::error::Error;
use crate::rule::Rule;
use crate::rule_limit::RuleLimit;

impl Engine {
    /// A peek, in which each calendar quota's result has its closed windows.
    pub async fn usage(&self, checks: &[Check<'_>]) -> Result<Verdict, Error> {
        let action = Action::Peek;
        let mut verdict = self.run(Request { action, checks }).await?.verdict;
        for (check, result) in checks.iter().zip(verdict.limits_mut()) {
            // Support must see that a key is blocked, even while Redis is down.
            let is_only_a_block = check.block.is_some() && result.decision.is_degraded();
            if is_only_a_block {
                continue;
            }
            self.ensure_applied(&[result.decision])?;
            if check.limit.keep().is_some() {
                let at = result.decision.at();
                result.history = Some(self.store().history(check.item(), at).await?);
            }
        }
        Ok(verdict)
    }

    /// Adds to the credits of the one calendar quota among these checks, or of the one with this
    /// name. It gives whether this was the call that had the effect, and that quota's usage.
    pub async fn grant(
        &self,
        checks: &[Check<'_>],
        name: Option<&str>,
        grant: Grant,
    ) -> Result<(bool, Verdict), Error> {
        let item = quota_among(checks, name)?.item().mode(Mode::Enforced);
        let (is_first, decision) = self.store().grant(item, grant).await?;
        let decisions = Decisions::combine([(item, decision)]).expect("there is one result");
        let verdict = Verdict::new([item], &decisions, HeaderStyle::NONE);
        Ok((is_first, verdict))
    }

    /// One page of the keys that have usage or credits under the rule's calendar quotas, with
    /// those of its plans and overrides.
    pub async fn list_accounts(
        &self,
        rule: &Rule,
        cursor: Option<&str>,
    ) -> Result<AccountPage, Error> {
        // A list goes by the rule's name alone, so any quota of that name will do.
        let any_quota = LimitSpec::from_text("1/month").map_err(Error::invalid)?;
        let limit = RuleLimit::new(&rule.source.name, any_quota)?.limit;
        Ok(self.store().list_accounts(&limit, cursor).await?)
    }
}

fn quota_among<'c, 'a>(
    checks: &'c [Check<'a>],
    name: Option<&str>,
) -> Result<&'c Check<'a>, Error> {
    let quotas: Vec<_> = checks
        .iter()
        .filter(|it| it.limit.keep().is_some())
        .collect();
    let names: Vec<_> = quotas.iter().map(|it| &*it.label).collect();
    match (&quotas[..], name) {
        ([], _) => Err(Error::invalid(
            "credits are for a calendar quota, such as 10000/month, and this key's plan and \
             overrides leave it with none",
        )),
        ([only], None) => Ok(only),
        (_, None) => Err(Error::invalid(format_args!(
            "there are several calendar quotas; give the name of one: {}",
            names.join(", ")
        ))),
        (_, Some(name)) => {
            let named = quotas.iter().find(|it| it.label == name).copied();
            named.ok_or_else(|| Error::invalid(unknown("calendar quota", name, &names)))
        }
    }
}
