//! How the steps of a request, which run on the store's runtime, get answers from the failure
//! policy, which stays with the caller.

use tokio::sync::{mpsc, oneshot};

use crate::decision::Results;
use crate::error::Fate;
use crate::item::Params;
use crate::operation::Operation;

/// Answers by the failure policy, if there is one, for the items at some places of the request.
pub(crate) type StandIn<'a> =
    &'a (dyn Fn(Operation, &[(usize, Params)], Fate) -> Option<Results> + Sync);

pub(crate) const NO_STAND_IN: StandIn = &|_, _, _| None;

pub(super) struct Question {
    operation: Operation,
    items: Vec<(usize, Params)>,
    fate: Fate,
    answer: oneshot::Sender<Option<Results>>,
}

impl Question {
    pub(super) fn answer(self, stand_in: StandIn) {
        let results = stand_in(self.operation, &self.items, self.fate);
        let _unless_the_runtime_is_gone = self.answer.send(results);
    }
}

/// The steps' way to their caller. They ask one question at a time.
pub(super) struct Caller(mpsc::Sender<Question>);

impl Caller {
    pub(super) fn new() -> (Self, mpsc::Receiver<Question>) {
        let (sender, questions) = mpsc::channel(1);
        (Self(sender), questions)
    }

    pub(super) fn has_left(&self) -> bool {
        self.0.is_closed()
    }

    pub(super) async fn ask(
        &self,
        operation: Operation,
        items: Vec<(usize, Params)>,
        fate: Fate,
    ) -> Option<Results> {
        let (answer, answered) = oneshot::channel();
        let question = Question {
            operation,
            items,
            fate,
            answer,
        };
        self.0.send(question).await.ok()?;
        answered.await.ok()?
    }
}
