//! What the server's thread hands to the engine's.

use prost::bytes::Bytes;
use tokio::sync::oneshot;

use super::annotate::Additions;
use crate::output::otlp;
use correlator_engine::{
    Engine,
    wire::{Encoding, GapReason, Time},
};

/// An export that waits for its verdict.
pub struct PendingExport {
    /// Absent if its compression is one that we cannot undo.
    pub body: Option<Bytes>,
    pub encoding: Encoding,
    /// Gets `None` if the export is malformed. If it is dropped, the export passes as it is.
    pub verdict: oneshot::Sender<Option<Additions>>,
}

impl PendingExport {
    pub fn judge(self, engine: &mut Engine, now: Time) {
        let Some(body) = self.body else { return engine.gap(GapReason::ContentEncoding, now) };
        let marks = engine.screen(&body, self.encoding, now);
        let additions =
            marks.map(|marks| marks.iter().map(|(id, marks)| (*id, otlp::span_marks(marks))).collect());
        // A sender that has gone will send the spans again.
        let _ = self.verdict.send(additions);
    }
}
