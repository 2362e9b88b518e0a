//! Each rule's one text that `explain` and the documentation show.

use super::*;

pub struct Text {
    pub summary: &'static str,
    /// The remedy in one sentence, shown with each finding.
    pub help: &'static str,
    pub finds: &'static str,
    pub matters: &'static str,
    pub fix: &'static str,
    pub legitimate: &'static str,
}

impl Rule {
    pub fn text(self) -> &'static Text {
        match self {
            Self::InvalidContext => &invalid_context::TEXT,
            Self::RequestIdReused => &request_id_reused::TEXT,
            Self::WriteAfterCancel => &write_after_cancel::TEXT,
            Self::TaintedRead => &tainted_read::TEXT,
            Self::WorkAfterCancel => &work_after_cancel::TEXT,
            Self::GhostCall => &ghost_call::TEXT,
            Self::TaskScopedContext => &task_scoped_context::TEXT,
            Self::ResumeWithoutChildId => &resume_without_child_id::TEXT,
            Self::ProcessScopedContext => &process_scoped_context::TEXT,
            Self::SessionScopedContext => &session_scoped_context::TEXT,
            Self::TracestateLostOnRespawn => &tracestate_lost_on_respawn::TEXT,
            Self::TracestateDropped => &tracestate_dropped::TEXT,
            Self::ContextMutated => &context_mutated::TEXT,
            Self::ContextDropped => &context_dropped::TEXT,
            Self::GhostSpan => &spans::ghost_span::TEXT,
            Self::MisparentedSpan => &spans::misparented_span::TEXT,
            Self::CallIdentityMismatch => &spans::call_identity_mismatch::TEXT,
            Self::FanoutMismatch => &spans::fanout_mismatch::TEXT,
            Self::MultipleRoots => &spans::multiple_roots::TEXT,
            Self::TaskStatusMissing => &task_status_missing::TEXT,
            Self::NoContext => &no_context::TEXT,
            Self::CarrierConflict => &carrier_conflict::TEXT,
            Self::ReorderedFanout => &reordered_fanout::TEXT,
            Self::CallIdentityMissing => &spans::call_identity_missing::TEXT,
        }
    }
}

impl Text {
    pub fn sections(&self) -> [(&'static str, &'static str); 4] {
        [
            ("What it finds", self.finds),
            ("Why it matters", self.matters),
            ("How to fix it", self.fix),
            ("When it is legitimate", self.legitimate),
        ]
    }
}
