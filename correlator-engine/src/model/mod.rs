//! Who was serving what, when.
//!
//! The stitcher pairs sightings into calls. The timeline puts its steps in the order in which they
//! happened. The [`World`] keeps the state that results, and shows each change to a [`Judge`].

mod call;
mod forest;
mod history;
mod joins;
mod process;
mod serving;
mod session;
mod step;
mod stitch;
mod succession;
mod task;
mod task_reports;
mod timeline;
mod trace_use;
mod world;

pub use call::Call;
pub use forest::Bearer;
pub use history::PastCall;
pub use joins::{ROUNDING, TaskEnd};
pub use process::{Process, ProcessId};
pub use serving::{MAX_CONSULTED, Work};
pub use session::{Departed, Opener, Session};
pub use succession::Predecessor;
pub use task::{Task, TaskKey, Turn};
pub use world::World;

use crate::{
    record,
    table::Evictions,
    wire::{Export, Message, Pid, ProcessChange, Reply, Route, Sighting, Span, TaskReport, Time},
};

/// Each is shown before the world takes it in, so a rule sees the state in which it happened.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// A request was first seen, at either end.
    Sent(&'a Call),
    Received(&'a Call),
    Answered(&'a Call, &'a Reply),
    /// A process has finished serving a request or a turn.
    Served(&'a Process, &'a Work),
    /// A process has a new program.
    Started(&'a Process),
    /// With the call whose reply said so, if it was not a notification.
    Reported(&'a Task, &'a TaskReport, Option<&'a Call>),
    /// Something new is known of a span or its relatives. Unlike the others, it is in the world already.
    Span(&'a Span),
}

pub trait Judge {
    fn judge(&mut self, world: &World, change: Change);
    fn call_ended(&mut self, call: record::Call);
}

pub struct Model {
    stitcher: stitch::Stitcher,
    world: World,
}

impl Model {
    pub fn new() -> Self {
        Self { stitcher: stitch::Stitcher::new(), world: World::new() }
    }

    pub fn message(&mut self, sighting: Sighting, route: &Route, message: Message) {
        self.stitcher.message(sighting, route, message);
    }

    pub fn process(&mut self, time: Time, pid: Pid, change: ProcessChange) {
        self.stitcher.process(time, pid, change);
    }

    pub fn spans(&mut self, time: Time, export: Export, bearer: Bearer) {
        self.stitcher.timeline.push(time, step::Step::Spans(export.into(), bearer));
    }

    /// For spans whose sender is waiting for the verdict. Every step up to `now` has been judged.
    pub fn spans_at_once(&mut self, now: Time, export: Export, judge: &mut impl Judge) {
        self.world.apply(now.max(self.world.now), step::Step::Spans(export.into(), Bearer::Gate), judge);
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    pub fn blind(&mut self, time: Time) {
        self.stitcher.blind(time);
    }

    /// Judges the steps that cannot wait, because too many are held.
    pub fn relieve(&mut self, judge: &mut impl Judge) {
        while let Some((time, step)) = self.stitcher.timeline.pop_excess() {
            self.world.apply(time, step, judge);
        }
    }

    /// Every observation before `now` has been given.
    pub fn advance(&mut self, now: Time, judge: &mut impl Judge) {
        self.stitcher.expire(now);
        while let Some((time, step)) = self.stitcher.timeline.pop_due(now) {
            self.world.apply(time, step, judge);
        }
    }

    /// Ends the calls that are still open.
    pub fn finish(&mut self, now: Time, judge: &mut impl Judge) {
        self.stitcher.finish(now);
        self.advance(Time::END, judge);
    }

    pub fn is_settled(&self) -> bool {
        self.stitcher.timeline.is_empty()
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.stitcher.report(evictions);
        self.world.report(evictions);
    }
}
