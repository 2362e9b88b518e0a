//! Calls, findings and gaps, as the outputs get them.

use std::{rc::Rc, time::Duration};

use compact_str::CompactString;

use super::{
    cause::{Chain, Judgement},
    evidence::{Evidence, Lifecycle, Phrase},
    identity::Identity,
    level::Level,
    rule::Rule,
};
use crate::wire::{
    CallId, Context, Direction, Failure, Gap, Outcome, Parent, Pid, Place, Protocol, Request, SessionId,
    Time, Transport,
};

#[expect(
    clippy::large_enum_variant,
    reason = "nearly every record is a call, and a box would cost each an allocation"
)]
pub enum Record {
    Call(Call),
    Cause(Box<Revised>),
    Finding(Box<Finding>),
    Gap(Gap),
}

/// A request that has ended, however many ends saw it.
#[derive(Clone)]
pub struct Call {
    pub key: CallId,
    pub request: Rc<Request>,
    pub protocol: Protocol,
    pub direction: Direction,
    pub transport: Transport,
    pub tls: bool,
    pub session: Option<SessionId>,
    pub task_id: Option<CompactString>,
    pub client_pid: Option<Pid>,
    pub server_pid: Option<Pid>,
    pub client_program: Option<CompactString>,
    pub server_program: Option<CompactString>,
    pub client_service: Option<CompactString>,
    pub server_service: Option<CompactString>,
    pub client_place: Option<Rc<Place>>,
    pub server_place: Option<Rc<Place>>,
    pub server_address: Option<std::net::SocketAddr>,
    pub start: Time,
    pub duration: Duration,
    pub outcome: Outcome,
    /// Of an error, as far as it is known.
    pub failure: Option<Failure>,
    pub suspicion: Option<Box<Suspicion>>,
    pub judgement: Judgement,
    /// It may have come after a cancel, and a [`Revised`] may tell more of that within ten seconds.
    pub is_unsettled: bool,
}

/// An operation whose record has gone out, and of whose cause, or of whose cancel, more is known now.
pub struct Revised {
    pub call: Call,
    pub before: Judgement,
    /// Something was held against it already.
    pub was_suspect: bool,
    /// All that has changed is the level of that, which only its span shows.
    pub is_only_level: bool,
}

impl Call {
    /// The selector that made a target of its client or, failing that, of its server.
    pub fn target(&self) -> Option<std::cell::Ref<'_, str>> {
        let mut places = self.client_place.iter().chain(&self.server_place);
        places.find_map(|place| {
            std::cell::Ref::filter_map(place.names.borrow(), |it| it.target.as_deref()).ok()
        })
    }

    pub fn sender(&self) -> Option<Pid> {
        if self.direction == Direction::ToServer { self.client_pid } else { self.server_pid }
    }
}

/// What the rules hold against one call. The first rule speaks for all.
#[derive(Clone)]
pub struct Suspicion {
    pub rules: Vec<Rule>,
    /// The key of the first rule's finding.
    pub finding: Option<String>,
    pub level: Level,
    /// The carrier at fault.
    pub context: Option<Rc<Context>>,
    pub intended: Option<Parent>,
    /// The session or task that owns that context.
    pub lifecycle: Option<Lifecycle>,
    pub is_quarantined: bool,
    /// The untrusted writes whose entries it has read.
    pub writes: Vec<Written>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Written {
    pub call: CallId,
    pub parent: Option<Parent>,
}

#[derive(Clone)]
pub struct Finding {
    pub key: String,
    pub rule: Rule,
    pub level: Level,
    pub count: u64,
    pub message: Phrase,
    pub time: Time,
    pub context: Option<Rc<Context>>,
    pub intended: Option<Parent>,
    /// Present if the process at fault is on another host.
    pub host: Option<CompactString>,
    pub pid: Option<Pid>,
    pub program: Option<CompactString>,
    pub identity: Identity,
    /// The first few that were running when its calls were sent.
    pub tests: Vec<CompactString>,
    pub place: Option<Rc<Place>>,
    pub lifecycle: Option<Lifecycle>,
    pub sample: Option<Sample>,
    /// The first few.
    pub calls: Vec<CallId>,
    /// Only in its last record, and only if the options ask for them.
    pub all_calls: Vec<CallId>,
    /// Where those calls belong, if known. Spans can tell that after a call's own record has gone out.
    pub intended_parents: Vec<(CallId, Parent)>,
    pub evidence: Vec<Evidence>,
    pub chain: Option<Rc<Chain>>,
    /// The untrusted write whose entry was read.
    pub written: Option<Written>,
    pub revision: Revision,
}

/// The call of which a finding's evidence speaks.
#[derive(Clone)]
pub struct Sample {
    pub request: Rc<Request>,
    pub protocol: Protocol,
    pub transport: Transport,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revision {
    First,
    LevelChanged,
    /// Only its count or its names have changed.
    Update,
    /// Its place has got more names.
    Placed,
    /// With the final count.
    Last,
}
