//! The rules that need the application's spans. A span is shown again whenever a relative arrives, so
//! each rule waits until its evidence is whole, and a missing span is never evidence.

pub(super) mod call_identity_mismatch;
pub(super) mod call_identity_missing;
mod ended_task;
pub(super) mod fanout_mismatch;
pub(super) mod ghost_span;
mod jobs;
mod marks;
mod memory_span;
pub(super) mod misparented_span;
pub(super) mod multiple_roots;
pub(super) mod repeated_opener;

pub use marks::{Marks, marks};

use super::{Case, Subject, bleed::Bleed};
use crate::span::Span;

pub struct SpanRules {
    jobs: jobs::Jobs,
    strays: misparented_span::Strays,
    unnamed: call_identity_missing::Unnamed,
}

impl SpanRules {
    pub fn new() -> Self {
        Self {
            jobs: jobs::Jobs::new(),
            strays: misparented_span::Strays::new(),
            unnamed: call_identity_missing::Unnamed::new(),
        }
    }

    pub fn judge(&mut self, case: &mut Case, span: &Span, bleed: &Bleed) {
        self.jobs.ended(case, span);
        repeated_opener::arrived(case, span, |subject| {
            bleed.was_stale(subject) || self.jobs.was_stale(subject)
        });
        self.strays.clear_caller(case, span);
        if case.findings.of_span(span.id).is_none() {
            memory_span::judge(case, span)
                .or_else(|| ghost_span::judge(case, span))
                .or_else(|| self.strays.judge(case, span))
                .or_else(|| call_identity_mismatch::judge(case, span))
                .or_else(|| multiple_roots::judge(case, span))
                .or_else(|| self.unnamed.judge(case, span));
        }
    }
}

/// The program that made a span.
fn maker(span: &Span) -> Subject {
    Subject::Program(span.resource.digest)
}
