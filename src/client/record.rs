//! What is known about a call over all its requests and attempts. The guarantee is decided here.

use crate::error::Delivery::{self, Answered, NotSent, Unknown};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DeliveryRecord {
    delivery: Delivery,
    mutation: Mutation,
}

/// What has become of the requests that are not idempotent, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mutation {
    NoneRan,
    Answered,
    InDoubt,
}

impl DeliveryRecord {
    pub(crate) const CLEAN: Self = Self { delivery: NotSent, mutation: Mutation::NoneRan };

    pub(crate) fn delivery(self) -> Delivery {
        self.delivery
    }

    /// The delivery that the caller is told, given whether an earlier call of the same work may
    /// have had an effect.
    pub(crate) fn verdict(self, follows_effect: bool) -> Delivery {
        if follows_effect && self.delivery == NotSent { Unknown } else { self.delivery }
    }

    /// Whether another attempt cannot run anything twice that must run once.
    pub(crate) fn is_repeatable(self) -> bool {
        self.mutation == Mutation::NoneRan
    }

    /// Adds the outcome of one request. Nothing leads back to `NotSent`.
    #[must_use]
    pub(crate) fn after(self, outcome: Delivery, idempotent: bool) -> Self {
        let mutation = self.mutation.max(match (outcome, idempotent) {
            (NotSent, _) | (_, true) => Mutation::NoneRan,
            (Answered, false) => Mutation::Answered,
            (Unknown, false) => Mutation::InDoubt,
        });
        let delivery = match (self.delivery, outcome) {
            (NotSent, NotSent) => NotSent,
            (_, Answered) if mutation != Mutation::InDoubt => Answered,
            _ => Unknown,
        };
        Self { delivery, mutation }
    }

    /// The call did not get to its next request, so an earlier answer is not its outcome.
    #[must_use]
    pub(crate) fn interrupted(self) -> Self {
        self.after(NotSent, true)
    }

    /// The call will go on from its last answer, and will not repeat what led to it.
    #[must_use]
    pub(crate) fn checkpoint(self) -> Self {
        let mutation =
            if self.mutation == Mutation::Answered { Mutation::NoneRan } else { self.mutation };
        Self { mutation, ..self }.interrupted()
    }
}
