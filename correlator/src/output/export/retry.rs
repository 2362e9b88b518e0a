//! Which failures the OTLP specification lets a client retry, and how long to wait first.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// A collector that asks for more is tried again after this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    Never,
    /// No connection could be made, or it ended with no reply.
    Reconnect,
    Backoff,
    /// The collector asked for this pause.
    After(Duration),
}

impl Retry {
    pub fn for_http(status: StatusCode, headers: &HeaderMap, now: Timestamp) -> Self {
        match status.as_u16() {
            429 | 502 | 503 | 504 => Self::after(retry_after(headers, now)),
            _ => Self::Never,
        }
    }

    /// `pause` comes from the `RetryInfo` among the status's details.
    pub fn for_grpc(code: &str, pause: Option<Duration>) -> Self {
        match code {
            "CANCELLED" | "DEADLINE_EXCEEDED" | "ABORTED" | "OUT_OF_RANGE" | "UNAVAILABLE" | "DATA_LOSS" => {
                Self::after(pause)
            }
            // Without a pause it may mean that the message is too large, which no retry cures.
            "RESOURCE_EXHAUSTED" if pause.is_some() => Self::after(pause),
            _ => Self::Never,
        }
    }

    fn after(pause: Option<Duration>) -> Self {
        pause.map_or(Self::Backoff, |pause| Self::After(pause.min(LONGEST_PAUSE)))
    }
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

/// Pauses that double without end, each cut by up to half at random so that many hosts do not return together.
pub(super) fn backoff() -> impl Iterator<Item = Duration> {
    // The jitter adds up to as much again.
    ExponentialBuilder::new()
        .with_min_delay(FIRST_BACKOFF / 2)
        .with_max_delay(LONGEST_BACKOFF / 2)
        .with_jitter()
        .without_max_times()
        .build()
}
