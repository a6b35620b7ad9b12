//! The seam between a store and Redis. A layer, such as a cache, is a backend that holds another.

use super::fallback::Fallback;
use super::owned_item::OwnedItem;
use super::stats::StoreStats;
use crate::decision::Results;
use crate::error::Error;
use crate::item::Item;
use crate::operation::Operation;

pub(crate) trait Backend {
    /// Gives a result for each of 1 to 64 valid items. `fallback`
    /// answers for the items that it cannot reach; with none, that is an error.
    fn apply(
        &self,
        operation: Operation,
        items: &[Item<'_>],
        fallback: Option<&dyn Fallback>,
    ) -> impl Future<Output = Result<Results, Error>> + Send;

    /// Adds to `owned` what this backend and those below it need to find the item again.
    fn locate(&self, item: &Item, owned: &mut OwnedItem);

    /// Settles, renews or unbooks one or more items that were charged here. With `may_degrade`, one
    /// that can only be kept for later has a degraded result, and is no error.
    fn follow_up(
        &self,
        items: &[OwnedItem],
        may_degrade: bool,
    ) -> impl Future<Output = Result<Results, Error>> + Send;

    fn stats(&self) -> StoreStats;
}

/// A backend at the other end of a network.
pub(crate) trait Remote: Backend {
    /// Whether a request for this key would now have to wait behind others.
    fn is_queueing(&self, key: &[u8]) -> bool;
}
