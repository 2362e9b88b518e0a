//! Whether a span began after a task had ended, when the two times may be of different clocks.

use std::time::Duration;

use crate::{
    model::{ROUNDING, TaskEnd},
    record::Level,
    rules::{Account, Case, Subject},
    wire::{Digest, Role, Span},
};

/// More than the clocks of two hosts that keep time differ by.
const SKEW: Duration = Duration::from_secs(1);

pub struct Overstay<'a> {
    /// The span that stands for the task.
    pub owner: &'a Span,
    pub end: TaskEnd<'a>,
    pub level: Level,
    pub subject: Subject,
    pub lifecycle: String,
}

impl<'a> Overstay<'a> {
    pub fn of(case: &Case<'a>, span: &Span, owner: &'a Span) -> Option<Self> {
        // A poll or a cancel names the task, and is no part of its work.
        owner.role().is_none_or(|role| role == Role::Operation).then_some(())?;
        let end = case
            .world
            .task_end(owner, span.seen_on())
            .filter(|end| owner.start <= end.time && end.time + ROUNDING < span.start)?;
        let is_same_host = match end.told_by {
            _ if end.seen_on != span.seen_on() => Some(false),
            None => span.exporter.map(|_| true),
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
            owner,
            level: if is_certain { Level::Confirmed } else { Level::Suspected },
            subject: end.task.map_or_else(by_name, |task| Subject::Task(task.key)),
            lifecycle: format!("task {id}"),
            end,
        })
    }

    pub fn account(&self, message: impl std::fmt::Display, span: &Span) -> Account {
        Account::new(message)
            .with("task", self.owner)
            .with(
                self.end.state.name(),
                format_args!("{:.1?} before the span began", span.start.since(self.end.time)),
            )
            .with_some("told by", self.end.told_by.filter(|teller| teller.id != self.owner.id))
            .with("seen", span)
            .doubt(self.level == Level::Suspected, "the two times are of hosts whose clocks differ")
    }
}
