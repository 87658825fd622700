//! The kinds of line in the log.

/// What a line of the log records. It is written as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Event {
    /// A tool was verified, and passed or failed.
    Verification,
    /// A tool was started, or a remote server was connected to.
    Launch,
    /// A call was passed on to a server.
    Call,
    /// An action was refused.
    Denial,
    /// A secret or hidden text was found in a server's output.
    Redaction,
    /// A tool reached a limit.
    Limit,
    /// A tool did something for the first time.
    Behaviour,
    /// A tool ended.
    Exit,
    /// A person accepted a tool's definitions.
    Approval,
    /// A command changed what is trusted.
    Trust,
    /// The routes decided on a call.
    Route,
    /// The record of what a conversation has read was cleared.
    Reset,
    /// The log began a new file. The line names the last line that was pruned.
    Checkpoint,
    /// The log found an unfinished line, as a crash leaves one.
    Torn,
    /// The log found that it had been deleted, cut or replaced.
    Gap,
}

impl Event {
    /// The name of every event that this release writes. A later release may write others.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// The value of the line's `event` member.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
