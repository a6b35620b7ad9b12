//! One run-time override. Its JSON is the stored format, so a field may be added and none may
//! change.

use ipnet::IpNet;
use ratewell::digest::digest;
use ratewell::http::Key;
use ratewell::shared::Record;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What an override does: one of `blocked`, `limit` and `plan`.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Terms {
    /// Every request of the key is denied.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
    /// The key's limits, written as in a rules file.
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
        Some(Self {
            id,
            written_at,
            expires_at,
            ..serde_json::from_str(text).ok()?
        })
    }

    /// The id comes from the rule, the target and the kind, so a new entry replaces the target's
    /// old one of the same kind.
    pub(super) fn id_by_kind(&self, has_ttl: bool) -> u128 {
        let kind = match (self.terms.blocked, has_ttl) {
            (true, _) => "block",
            (false, true) => "temporary",
            (false, false) => "lasting",
        };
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
