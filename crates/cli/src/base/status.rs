/// An exit code. These are a contract with release pipelines and hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u8);

impl Status {
    pub const PASSED: Self = Self(0);
    pub const REFUSED: Self = Self(1);
    pub const ERROR: Self = Self(2);
    pub const TIMED_OUT: Self = Self(124);
    pub const LAUNCH_ERROR: Self = Self(125);
    pub const LAUNCH_REFUSED: Self = Self(126);

    pub fn passed_if(passed: bool) -> Self {
        if passed { Self::PASSED } else { Self::REFUSED }
    }
}

/// An error that is a verdict and no failure, so it exits as a refusal. It holds the lines to print.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join(" "))]
pub struct Refused(pub Vec<String>);
