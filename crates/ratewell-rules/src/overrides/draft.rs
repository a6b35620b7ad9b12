//! What setting an override does to those that its target already has.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use ratewell::shared::Change;

use super::entry::Override;
use super::index::OverrideIndex;

/// A valid override that is not yet set.
pub struct Draft {
    pub(crate) entry: Override,
    pub(crate) ttl: Option<Duration>,
}

/// What becomes of a draft.
pub struct Outcome {
    /// The target's override of the draft's kind, from now on.
    pub entry: Override,
    /// Whether `entry` is a longer block that was there before, and stays in the draft's place.
    pub is_kept: bool,
    /// The override that the draft replaces.
    pub replaced: Option<Arc<Override>>,
    /// The target's overrides of other kinds, which stay.
    pub others: Vec<Arc<Override>>,
}

/// The outcome of each draft if they were set at `now`, and the changes that bring it about.
pub(super) fn outcomes(
    drafts: &[Draft],
    index: &OverrideIndex,
    now: u64,
) -> (Vec<Outcome>, Vec<Change>) {
    let (mut outcomes, mut changes) = (Vec::new(), Vec::new());
    let mut earlier_drafts = HashMap::<u128, Arc<Override>>::default();
    for Draft { entry, ttl } in drafts {
        let mut entry = Override {
            written_at: now,
            expires_at: ttl.map(|ttl| now + ttl.as_micros() as u64),
            ..entry.clone()
        };
        let standing = index.of_target(&entry.rule, &entry.target).iter();
        let (alike, others): (Vec<_>, Vec<_>) = standing
            .filter(|other| other.is_live(now))
            .cloned()
            .partition(|other| other.kind() == entry.kind());
        // Stored format 1 chose ids in another way, so the id of an entry that is there is reused.
        entry.id = alike.first().map_or(entry.first_id(), |other| other.id);
        let mut replaced = earlier_drafts.get(&entry.id).or(alike.first()).cloned();
        let longer_block =
            replaced.take_if(|other| entry.terms.blocked && other.expires_at > entry.expires_at);
        match &longer_block {
            Some(longer) => entry = Override::clone(longer),
            None => {
                changes.push(Change {
                    id: entry.id,
                    text: serde_json::json!(entry).to_string(),
                    ttl: *ttl,
                });
                earlier_drafts.insert(entry.id, entry.clone().into());
            }
        }
        outcomes.push(Outcome {
            entry,
            is_kept: longer_block.is_some(),
            replaced,
            others,
        });
    }
    (outcomes, changes)
}

impl Outcome {
    /// Moves the times of a new entry to when the store wrote it.
    pub(super) fn set_time(&mut self, written_at: u64) {
        if !self.is_kept {
            let entry = &mut self.entry;
            entry.expires_at = entry
                .expires_at
                .map(|end| end - entry.written_at + written_at);
            entry.written_at = written_at;
        }
    }
}
