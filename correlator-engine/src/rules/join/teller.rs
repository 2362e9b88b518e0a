//! A node's half of the join: it tells what it alone knows, under the id where a gate will need it.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use crate::{
    model::{Call, Change, Errand, Fate, Party, World},
    table::{Counter, Handle, Ledger, Table},
    wire::{
        Actor, Arrival, CallId, Direction, Doubt, HopId, JoinFact, JoinRecord, Parent, Request, SpanId, Time,
        TraceId, Transport,
    },
};

/// By then a reader on this host has shown itself, so that the call needs no record.
const LOCAL_READ: Duration = Duration::from_millis(500);
/// How often the calls that are still at work elsewhere are looked at.
const REVIEW: Duration = Duration::from_millis(500);
/// Of each list.
const MAX_CALLS: usize = 16_384;

pub struct Teller {
    pub records: Vec<JoinRecord>,
    /// Oldest first.
    fresh: VecDeque<Crossing>,
    /// Those that were sent, until no cancel can concern them.
    abroad: VecDeque<Crossing>,
    given_up: Counter,
    /// How often each name has been sent, and how often received.
    uses: Table<(HopId, bool), Uses>,
    next_review: Time,
}

#[derive(Default)]
struct Uses {
    count: u32,
    /// Of those that are known to have come from elsewhere. One with no context decides.
    arrival: Option<Arrival>,
}

/// A call of which only one end has been seen.
struct Crossing {
    call: Handle<Call>,
    id: CallId,
    hop: HopId,
    request: Rc<Request>,
    began: Time,
    party: Party,
    is_sent: bool,
    parent: Option<Entry>,
}

/// The request from another host that a call was sent for.
#[derive(Clone, Copy)]
struct Entry {
    hop: HopId,
    span: Option<SpanId>,
    /// The time between the two.
    after: Duration,
    doubt: Option<Doubt>,
}

