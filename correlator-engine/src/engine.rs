//! Decoding, the model and the rules as one machine: events in, records out, with no I/O and no clock.

use std::{rc::Rc, time::Duration};

use crate::{
    decode::{Decoder, spans::join},
    junction::Junction,
    model::{Model, SpanSource},
    record::{Record, Summary, Survivor},
    recording::{Line, Tape},
    rules::{Marks, Options, Policy, Rules},
    table::Ledger,
    wall_clock::WallClock,
    wire::{
        Encoding, Event, Export, Flow, Gap, GapReason, Host, JoinRecord, LATE_WRITE, Observation, Parent,
        Pid, Sighting, Skip, Time,
    },
};

/// Observations go on to the model this many at a time, since the code of both stages does not fit in the cache.
const BATCH: usize = 64;

pub struct Engine {
    decoder: Decoder,
    junction: Junction,
    model: Model,
    rules: Rules,
    /// Of the model and the rules.
    ledger: Ledger,
    clock: WallClock,
    summary: Summary,
    tape: Option<Tape>,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        let mut ledger = Ledger::default();
        Self {
            decoder: Decoder::new().with_memory_tools(&options.memory_tools),
            junction: Junction::new(&mut ledger),
            model: Model::new(&mut ledger, options.strict),
            summary: Summary { rules_off: options.policy.rules_off(), ..Summary::default() },
            rules: Rules::new(options, &mut ledger),
            ledger,
            clock: WallClock::default(),
            tape: None,
        }
    }

    /// From now on, what the model is given also comes out of [`Self::recorded`].
    pub fn start_recording(&mut self) {
        self.tape = Some(Tape::default());
    }

    pub fn recorded(&mut self) -> impl Iterator<Item = Line> {
        self.tape.iter_mut().flat_map(Tape::lines)
    }

    /// From now on, what the gates need of this host comes out of [`Self::join_records`].
    pub fn start_telling(&mut self) {
        self.decoder.share_sessions();
        self.model.expect_distant_cancels();
        self.rules.start_telling(&mut self.ledger);
    }

    pub fn join_records(&mut self) -> impl Iterator<Item = JoinRecord> {
        self.rules.join_records()
    }

    pub fn event(&mut self, event: Event) {
        self.decoder.event(event);
        if self.decoder.waiting_observations() >= BATCH {
            self.pass_on();
        }
    }

    /// A process for each open TLS connection that has given no plaintext.
    pub fn processes_with_unread_tls(&mut self) -> impl Iterator<Item = Pid> {
        self.decoder.processes_with_unread_tls()
    }

    /// A process for each open WebSocket whose latest messages could not be read.
    pub fn processes_with_unread_websockets(&self) -> impl Iterator<Item = Pid> {
        self.decoder.processes_with_unread_websockets()
    }

    pub fn next_skip(&mut self) -> Option<Skip> {
        self.decoder.next_skip()
    }

    /// Every event before `now` has been given.
    pub fn advance(&mut self, now: Time) {
        self.decoder.advance(now);
        self.pass_on();
        if let Some(tape) = &mut self.tape {
            tape.advanced(now, self.model.is_settled() && self.junction.is_empty());
        }
        self.junction.advance(now);
        self.release(Time::default());
        let now = self.junction.complete_until();
        self.model.advance(now, &mut self.rules);
        self.rules.advance(self.model.world(), now - LATE_WRITE, false);
    }

    /// Judges an export that the gate holds. Gives `None` if it is malformed.
    pub fn screen(&mut self, body: &[u8], encoding: Encoding, now: Time) -> Option<Vec<(Parent, Marks)>> {
        let export = self.decoder.spans(body, encoding)?;
        let ids: Vec<_> = export.spans.iter().map(|span| span.id).collect();
        self.screened(now, export);
        join::read(body, encoding, |id, record| self.rules.join(self.model.world(), id, record, now))?;
        Some(ids.into_iter().filter_map(|id| Some((id, self.rules.marks(self.model.world(), id)?))).collect())
    }

    /// Spans that the gate has received, now or in a recording.
    pub fn screened(&mut self, now: Time, mut export: Export) {
        self.pass_on();
        if let Some(tape) = &mut self.tape {
            tape.screened(now, &export);
        }
        // Their sender is waiting, and the calls that they tell of must be judged first.
        if !self.junction.is_empty() {
            self.release(now - LATE_WRITE);
            self.model.advance(self.junction.now(), &mut self.rules);
        }
        self.clock.take_in(&mut export, now);
        self.model.spans_at_once(now, export, &mut self.rules);
    }

    /// Takes what was decoded when a recording was made, or on another host.
    pub fn observe(&mut self, observation: Observation) {
        if let Some(observation) = self.junction.take(observation, &self.model.world().clocks) {
            give(observation, &mut self.model, &mut self.rules, &mut self.clock);
        }
        self.relieve();
    }

    /// From now on, a host's observations come on the clock of `reference`, to within `error`. The two ends of a call
    /// are joined between any hosts that are tied to one reference, which must be tied to itself.
    pub fn tie_clock(&mut self, host: Host, reference: Host, error: Duration) {
        self.junction.expect_several_hosts();
        self.model.clocks_mut().tie(host, reference, error);
    }

    /// Something was missed that capture knows nothing of.
    pub fn gap(&mut self, reason: GapReason, now: Time) {
        self.pass_on();
        let observation = Observation::Gap(Gap::new(reason, now));
        if let Some(tape) = &mut self.tape {
            tape.observed(&observation);
        }
        self.observe(observation);
    }

    /// Of several recordings' commands, the first that failed is told.
    pub fn command_ended(&mut self, code: u8, survivors: impl IntoIterator<Item = Survivor>) {
        if matches!(self.summary.command_exit, None | Some(0)) {
            self.summary.command_exit = Some(code);
        }
        self.summary.left_running.extend(survivors);
    }

    /// Whether time alone, with no new event, has nothing urgent to bring.
    pub fn is_settled(&self) -> bool {
        self.model.is_settled() && self.junction.is_empty() && self.decoder.waiting_observations() == 0
    }

    /// Tells of the findings whose counts or names have changed since their last records.
    pub fn update_findings(&mut self) {
        self.rules.update_findings();
    }

    /// Changes the levels and the suppressions from now on. All that is known stays.
    pub fn set_policy(&mut self, policy: Rc<Policy>) {
        self.summary.rules_off = policy.rules_off();
        self.rules.set_policy(policy);
    }

    /// Ends the open calls, and gives every finding its last word.
    pub fn finish(&mut self, now: Time) {
        self.decoder.finish();
        self.pass_on();
        if let Some(tape) = &mut self.tape {
            tape.ended(now, self.decoder.ledger.overflowed(), &self.summary);
        }
        self.release(Time::END);
        // The model then ends the open calls, which would hide that they are waited for.
        self.rules.advance(self.model.world(), now - LATE_WRITE, true);
        self.model.finish(now, &mut self.rules);
        self.rules.advance(self.model.world(), now - LATE_WRITE, true);
        self.rules.finish();
    }

    /// Whether a search has found no TLS library that is read, and no plaintext has come from the process since.
    pub fn has_no_readable_library(&self, pid: Pid) -> bool {
        self.decoder.has_no_readable_library(pid)
    }

    pub fn records(&mut self) -> impl Iterator<Item = Record> {
        self.rules.records().iter_mut().for_each(|record| self.clock.give_out(record));
        self.rules.records().drain(..).inspect(|record| self.summary.count(record))
    }

    /// Of the records that have been taken.
    pub fn summary(&self) -> Summary {
        let mut summary = Summary { spans: self.model.world().forest.count, ..self.summary.clone() };
        summary.join_records = self.rules.joiner.count.try_into().ok();
        summary.suppressed.clone_from(self.rules.suppressed());
        for ledger in [&self.decoder.ledger, &self.ledger] {
            summary.evictions.extend(ledger.overflowed());
            summary.aged.extend(ledger.aged());
        }
        summary
    }

    fn pass_on(&mut self) {
        for observation in self.decoder.observations() {
            if let Some(tape) = &mut self.tape {
                tape.observed(&observation);
            }
            if let Some(observation) = self.junction.take(observation, &self.model.world().clocks) {
                give(observation, &mut self.model, &mut self.rules, &mut self.clock);
            }
        }
        self.relieve();
    }

    /// Judges what cannot wait, because too much is held.
    fn relieve(&mut self) {
        if self.junction.is_full() {
            self.release(Time::default());
        }
        self.model.relieve(&mut self.rules);
    }

    /// Passes on what the junction has held, and all of it that happened before `overdue`.
    fn release(&mut self, overdue: Time) {
        while let Some(observation) = self.junction.next(&self.model.world().clocks, overdue) {
            give(observation, &mut self.model, &mut self.rules, &mut self.clock);
        }
    }
}

#[inline(always)]
fn give(observation: Observation, model: &mut Model, rules: &mut Rules, clock: &mut WallClock) {
    match observation {
        Observation::Message(sighting, route, message) => {
            model.message(&sighting, &route, message);
        }
        Observation::Process(time, pid, change) => model.process(time, pid, change),
        Observation::Model(time, pid, origin, event) => model.model_event(time, pid, origin, event),
        Observation::Spans(Sighting { time, pid, flow, .. }, mut export) => {
            clock.take_in(&mut export, time);
            let source =
                if flow == Flow::Write { SpanSource::Sender(pid) } else { SpanSource::Receiver(pid) };
            model.spans(time, export, source);
        }
        Observation::Card(time, card) => model.card(time, card),
        Observation::Named(_, host, place) => {
            model.named(host, place);
            rules.follow_places();
        }
        Observation::Blind(time) => model.blind(time),
        Observation::ClockStep(time, ahead) => clock.step(time, ahead),
        Observation::Gap(gap) => rules.gap(gap),
    }
}
