//! How sure a finding is.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Later evidence has shown the traffic to be correct, or another finding has taken over.
    Withdrawn,
    Notice,
    Suspected,
    Confirmed,
}

impl Level {
    pub fn confirmed_if(is_certain: bool) -> Self {
        if is_certain { Self::Confirmed } else { Self::Suspected }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Withdrawn => "withdrawn",
            Self::Notice => "notice",
            Self::Suspected => "suspected",
            Self::Confirmed => "confirmed",
        }
    }
}