impl Teller {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            records: Vec::new(),
            fresh: VecDeque::new(),
            abroad: VecDeque::new(),
            given_up: ledger.ageing("calls across hosts"),
            uses: Table::new(ledger.recent("names of calls across hosts", 2 * MAX_CALLS)),
            next_review: Time::default(),
        }
    }

    pub fn note(&mut self, world: &World, change: Change) {
        match change {
            Change::Sent(call) if is_work(call) => {
                let Some(party) = world.sender(call).map(|sender| sender.party()) else { return };
                let entry = world
                    .entry_of(call)
                    .and_then(|(errand, doubt)| Some((errand, self.name_of(errand)?, doubt)));
                if let Some((errand, hop, doubt)) = entry.filter(|_| call.request.writes_memory()) {
                    let task = errand.task.as_ref().map(|(_, id)| id.clone());
                    let fact = JoinFact::Wrote { after: call.began.since(errand.began), task, doubt };
                    self.file_twice(record(
                        hop,
                        &errand.request,
                        call.began,
                        actor(&party, &call.request),
                        fact,
                    ));
                }
                let parent = entry.map(|(errand, hop, doubt)| Entry {
                    hop,
                    span: first_context(&errand.request).map(|context| context.span),
                    after: call.began.since(errand.began),
                    doubt,
                });
                self.begin(call, party, true, parent);
            }
            Change::Received(call) if is_work(call) && call.sender.is_none() => {
                if let Some(receiver) = call.receiver.and_then(|receiver| world.processes.get(receiver)) {
                    self.begin(call, receiver.party(), false, None);
                }
            }
            _ => {}
        }
    }

    /// Every step up to `now` has been judged. At the end, the fresh calls wait no longer.
    pub fn advance(&mut self, world: &World, now: Time, is_last: bool) {
        while let Some(crossing) = self.fresh.pop_front_if(|it| is_last || it.began + LOCAL_READ <= now) {
            self.announce(world, crossing);
        }
        if is_last || self.next_review <= now {
            self.next_review = now + REVIEW;
            let mut abroad = std::mem::take(&mut self.abroad);
            abroad.retain(|crossing| self.review(world, crossing, now));
            self.abroad = abroad;
        }
    }

    /// Absent if two requests have come with it, since a gate could take the one for the other.
    fn name_of(&self, errand: &Errand) -> Option<HopId> {
        HopId::of(&errand.request).filter(|&hop| !self.is_repeated(hop, false))
    }

    fn is_repeated(&self, hop: HopId, is_sent: bool) -> bool {
        self.uses.get(&(hop, is_sent)).is_some_and(|uses| uses.count > 1)
    }

    fn begin(&mut self, call: &Call, party: Party, is_sent: bool, parent: Option<Entry>) {
        if call.transport == Transport::Stdio {
            return;
        }
        let Some(hop) = HopId::of(&call.request) else { return };
        self.uses.touch_or_default((hop, is_sent)).count += 1;
        let (request, began) = (call.request.clone(), call.began);
        let crossing =
            Crossing { call: call.handle, id: call.id, hop, request, began, party, is_sent, parent };
        push(&mut self.fresh, crossing, &self.given_up);
    }

    fn announce(&mut self, world: &World, crossing: Crossing) {
        let Crossing { hop, is_sent, ref request, .. } = crossing;
        let Some(call) = world.calls.get(crossing.call) else { return self.given_up.add(1) };
        if call.sender.is_some() && call.receiver.is_some() {
            self.uses
                .get_mut(&(hop, is_sent))
                .into_iter()
                .for_each(|uses| uses.count = uses.count.saturating_sub(1));
            return;
        }
        // Calls are announced in their order, so a send finds only the arrivals before it.
        if !is_sent {
            let arrival = if first_context(request).is_some() { Arrival::Traced } else { Arrival::Bare };
            let uses = self.uses.touch_or_default((hop, false));
            uses.arrival = uses.arrival.max(Some(arrival));
        }
        // A context that cannot be read is this node's to report, and is not known to be lost.
        let is_read = !request.has_unknown_headers && (request.is_bare() || first_context(request).is_some());
        if is_read && HopId::apart_from_context(request).is_some() {
            let first = first_context(request).map(|context| context.trace);
            let also = request.offered_traces().into_iter().find(|&trace| Some(trace) != first);
            let relays = self.uses.get(&(hop, false)).and_then(|uses| uses.arrival);
            let fact = if is_sent { JoinFact::Sent { also, relays } } else { JoinFact::Received { also } };
            self.records.push(crossing.record(None, fact));
        }
        // To send a write is to write, which this node tells of.
        if !is_sent || request.writes_memory() {
            return;
        }
        if self.is_repeated(hop, true) {
            return self.file_twice(crossing.record(None, JoinFact::Excused));
        }
        // A relay passes a message on under its name, and needs no link.
        let parent = crossing.parent.filter(|parent| parent.hop != hop);
        if let Some((Entry { hop: parent, span: parent_span, after, doubt }, context)) =
            parent.zip(first_context(request))
        {
            let doubt = doubt.or((!world.is_awaited(call)).then_some(Doubt::NotAwaited));
            let record = crossing.record(None, JoinFact::Delegated { parent, parent_span, after, doubt });
            self.records.push(JoinRecord { filed_under: context.trace, ..record });
        }
        push(&mut self.abroad, crossing, &self.given_up);
    }

    /// Returns whether it is to be looked at again.
    fn review(&mut self, world: &World, crossing: &Crossing, now: Time) -> bool {
        match world.fate_of(crossing.call, crossing.id, now) {
            Fate::Open => return true,
            Fate::CalledOff(fact, agent) if !self.is_repeated(crossing.hop, true) => {
                self.file_twice(crossing.record(agent.as_ref(), fact));
            }
            Fate::CalledOff(..) | Fate::Over => {}
        }
        false
    }

    /// In its trace, where the hops above and below it are, and under its name, in case the other end has no such trace.
    fn file_twice(&mut self, record: JoinRecord) {
        let in_trace = |trace: TraceId| JoinRecord { filed_under: trace, ..record.clone() };
        self.records.extend(record.trace().map(in_trace));
        self.records.push(record);
    }
}

impl Crossing {
    fn record(&self, party: Option<&Party>, fact: JoinFact) -> JoinRecord {
        record(self.hop, &self.request, self.began, actor(party.unwrap_or(&self.party), &self.request), fact)
    }
}

fn is_work(call: &Call) -> bool {
    call.is_operation() && call.direction == Direction::ToServer && !call.may_be_guessed()
}

fn push(list: &mut VecDeque<Crossing>, crossing: Crossing, given_up: &Counter) {
    if list.len() == MAX_CALLS {
        list.pop_front();
        given_up.add(1);
    }
    list.push_back(crossing);
}

fn first_context(request: &Request) -> Option<Parent> {
    request.carriers().next().map(|(parent, _)| parent)
}

fn record(hop: HopId, request: &Request, time: Time, actor: Actor, fact: JoinFact) -> JoinRecord {
    JoinRecord { filed_under: hop.0, hop, context: first_context(request), time, actor: actor.into(), fact }
}

fn actor(party: &Party, request: &Request) -> Actor {
    let service = party.service.as_deref();
    let place = service.and_then(|it| it.place()).or_else(|| party.program.as_ref()?.place.as_ref());
    Actor {
        host: Default::default(),
        pid: Some(party.id.pid.pid),
        program: party.name().cloned(),
        service: service.and_then(|it| it.name()),
        qualifier: service.filter(|it| it.is_unnamed()).and_then(|_| place?.workload()),
        place: place.cloned(),
        method: request.method.clone(),
        tool: request.tool.clone(),
    }
}
