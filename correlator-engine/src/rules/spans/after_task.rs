//! Whether a span began after a task had ended, when the two times may be of different clocks.

use std::time::Duration;

use super::relatives::delegates;
use crate::{
    model::{ROUNDING, TaskEnd},
    record::{Level, Lifecycle, Phrase, Rule, phrase},
    rules::{
        case::Case,
        violation::{Subject, Violation},
    },
    wire::{Digest, Role, Span},
};

/// More than the clocks of two hosts that keep time differ by.
const SKEW: Duration = Duration::from_secs(1);

pub struct SpanAfterTask<'a> {
    span: &'a Span,
    /// The span that stands for the task.
    owner: &'a Span,
    pub end: TaskEnd<'a>,
    pub level: Level,
    doubt: &'static str,
    pub subject: Subject,
    pub lifecycle: Lifecycle,
}

impl<'a> SpanAfterTask<'a> {
    pub fn of(case: &Case<'a>, span: &'a Span, owner: &'a Span) -> Option<Self> {
        // A poll or a cancel names the task, and is no part of its work. Nor is the span that handed it out.
        if owner.role().is_some_and(|role| role != Role::Operation) || delegates(case.world, owner) {
            return None;
        }
        let end = case
            .world
            .task_end(owner, span.seen_on())
            .filter(|end| owner.start <= end.time && end.time + ROUNDING < span.start)?;
        let is_same_host = match end.told_by {
            _ if end.seen_on != span.seen_on() => Some(
                span.exporter.is_some()
                    && end.told_by.is_none_or(|teller| teller.exporter.is_some())
                    && case.world.clocks.is_before((end.seen_on, end.time), (span.seen_on(), span.start)),
            ),
            None => span.exporter.is_some().then_some(true),
            Some(teller)
                if teller.shares_process_with(span) || teller.exporter.and(span.exporter).is_some() =>
            {
                Some(true)
            }
            Some(teller) => teller.resource.host.zip(span.resource.host).map(|(one, other)| one == other),
        };
        let is_certain = is_same_host.unwrap_or(end.time + SKEW < span.start);
        let id = owner.labels().task_id.as_ref()?;
        let by_name = || Subject::Program(Digest(case.findings.hasher.hash_one(id)));
        Some(Self {
            span,
            owner,
            level: Level::confirmed_if(is_certain),
            doubt: "the two times are of hosts whose clocks differ",
            subject: end.task.map_or_else(by_name, |task| Subject::Task(task.key)),
            lifecycle: Lifecycle::Task(id.clone()),
            end,
        })
    }

    /// Leaves it suspected, if it is not already.
    pub fn doubt(&mut self, doubt: &'static str) {
        if self.level == Level::Confirmed {
            (self.level, self.doubt) = (Level::Suspected, doubt);
        }
    }

    pub fn violation(&self, rule: Rule, message: Phrase) -> Violation<'a> {
        Violation::new(rule, self.level, self.subject, message)
            .span(self.span)
            .lifecycle(self.lifecycle.clone())
            .fact("task", self.owner)
            .fact(
                self.end.state.name(),
                phrase!("{} before the span began", self.span.start.since(self.end.time)),
            )
            .optional_fact("told by", self.end.told_by.filter(|teller| teller.id != self.owner.id))
            .fact("seen", self.span)
            .doubt(self.doubt)
    }
}
