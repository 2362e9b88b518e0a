//! Whose call a call is, and whether its context is that job's.

use serde::Serialize;

use crate::wire::TraceId;

/// What ties a call to the job that caused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    PassedOn,
    Model,
    Span,
    Value,
    Thread,
    Alone,
}

impl Link {
    pub fn name(self) -> &'static str {
        match self {
            Self::PassedOn => "passed_on",
            Self::Model => "model",
            Self::Span => "span",
            Self::Value => "value",
            Self::Thread => "thread",
            Self::Alone => "alone",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Right,
    Wrong,
    #[default]
    NotJudged,
}

impl Verdict {
    pub const ALL: [Self; 3] = [Self::Right, Self::Wrong, Self::NotJudged];

    pub fn name(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Wrong => "wrong",
            Self::NotJudged => "not_judged",
        }
    }
}

/// What is known of one operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Absent if its cause is not known.
    pub link: Option<Link>,
    /// Of the job that caused it, if that has one which is known.
    pub trace: Option<TraceId>,
    /// That job's request asked not to be recorded.
    pub is_unsampled: bool,
}

/// From a job to the call that went astray, for a picture. Times are microseconds from the job's beginning.
#[derive(Serialize)]
pub struct Chain {
    pub link: Link,
    pub job: Stretch,
    /// When the model was prompted, and when it asked for the call.
    pub asked: Option<[i64; 2]>,
    pub call: Stretch,
    /// The job whose context or credential the call carried.
    pub other: Option<Stretch>,
    /// Some of the other requests that were being served.
    pub overlapping: Vec<Stretch>,
}

#[derive(Serialize)]
pub struct Stretch {
    pub name: String,
    pub trace: Option<TraceId>,
    pub start: i64,
    /// Absent if it was still going on.
    pub end: Option<i64>,
}
