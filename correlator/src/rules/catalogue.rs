//! The rules by name, each with the one text that `explain` and the documentation show.

use serde::{Serialize, Serializer};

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

macro_rules! rules {
    ($($rule:ident $name:literal $text:path,)*) => {
        /// Where several fit one cause, the first wins.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Rule { $($rule,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            pub fn text(self) -> &'static Text {
                match self { $(Self::$rule => &$text,)* }
            }
        }
    };
}

rules! {
    InvalidContext "invalid_context" invalid_context::TEXT,
    RequestIdReused "request_id_reused" request_id_reused::TEXT,
    WriteAfterCancel "write_after_cancel" write_after_cancel::TEXT,
    TaintedRead "tainted_read" tainted_read::TEXT,
    WorkAfterCancel "work_after_cancel" work_after_cancel::TEXT,
    GhostCall "ghost_call" ghost_call::TEXT,
    TaskScopedContext "task_scoped_context" task_scoped_context::TEXT,
    ResumeWithoutChildId "resume_without_child_id" resume_without_child_id::TEXT,
    ProcessScopedContext "process_scoped_context" process_scoped_context::TEXT,
    SessionScopedContext "session_scoped_context" session_scoped_context::TEXT,
    TracestateLostOnRespawn "tracestate_lost_on_respawn" tracestate_lost_on_respawn::TEXT,
    TracestateDropped "tracestate_dropped" tracestate_dropped::TEXT,
    ContextMutated "context_mutated" context_mutated::TEXT,
    ContextDropped "context_dropped" context_dropped::TEXT,
    GhostSpan "ghost_span" spans::ghost_span::TEXT,
    MisparentedSpan "misparented_span" spans::misparented_span::TEXT,
    CallIdentityMismatch "call_identity_mismatch" spans::call_identity_mismatch::TEXT,
    FanoutMismatch "fanout_mismatch" spans::fanout_mismatch::TEXT,
    MultipleRoots "multiple_roots" spans::multiple_roots::TEXT,
    TaskStatusMissing "task_status_missing" task_status_missing::TEXT,
    NoContext "no_context" no_context::TEXT,
    CarrierConflict "carrier_conflict" carrier_conflict::TEXT,
    ReorderedFanout "reordered_fanout" reordered_fanout::TEXT,
    CallIdentityMissing "call_identity_missing" spans::call_identity_missing::TEXT,
}

impl Rule {
    /// What a finding's count is of.
    pub fn unit(self) -> &'static str {
        let is_of_spans =
            (Self::GhostSpan..=Self::MultipleRoots).contains(&self) || self == Self::CallIdentityMissing;
        if is_of_spans { "span" } else { "call" }
    }

    pub fn is_notice(self) -> bool {
        matches!(
            self,
            Self::NoContext | Self::CarrierConflict | Self::ReorderedFanout | Self::CallIdentityMissing
        )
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

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
