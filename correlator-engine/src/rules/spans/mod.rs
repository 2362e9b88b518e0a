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
#[cfg(any(test, feature = "scenario"))]
#[cfg_attr(not(test), allow(unused, reason = "the binary's tests borrow only the plays"))]
pub mod tests;

pub use marks::{Marks, marks};

use super::{Case, Rule, Subject, bleed::Bleed};
use crate::{model::Call, wire::Span};

const HOUSE_RULES: [Rule; 3] = [Rule::TaskStatusMissing, Rule::MultipleRoots, Rule::CallIdentityMissing];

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
        let known = case.findings.rules_against(span.id);
        // A house rule needs no relatives, so it can come first, and must not hide a fault.
        if known.iter().any(|rule| !HOUSE_RULES.contains(rule)) {
            return;
        }
        let fault = memory_span::after_cancel(case, span)
            .or_else(|| ghost_span::judge(case, span))
            .or_else(|| self.strays.judge(case, span))
            .or_else(|| call_identity_mismatch::judge(case, span));
        if fault.is_none() && known.is_empty() {
            memory_span::status_missing(case, span)
                .or_else(|| multiple_roots::judge(case, span))
                .or_else(|| self.unnamed.judge(case, span));
        }
    }
}

/// The calls that a span made or serves, and the memory operation that its parent serves.
fn calls_of<'a>(case: &Case<'a>, span: &'a Span) -> impl Iterator<Item = &'a Call> + use<'a> {
    let world = case.world;
    let above = world.forest.parent(span).into_iter().flat_map(|parent| world.calls_served_by(parent));
    let above = above.filter(|past| past.call.request.memory.is_some());
    world.calls_made_in(span).chain(world.calls_served_by(span)).chain(above).map(|past| past.call)
}

/// The program that made a span.
fn maker(span: &Span) -> Subject {
    Subject::Program(span.resource.digest)
}
