//! The slots that a request holds under concurrent limits.

use std::sync::{Arc, Once};

use crate::store::reservation::Reservation;

/// A request's slots, which are among its extensions if a concurrent limit applies to it.
///
/// They are freed when the response has been sent and every clone is dropped. Move a clone into work
/// that outlasts the response, such as the task that serves a WebSocket.
///
/// ```
/// use axum::Extension;
/// use ratewell::http::Slots;
///
/// async fn start_export(Extension(slots): Extension<Slots>) {
///     tokio::spawn(async move {
///         let _held_until_the_end = slots;
///         // The export runs here.
///     });
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Slots(Arc<Reservation>);

impl Slots {
    pub(super) fn new(reservation: Reservation) -> Self {
        Self(Arc::new(reservation))
    }

    /// A layer never sees an upgraded connection, so only the handler can hold the slots for it.
    pub(super) fn warn_unless_taken(&self) {
        static WARNED: Once = Once::new();
        if Arc::strong_count(&self.0) == 1 {
            WARNED.call_once(|| {
                tracing::warn!(
                    "A connection was upgraded, as to a WebSocket, and no longer counts under its \
                     concurrent limit. Take ratewell::http::Slots from the request's extensions, \
                     and move it into the task that serves the connection."
                );
            });
        }
    }
}
