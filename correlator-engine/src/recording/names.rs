//! The words and ids of a recording. Once released, none is renamed or removed.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::wire;

/// Declares each enum with its spelling in the file, and the conversions to and from its internal twin.
macro_rules! words {
    ($($name:ident { $($variant:ident = $word:literal),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),*
        }

        impl From<wire::$name> for $name {
            fn from(internal: wire::$name) -> Self {
                match internal { $(wire::$name::$variant => Self::$variant),* }
            }
        }

        impl From<$name> for wire::$name {
            fn from(word: $name) -> Self {
                match word { $($name::$variant => Self::$variant),* }
            }
        }
    )*};
}

words! {
    Format {
        W3c = "w3c", B3 = "b3", B3Multi = "b3multi", Jaeger = "jaeger", XRay = "xray", Datadog = "datadog",
        Sentry = "sentry", GoogleCloud = "google_cloud", GrpcTraceBin = "grpc_trace_bin",
    }
    Flow { Read = "read", Write = "write" }
    Direction { ToServer = "to_server", ToClient = "to_client" }
    Outcome { Ok = "ok", Error = "error", Cancelled = "cancelled", Unanswered = "unanswered" }
    Protocol { Mcp = "mcp", A2a = "a2a", Unknown = "json_rpc", Http = "http" }
    Role {
        Opener = "opener", Operation = "operation", Poll = "poll", Work = "work", Fetch = "fetch",
        Other = "other",
    }
    TaskState {
        Unknown = "unknown", Active = "working", Interrupted = "interrupted", Completed = "completed",
        Failed = "failed", Cancelled = "cancelled", Rejected = "rejected",
    }
    MemoryKind { Write = "write", Delete = "delete", Read = "read" }
    BodyEnd { Whole = "whole", Cut = "cut", Broken = "broken", Lost = "lost" }
    SessionNews {
        None = "none", Assigned = "assigned", Deleted = "deleted", Refused = "refused",
    }
    CredentialKind { Authorization = "authorization", Key = "key", Cookie = "cookie", Baggage = "baggage" }
    Language { Python = "python", Node = "node" }
    SpanKind { Client = "client", Server = "server", Other = "other" }
    GapReason {
        Dropped = "dropped",
        Skipped = "skipped",
        MessageTooLarge = "message_too_large",
        BufferBudget = "buffer_budget",
        Malformed = "malformed",
        TooManyExchanges = "too_many_exchanges",
        Tls = "tls",
        TlsBeforeAttach = "tls_before_attach",
        Http2HeaderTable = "http2_header_table",
        Websocket = "websocket",
        ContentEncoding = "content_encoding",
        DroppedUnrecognised = "dropped_unrecognised",
        Program32Bit = "program_32_bit",
        ProcessEventsLost = "process_events_lost",
        KernelMapFull = "kernel_map_full",
        ProbeSkipped = "probe_skipped",
        RecordingIncomplete = "recording_incomplete",
        IoUring = "io_uring",
    }
}

/// Bytes in hexadecimal, since many JSON tools round large numbers.
#[derive(Clone, Copy)]
pub struct Hex<const N: usize>(pub [u8; N]);

/// Stands for something that may only be compared, and only within its recording. Zero is for nothing.
pub type Token = Hex<8>;

impl<const N: usize> Default for Hex<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Serialize for Hex<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&const_hex::encode(self.0))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Hex<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut bytes = [0; N];
        let digits = compact_str::CompactString::deserialize(deserializer)?;
        const_hex::decode_to_slice(digits, &mut bytes).map_err(D::Error::custom)?;
        Ok(Self(bytes))
    }
}
