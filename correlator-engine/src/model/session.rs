//! Sessions, with the requests that opened them.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Call, ProcessId, step::SessionKey};
use crate::{
    table::{Evictions, Table, push_recent},
    wire::{CallId, Context, Flow, Host, Parent, Request, Role, SessionId, Time, TraceId},
};

const MAX_SESSIONS: usize = 32_768;
/// How many ended sessions are remembered, to know their ghosts.
const MAX_ENDED: usize = 8192;
/// A fallback handshake makes two, and a client with no sessions one for each time it connects.
const MAX_OPENERS: usize = 4;

#[derive(Clone)]
pub struct Opener {
    pub call: CallId,
    pub host: Host,
    pub request: Rc<Request>,
    pub sender: Option<ProcessId>,
    /// What its sender was serving in its trace.
    pub work: Option<CallId>,
    /// The first traced operation, where no traced opener was seen.
    pub is_stand_in: bool,
    /// Its sender passed on a context that it had received, which stays its caller's to use.
    pub is_borrowed: bool,
}

impl Opener {
    pub fn carrier_in(&self, trace: TraceId) -> Option<&Rc<Context>> {
        self.request.carriers().find(|(parent, _)| parent.trace == trace).map(|(_, context)| context)
    }

    pub fn has(&self, parent: Parent) -> bool {
        self.request.carriers().any(|(own, _)| own == parent)
    }
}

pub struct Session {
    pub id: SessionId,
    /// False for what stands in for one between a client and a server that keep none.
    pub is_real: bool,
    pub openers: SmallVec<[Opener; 1]>,
    pub ended: Option<Time>,
    /// When the server was first seen to refuse it, indexed by the flow on which that was seen.
    pub refused: [Option<Time>; 2],
    /// An operation was sent on it by a process that was serving nothing.
    pub was_used_while_idle: bool,
    pub is_memory_server: bool,
}

/// The opener of a session that has ended.
pub struct Departed {
    pub session: SessionId,
    pub opener: Opener,
    pub ended: Time,
}

pub struct Sessions {
    pub(super) live: Table<SessionKey, Session>,
    ended: Table<SessionKey, Session>,
    departed: Table<(Host, Parent), Departed>,
    /// Users see the numbers of real sessions, so stand-ins count down from the other end.
    serial: u64,
    stand_ins: u64,
}

impl Sessions {
    pub fn new() -> Self {
        Self {
            live: Table::new("sessions", MAX_SESSIONS),
            ended: Table::new("ended sessions", MAX_ENDED),
            departed: Table::new("ended openers", MAX_ENDED),
            serial: 0,
            stand_ins: 0,
        }
    }

    pub fn get(&self, key: &SessionKey) -> Option<&Session> {
        self.live.get(key).or_else(|| self.ended.get(key))
    }

    pub fn get_mut(&mut self, key: &SessionKey) -> Option<&mut Session> {
        self.live.get_mut(key).or_else(|| self.ended.get_mut(key))
    }

    pub fn departed(&self, host: Host, parent: Parent) -> Option<&Departed> {
        self.departed.get(&(host, parent))
    }

    /// Makes sure of the session that a request is sent on. Returns whether it is new.
    pub fn enter(&mut self, key: SessionKey, role: Role) -> bool {
        if self.live.touch(&key).is_some() {
            return false;
        }
        match self.ended.remove(&key) {
            Some(_) if role == Role::Opener => {}
            // A server's word ends an HTTP session for good; a hang-up was only a hint.
            Some(session) if matches!(key, SessionKey::Http(_)) => {
                self.ended.insert(key, session);
                return false;
            }
            Some(session) => {
                self.live.insert(key, Session { ended: None, ..session });
                return false;
            }
            None => {}
        }
        let is_real = !matches!(key, SessionKey::Sessionless { .. });
        *if is_real { &mut self.serial } else { &mut self.stand_ins } += 1;
        let session = Session {
            id: SessionId(if is_real { self.serial } else { !self.stand_ins }),
            is_real,
            openers: SmallVec::new(),
            ended: None,
            refused: [None; 2],
            was_used_while_idle: false,
            is_memory_server: false,
        };
        self.live.insert(key, session);
        true
    }

    pub fn note_request(&mut self, call: &Call, is_idle: bool, work: Option<CallId>, is_borrowed: bool) {
        let Some(session) = self.get_mut(&call.session) else { return };
        session.was_used_while_idle |= is_idle && call.is_operation();
        session.is_memory_server |= call.request.memory.as_ref().is_some_and(|access| !access.is_generic);
        let is_stand_in = call.is_operation()
            && call.sender.is_some()
            && session.openers.iter().all(|opener| opener.is_stand_in && opener.sender != call.sender);
        if (is_stand_in || call.request.role == Role::Opener) && call.request.carriers().next().is_some() {
            let opener = Opener {
                call: call.id,
                host: call.host,
                request: call.request.clone(),
                sender: call.sender,
                work,
                is_stand_in,
                is_borrowed,
            };
            push_recent(&mut session.openers, MAX_OPENERS, opener);
        }
    }

    /// An HTTP session's id first appears in the response to its opener.
    pub fn assign(&mut self, call: &mut Call, key: SessionKey) {
        if call.session == key {
            return;
        }
        let opener = self.get_mut(&call.session).and_then(|before| {
            Some(before.openers.remove(before.openers.iter().position(|opener| opener.call == call.id)?))
        });
        call.session = key;
        self.enter(key, Role::Opener);
        if let Some((session, opener)) = self.live.get_mut(&key).zip(opener) {
            push_recent(&mut session.openers, MAX_OPENERS, opener);
        }
    }

    pub fn end(&mut self, key: SessionKey, ended: Time) {
        let Some(session) = self.live.remove(&key) else { return };
        for opener in session.openers.iter().filter(|opener| session.is_real && !opener.is_stand_in) {
            for (parent, _) in opener.request.carriers() {
                if !opener.is_borrowed
                    || self.departed(opener.host, parent).is_none_or(|known| known.opener.is_borrowed)
                {
                    self.departed.insert(
                        (opener.host, parent),
                        Departed { session: session.id, opener: opener.clone(), ended },
                    );
                }
            }
        }
        self.ended.insert(key, Session { ended: Some(ended), ..session });
    }

    pub fn refuse(&mut self, key: SessionKey, flow: Flow, time: Time) {
        if let Some(session) = self.ended.get_mut(&key) {
            session.refused[flow as usize].get_or_insert(time);
        }
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.live.report(evictions);
    }
}
