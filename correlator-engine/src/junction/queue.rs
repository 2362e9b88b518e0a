//! Passes observations on in their order, each under the names that its other end has too.

use std::{collections::VecDeque, rc::Rc};

use super::{
    choice::Evidence,
    names::Names,
    sights::{MAX_SIGHTS, OtherEnd, Sight, Sights},
};
use crate::{
    table::{Counter, Handle, Ledger, Table},
    wire::{Clocks, Flow, Message, Observation, Request, Route, Sighting, Time},
};

/// Beyond these, the first in line is chosen for with the evidence that there is.
/// Half of the sights are left for the requests that have gone on.
const MAX_HELD: usize = 16_384;
const MAX_HELD_SIGHTS: usize = MAX_SIGHTS / 2;
const MAX_PARTNERS: usize = 8192;

pub struct Junction {
    /// Each with the sight that it begins or answers. Mostly there are none.
    held: VecDeque<(Observation, Option<Handle<Sight>>)>,
    held_sights: usize,
    hurried: Counter,
    sights: Sights,
    names: Names,
    partners: Table<u64, u64>,
    now: Time,
}

impl Junction {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            held: VecDeque::new(),
            held_sights: 0,
            hurried: ledger.ageing("observations held for their other end"),
            sights: Sights::new(ledger),
            names: Names::new(ledger),
            partners: Table::new(ledger.recent("translated connections", MAX_PARTNERS)),
            now: Time::default(),
        }
    }

    pub fn expect_several_hosts(&mut self) {
        (self.sights.has_several_hosts, self.names.has_several_hosts) = (true, true);
    }

    /// Gives the observation back, unless it must wait for [`Self::next`].
    #[inline]
    pub fn take(&mut self, mut observation: Observation, clocks: &Clocks) -> Option<Observation> {
        let sight = match &observation {
            Observation::Message(seen, route, message) => self.sights.note(seen, route, message),
            _ => None,
        };
        if self.held.is_empty() {
            if sight.is_none() && self.names.are_all_alike() {
                return Some(observation);
            }
            if self.choose(&observation, sight, clocks, Time::default()) {
                self.rename(&mut observation, sight);
                return Some(observation);
            }
        }
        self.held_sights += usize::from(sight.is_some());
        self.held.push_back((observation, sight));
        None
    }

    /// Every observation before `now` has been taken.
    pub fn advance(&mut self, now: Time) {
        self.now = now;
        self.sights.expire(self.complete_until());
        if self.held.is_empty() {
            self.held.shrink_to(64);
        }
    }

    /// The first in line, if it is ready. Nothing that happened before `overdue` waits any longer.
    pub fn next(&mut self, clocks: &Clocks, overdue: Time) -> Option<Observation> {
        let is_full = self.is_full();
        let (mut observation, sight) = self.held.pop_front()?;
        if !self.choose(&observation, sight, clocks, overdue) {
            if !is_full {
                self.held.push_front((observation, sight));
                return None;
            }
            self.hurried.add(1);
            self.choose(&observation, sight, clocks, Time::END);
        }
        self.held_sights -= usize::from(sight.is_some());
        self.rename(&mut observation, sight);
        Some(observation)
    }

    /// Every observation before this time has been given back.
    pub fn complete_until(&self) -> Time {
        match self.held.front() {
            Some((Observation::Message(seen, ..), _)) => self.now.min(seen.time),
            _ => self.now,
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.held.len() > MAX_HELD || self.held_sights > MAX_HELD_SIGHTS
    }

    /// Looks for the other end of a request. Returns whether the observation can go on.
    fn choose(
        &mut self,
        observation: &Observation,
        sight: Option<Handle<Sight>>,
        clocks: &Clocks,
        overdue: Time,
    ) -> bool {
        let Self { sights, names, partners, now, .. } = self;
        let own = sight.and_then(|it| sights.get(it)).filter(|it| it.other_end == OtherEnd::Unknown);
        let (Some(own), Observation::Message(_, _, Message::Request(_))) = (own, observation) else {
            return true;
        };
        let evidence = Evidence { sights, names, clocks, partners, now: *now };
        let Some(choice) = evidence.choose(own, own.seen.time <= overdue) else { return false };
        let own = own.handle;
        match choice {
            OtherEnd::Found(other) => self.join(own, other, OtherEnd::Found),
            OtherEnd::Guessed(other) => self.join(own, other, OtherEnd::Guessed),
            OtherEnd::Unknown | OtherEnd::Direct => {}
        }
        true
    }

    fn join(&mut self, one: Handle<Sight>, other: Handle<Sight>, how: fn(Handle<Sight>) -> OtherEnd) {
        for (own, other) in [(one, other), (other, one)] {
            self.sights.get_mut(own).into_iter().for_each(|own| own.other_end = how(other));
        }
        let Some((one, other)) = self.sights.get(one).zip(self.sights.get(other)) else { return };
        let (write, read) = if one.seen.flow == Flow::Write { (one, other) } else { (other, one) };
        self.names.unite(write, read);
        if let OtherEnd::Found(_) = one.other_end {
            self.partners.insert(one.connection, other.connection);
            self.partners.insert(other.connection, one.connection);
        }
        if write.seen.pid.host != read.seen.pid.host
            && write.answer.is_some_and(|got| got.time <= read.seen.time)
        {
            self.bring_forward(read.handle, write.seen.time);
        }
    }

    /// The error of two clocks can put a read after the answer to it, when the model has ended its call.
    fn bring_forward(&mut self, read: Handle<Sight>, time: Time) {
        let is_the_read = |(observation, sight): &(Observation, _)| {
            *sight == Some(read) && matches!(observation, Observation::Message(_, _, Message::Request(_)))
        };
        if let Some(mut entry) = self.held.iter().position(is_the_read).and_then(|it| self.held.remove(it)) {
            if let Observation::Message(seen, ..) = &mut entry.0 {
                (seen.began, seen.time) = (time, time);
            }
            self.held.push_front(entry);
        }
    }

    fn rename(&mut self, observation: &mut Observation, sight: Option<Handle<Sight>>) {
        match (observation, sight) {
            (Observation::Message(seen, route, message), Some(sight)) => {
                let own_channel = seen.channel;
                if let Message::Response { .. } = message {
                    self.unite_assigned_sessions(sight);
                }
                self.names.rename(seen, route, message);
                if let Message::Request(request) = message {
                    if self.follow_other_end(sight, seen, request) && matches!(route, Route::Lines) {
                        self.names.adopt(own_channel, seen.channel);
                    }
                    self.names.note_use(route, request);
                    if let Some(own) = self.sights.get_mut(sight) {
                        (own.seen, own.request, own.is_passed_on) = (*seen, request.clone(), true);
                    }
                }
            }
            (Observation::Message(seen, route, message), None) => self.names.rename(seen, route, message),
            (Observation::Card(_, card), _) => self.names.rename_card(card),
            _ => {}
        }
    }

    /// The second end takes all that the stitcher knows a request by. Returns whether this is the second.
    fn follow_other_end(&self, sight: Handle<Sight>, seen: &mut Sighting, request: &mut Rc<Request>) -> bool {
        let Some((_, first)) = self.both_ends(sight).filter(|(_, other)| other.is_passed_on) else {
            return false;
        };
        (seen.channel, seen.is_untied) = (first.seen.channel, first.seen.is_untied);
        let (content, spelling) = (first.request.content, first.request.spelling);
        if (request.content, request.spelling) != (content, spelling) {
            let request = Rc::make_mut(request);
            (request.content, request.spelling) = (content, spelling);
        }
        true
    }

    fn unite_assigned_sessions(&mut self, sight: Handle<Sight>) {
        let Some((own, other)) = self.both_ends(sight) else { return };
        let (write, read) = if own.seen.flow == Flow::Write { (own, other) } else { (other, own) };
        if write.seen.pid.host != read.seen.pid.host {
            let [at_client, at_server] = [write, read].map(|it| it.answer?.session);
            self.names.unite_sessions(at_client, at_server);
        }
    }

    fn both_ends(&self, sight: Handle<Sight>) -> Option<(&Sight, &Sight)> {
        let own = self.sights.get(sight)?;
        let (OtherEnd::Found(other) | OtherEnd::Guessed(other)) = own.other_end else { return None };
        Some((own, self.sights.get(other)?))
    }
}
