//! `[install]`, which says what `add`, `update` and `adopt` may install.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Most hijacked releases are found and removed within a day or two.
const DEFAULT_MIN_AGE: Age = Age { hours: 3 * 24 };

/// A century is longer than any registry has existed, and short enough to subtract from any date.
const MAX_HOURS: u64 = 100 * 365 * 24;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub min_age: Age,
    /// A Sigstore `trusted_root.json`, in place of the built-in one.
    pub trusted_root: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { min_age: DEFAULT_MIN_AGE, trusted_root: None }
    }
}

/// How long ago something was published, written as `3d` or `12h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age {
    hours: u64,
}

impl Age {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.hours * 3600)
    }
}

impl FromStr for Age {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let in_unit =
            |unit, hours: u64| Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * hours);
        let hours = in_unit('d', 24).or(in_unit('h', 1)).or((text == "0").then_some(0));
        let age = hours.filter(|hours| *hours <= MAX_HOURS).map(|hours| Self { hours });
        age.ok_or(
            "write an age in whole days or hours, such as 3d or 12h, of at most 36500d; 0d turns it off",
        )
    }
}

impl TryFrom<String> for Age {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        age.to_string()
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.hours % 24 {
            0 => write!(f, "{}d", self.hours / 24),
            _ => write!(f, "{}h", self.hours),
        }
    }
}
