//! Who was serving what, when.
//!
//! `stitch` pairs sightings into calls, and puts the [steps](step) of those calls in the order in which they
//! happened. `update` moves the [`World`] on by each step, and shows each [`Change`] to the rules. `state`
//! has the parts of the world, and `joins` and `staleness` the questions that need several of them.
//! `causes` knows whose call each call is, and `delegation` which work a cancel has called off.

mod causes;
mod change;
mod delegation;
mod joins;
mod staleness;
mod state;
mod step;
mod stitch;
mod update;
mod world;

pub use causes::{Job, Lockstep, MAX_TIMED, Pair, Place, Placement, Thread, Timing, Whither};
pub use change::{Change, Judge};
pub use delegation::{Answer, Chain, Errand, Fate, Rival, Tie};
pub use joins::{ROUNDING, TaskEnd};
pub use staleness::{Inheritance, OwnCalls};
use state::{call::PREFETCHED, places::Places};
pub use state::{
    call::{Call, QUICKEST_TIMEOUT},
    call_index::CallIndex,
    forest::{SpanSource, StoredSpan},
    process::{Party, Predecessor, Process, ProcessId},
    service::{ServerName, Service},
    serving::{MAX_CONSULTED, Work},
    session::{EndedOpener, Opener, Refusal, Session},
    task::{Task, TaskKey, Turn, UNIQUE_ID},
};
use step::Step;
use stitch::Stitcher;
pub use world::World;

use crate::{
    table::Ledger,
    wire::{
        AgentCard, Clocks, Export, Host, HostPid, LATE_WRITE, Message, ModelEvent, Origin, ProcessChange,
        Route, Sighting, Time,
    },
};

pub struct Model {
    stitcher: Stitcher,
    world: World,
    places: Places,
}

impl Model {
    /// Only a house rule asks for the first root span of each trace, which is costly to keep.
    pub fn new(ledger: &mut Ledger, keeps_roots: bool) -> Self {
        Self {
            stitcher: Stitcher::new(ledger),
            world: World::new(ledger, keeps_roots),
            places: Places::new(ledger),
        }
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    /// From now on, any work may have been cancelled on another host.
    pub fn expect_distant_cancels(&mut self) {
        self.world.errands.is_joined = true;
    }

    pub fn clocks_mut(&mut self) -> &mut Clocks {
        &mut self.world.clocks
    }

    pub fn message(&mut self, sighting: &Sighting, route: &Route, message: Message) {
        self.stitcher.message(&mut self.world.calls, sighting, route, message);
    }

    pub fn process(&mut self, time: Time, pid: HostPid, mut change: ProcessChange) {
        if let ProcessChange::Executed(program) | ProcessChange::Found(program) = &mut change {
            program.place = program.place.take().map(|place| self.places.unify(pid.host, place));
        }
        self.stitcher.process(time, pid, change);
    }

    /// It waits for no earlier step, since those are the better for the names too.
    pub fn named(&mut self, host: Host, place: std::rc::Rc<crate::wire::Place>) {
        self.places.unify(host, place);
    }

    pub fn model_event(&mut self, time: Time, pid: HostPid, origin: Origin, event: ModelEvent) {
        self.stitcher.timeline.push(time, Step::Model(pid, origin, event.into()));
    }

    pub fn card(&mut self, time: Time, card: Box<AgentCard>) {
        self.stitcher.timeline.push(time, Step::Card(card));
    }

    pub fn blind(&mut self, time: Time) {
        self.stitcher.blind(time);
    }

    pub fn spans(&mut self, time: Time, export: Export, source: SpanSource) {
        self.stitcher.timeline.push(time, Step::Spans(export.into(), source));
    }

    /// For spans whose sender is waiting for the verdict. Every step up to `now` has been judged.
    pub fn spans_at_once(&mut self, now: Time, export: Export, judge: &mut impl Judge) {
        self.world.apply(now.max(self.world.now), Step::Spans(export.into(), SpanSource::Gate), judge);
    }

    /// Judges the steps that cannot wait, because too many are held.
    pub fn relieve(&mut self, judge: &mut impl Judge) {
        while let Some((time, step)) = self.stitcher.timeline.pop_excess() {
            self.world.apply(time, step, judge);
        }
    }

    /// Every observation before `now` has been given.
    pub fn advance(&mut self, now: Time, judge: &mut impl Judge) {
        self.apply_due(now, judge);
        self.world.pass_time(now - LATE_WRITE, now, judge);
    }

    fn apply_due(&mut self, now: Time, judge: &mut impl Judge) {
        self.stitcher.expire(now);
        let mut opened = 0_usize;
        while let Some((time, step)) = self.stitcher.timeline.pop_due(now) {
            if let Step::Opened(_) = step {
                if opened.is_multiple_of(PREFETCHED) {
                    self.world.calls.prefetch(self.stitcher.timeline.next_calls(PREFETCHED));
                }
                opened += 1;
            }
            self.world.apply(time, step, judge);
        }
        self.stitcher.timeline.shrink();
    }

    /// Ends the calls that are still open.
    pub fn finish(&mut self, now: Time, judge: &mut impl Judge) {
        self.stitcher.finish(now);
        self.apply_due(Time::END, judge);
        self.world.stop_waiting(Time::END, Time::default(), judge);
        self.world.pass_time(Time::END, now, judge);
        judge.judge(&self.world, Change::Finished(now));
    }

    pub fn is_settled(&self) -> bool {
        self.stitcher.timeline.is_empty()
    }
}
