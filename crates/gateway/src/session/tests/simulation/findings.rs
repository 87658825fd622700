//! What a case has shown: its first fault, and the kinds of event that it reached.

use std::collections::BTreeSet;
use std::fmt::Display;

/// Declares [`Event`] with the list of its variants, so that none can be left out of the check.
macro_rules! events {
    ($($variant:ident,)*) => {
        /// Something that must happen in some case, or else a check has had nothing to judge.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event {
            $($variant,)*
        }

        impl Event {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

events! {
    // What became of a request.
    HonestAnswer, UncleanAnswer, InvalidAnswer, CutAnswer, Listed, ListedWhileIdle, TimedOut, LostWithServer,
    NotLogged, Cancelled, CancelledAtServer, CancelledLate, IdReused, IdShared,
    DeniedByName, DeniedByContract, DeniedByPath, DeniedByRoute, DeniedByQuota,
    // Consent.
    AskedInForm, AskedInResult, AskedInTerminal, AskedAtTurnLimit, AskedAboutHost, PassedByConsent,
    ConsentRefused, ConsentLate, QuestionWithdrawn, HostPermitted, Resumed,
    // What servers did.
    LateAnswer, DuplicateAnswer, UnsolicitedAnswer, UncleanError, Notified, UncleanNotification,
    ServerAnswered, ServerRefused, Crashed, FailedToStart, Restarted, Woken, Bridged,
    // The rest.
    Reset, Widened, Narrowed, PassedByNewGrant, JobOvertaken, Closed,
}

#[derive(Default)]
pub struct Findings {
    pub fault: Option<String>,
    pub events: BTreeSet<Event>,
}

impl Findings {
    pub fn require(&mut self, holds: bool, fault: impl Display) {
        if !holds {
            self.fail(fault);
        }
    }

    pub fn fail(&mut self, fault: impl Display) {
        self.fault.get_or_insert_with(|| fault.to_string());
    }

    pub fn saw(&mut self, event: Event) {
        self.events.insert(event);
    }

    pub fn saw_if(&mut self, has_happened: bool, event: Event) {
        self.events.extend(has_happened.then_some(event));
    }
}
