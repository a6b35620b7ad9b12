//! `/v1/usage/all`: every key that has usage or credits under a rule's calendar quotas.

use http::StatusCode;
use ratewell::ListedAccount;
use ratewell::http::Key;
use ratewell_rules::wire::WindowBody;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::front::response::{Problem, Response, json};
use crate::state::ServerState;

/// Which page of a rule's accounts to give.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "AccountsRequest")]
pub(super) struct AccountsBody {
    rule: String,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// A page of accounts, in no order. One may come again on the next few pages.
#[derive(Serialize, JsonSchema)]
pub(super) struct Accounts {
    /// There may be none, though more follow.
    accounts: Vec<Account>,
    /// The cursor of the next page, or null after the last.
    next: Option<String>,
}

/// What one key has under one calendar quota.
#[derive(Serialize, JsonSchema)]
struct Account {
    /// The key, with its secrets masked.
    key: String,
    /// The key's handle.
    key_id: String,
    /// The quota's period, such as `1month`.
    period: String,
    /// The balance of credits.
    credits: u64,
    /// The open window, or null if the key has used nothing in it.
    open: Option<WindowBody>,
    /// The closed windows, newest first.
    history: Vec<WindowBody>,
}

impl From<ListedAccount> for Account {
    fn from(account: ListedAccount) -> Self {
        let key = Key::of_stored(&account.key);
        Self {
            key: key.shown_whole(),
            key_id: key.handle(),
            period: account.period,
            credits: account.credits,
            open: account.open.as_ref().map(WindowBody::from),
            history: account.history.iter().map(WindowBody::from).collect(),
        }
    }
}

pub(super) async fn list(state: &ServerState, body: &str) -> Result<Response, Problem> {
    let AccountsBody { rule, cursor } = ratewell_rules::json::object(body)?;
    let rules = state.engine.rules();
    let rule = rules
        .require(&rule)
        .map_err(|error| Problem::under_rules(error, &rules))?;
    let page = state.engine.list_accounts(rule, cursor.as_deref()).await?;
    let accounts = Accounts {
        accounts: page.accounts.into_iter().map(Account::from).collect(),
        next: page.cursor,
    };
    Ok(json(StatusCode::OK, &accounts))
}
