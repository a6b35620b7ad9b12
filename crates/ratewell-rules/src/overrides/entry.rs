//! One run-time override. Its JSON is the stored format, so a field may be added and none may
//! change.

use ipnet::IpNet;
use ratewell::digest::digest;
use ratewell::http::Key;
use ratewell::shared::Record;
use ratewell::text::printable;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::allowance::Amendment;
use crate::calendar::OwnCalendar;
use crate::limit_change::LimitChanges;

/// What an override does: one of `blocked`, `limit` and `plan`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    /// Every request of the key is denied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
    /// The limits that it changes, written as in a rules file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Value>,
    /// One of the rule's plans.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The time zone of the key's calendar quotas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The anchor of the key's calendar quotas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anchor: Option<String>,
}

impl Terms {
    pub(crate) fn has_calendar(&self) -> bool {
        self.timezone.is_some() || self.anchor.is_some()
    }

    pub(crate) fn id(&self) -> u128 {
        digest(json!(self).to_string().as_bytes())
    }

    /// What these terms change in a key's limits. A move to a plan changes only its calendar.
    pub(crate) fn amendment(&self) -> Result<Amendment, String> {
        let changes = match (&self.limit, &self.plan) {
            (_, Some(_)) => Vec::new(),
            (Some(written), None) => {
                let list = if written.is_array() {
                    written.clone()
                } else {
                    json!([written])
                };
                let why = |error: serde_json::Error| printable(error.to_string().as_bytes(), 300);
                LimitChanges::deserialize(list)
                    .map_err(|error| format!("limit: {}", why(error)))?
                    .0
            }
            (None, None) => return Err("it has neither a limit nor a plan".into()),
        };
        let calendar = OwnCalendar::parse(self.timezone.as_deref(), self.anchor.as_deref());
        Ok(Amendment {
            id: self.id(),
            changes,
            calendar: calendar.map_err(|error| error.to_string())?,
            is_in_file: false,
        })
    }
}

/// Whom an override is for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The handle of a key. A stored record may have a second handle, for the credential as it was
    /// sent.
    Keys(Vec<String>),
    /// Every client in this network.
    Network(IpNet),
}

impl Target {
    /// One key.
    pub fn of(key: &Key) -> Self {
        Self::Keys(vec![key.handle()])
    }

    /// The keys that it names. A network has none.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let handles = if let Self::Keys(handles) = self {
            &handles[..]
        } else {
            &[]
        };
        handles.iter().filter_map(|handle| Key::from_handle(handle))
    }

    /// The target for people to read, with its secrets masked.
    pub fn shown(&self) -> String {
        match self {
            Self::Keys(_) => self.keys().next().unwrap_or_default().shown(),
            Self::Network(network) => network.to_string(),
        }
    }
}

/// A run-time override or block. Times are the store's, in Unix microseconds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Override {
    /// The name of the rule that it is under.
    pub rule: String,
    /// Whom it is for.
    pub target: Target,
    /// What it does.
    pub terms: Terms,
    /// What the operator wrote for whoever finds it later.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// An override that replaces this one has the same id.
    #[serde(skip)]
    pub id: u128,
    /// Equal for overrides with the same terms.
    #[serde(skip)]
    pub(crate) terms_id: u128,
    /// When it was set.
    #[serde(skip)]
    pub written_at: u64,
    /// When it ends. `None` lasts until it is removed.
    #[serde(skip)]
    pub expires_at: Option<u64>,
}

impl Override {
    /// None for a record that this release cannot read.
    pub(super) fn read(record: Record) -> Option<Self> {
        let Record {
            id,
            text,
            written_at,
            expires_at,
        } = record;
        let entry: Self = serde_json::from_str(text).ok()?;
        Some(Self {
            id,
            terms_id: entry.terms.id(),
            written_at,
            expires_at,
            ..entry
        })
    }

    /// A target has at most one override of each kind.
    pub(super) fn kind(&self) -> &'static str {
        let Terms { blocked, plan, .. } = &self.terms;
        match (blocked, plan, self.expires_at) {
            (true, _, None) => "lasting block",
            (true, _, Some(_)) => "temporary block",
            (false, Some(_), None) => "lasting plan",
            (false, Some(_), Some(_)) => "temporary plan",
            (false, None, None) => "lasting limit",
            (false, None, Some(_)) => "temporary limit",
        }
    }

    /// The id for the target's first override of this kind. Every process finds the same one.
    pub(super) fn first_id(&self) -> u128 {
        let kind = self.kind();
        let target = match &self.target {
            Target::Keys(_) => format!(
                "{:032x}",
                self.target.keys().next().unwrap_or_default().digest()
            ),
            Target::Network(network) => network.to_string(),
        };
        digest(format!("{kind} {target} {}", self.rule).as_bytes())
    }

    pub(super) fn is_live(&self, now: u64) -> bool {
        self.expires_at.is_none_or(|at| now < at)
    }
}
