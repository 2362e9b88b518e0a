//! Traffic that was missed, and why.

use compact_str::CompactString;
use serde::Serialize;

use super::{host::Pid, time::Time};

#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub reason: GapReason,
    pub time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<Pid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// A suppression says that its program is no agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
}

impl Gap {
    /// One that is no process's.
    pub fn new(reason: GapReason, time: Time) -> Self {
        Self { reason, time, pid: None, program: None, bytes: None, excused: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GapReason {
    Dropped,
    Skipped,
    MessageTooLarge,
    BufferBudget,
    Malformed,
    TooManyExchanges,
    Tls,
    TlsBeforeAttach,
    #[serde(rename = "http2_header_table")]
    Http2HeaderTable,
    Websocket,
    ContentEncoding,
    DroppedUnrecognised,
    #[serde(rename = "program_32_bit")]
    Program32Bit,
    ProcessEventsLost,
    KernelMapFull,
    ProbeSkipped,
    RecordingIncomplete,
    IoUring,
}

impl GapReason {
    /// Whether it stands for a whole stream that could not be read, and not for a hole in one that could.
    pub fn is_unreadable_stream(self) -> bool {
        use GapReason::*;
        matches!(
            self,
            Tls | TlsBeforeAttach
                | Http2HeaderTable
                | Websocket
                | ContentEncoding
                | DroppedUnrecognised
                | Program32Bit
                | IoUring
        )
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Dropped => {
                "bytes dropped by a full ring (raise --ring-size), or moved by splice, tee or sendfile"
            }
            Self::Skipped => "bytes skipped while their stream looked like something else",
            Self::MessageTooLarge => "messages above the size limit, or the limit on how far they inflate",
            Self::BufferBudget => "messages that found the reassembly budget spent",
            Self::Malformed => "HTTP framing or compression that could not be followed",
            Self::TooManyExchanges => "HTTP requests given up because too many were open on one connection",
            Self::Tls => "encrypted connections",
            Self::TlsBeforeAttach => {
                "the start of TLS connections that began before the probes were attached"
            }
            Self::Http2HeaderTable => {
                "HTTP/2 connections whose header table is unknown, after a gap or a late attach"
            }
            Self::Websocket => "WebSockets with unreadable messages, and upgrades to other protocols",
            Self::ContentEncoding => "bodies compressed with none of gzip, deflate, brotli and zstd",
            Self::DroppedUnrecognised => "streams that lost bytes before they were recognised",
            Self::Program32Bit => "32-bit programs",
            Self::ProcessEventsLost => "process events dropped by a full ring (raise --ring-size)",
            Self::KernelMapFull => "entries refused by a full kernel map",
            Self::ProbeSkipped => "system calls for which the kernel skipped the probe",
            Self::RecordingIncomplete => "places where a recording lacks lines, or is cut short",
            Self::IoUring => "pipes and connections that were read or written through io_uring",
        }
    }
}
