//! The kinds of line in the log.

/// Declares [`Event`] from one list, so that no event can be written and yet be unknown to filters.
macro_rules! events {
    ($($(#[$doc:meta])* $event:ident = $name:literal,)*) => {
        /// What a line of the log records.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Event {
            $($(#[$doc])* $event,)*
        }

        impl Event {
            /// The name of every event that this release writes.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The value of the line's `event` member.
            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            /// The event with this name. A later release may write names that this one lacks.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$event),)*
                    _ => None,
                }
            }
        }
    };
}

events! {
    /// A tool was verified, and passed or failed.
    Verification = "verification",
    /// A tool was started, or a remote server was connected to.
    Launch = "launch",
    /// A call was passed on to a server.
    Call = "call",
    /// An action was refused.
    Denial = "denial",
    /// A secret or hidden text was found in a server's output.
    Redaction = "redaction",
    /// A tool reached a limit.
    Limit = "limit",
    /// A tool ended.
    Exit = "exit",
    /// A person accepted a tool's definitions.
    Approval = "approval",
    /// A command changed what is trusted.
    Trust = "trust",
    /// The routes decided on a call.
    Route = "route",
    /// The record of what a conversation has read was cleared.
    Reset = "reset",
    /// The log began a new file. The line names the last line that was pruned.
    Checkpoint = "checkpoint",
    /// The log found an unfinished line, as a crash leaves one.
    Torn = "torn",
    /// The log found that it had been deleted, cut or replaced.
    Gap = "gap",
}
