//! Sessions, with the requests that opened them.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{
    process::ProcessId,
    service::{ServerName, Service},
};
use crate::{
    table::{Handle, Ledger, Table, push_recent},
    wire::{
        CallId, Channel, Context, Digest, Failure, Flow, Host, Parent, Pid, Request, Role, SessionId, Time,
        TraceId,
    },
};

const MAX_SESSIONS: usize = 32_768;
/// How many ended sessions are remembered, to know their ghosts.
const MAX_ENDED: usize = 8192;
/// A fallback handshake makes two, and a client with no sessions one for each time it connects.
const MAX_OPENERS: usize = 4;

/// A session as the wire names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SessionKey {
    /// The channel on which the client writes.
    Lines(Channel),
    Http(Digest),
    /// A server that keeps none. All that one client sends it stands in for one.
    Sessionless(Digest),
}

#[derive(Clone)]
pub struct Opener {
    pub call: CallId,
    pub host: Host,
    pub request: Rc<Request>,
    pub sender: Option<ProcessId>,
    pub began: Time,
    /// Over stdio, the command of the process that read it.
    pub server: Digest,
    /// Its sender was serving a request in its trace.
    pub was_for_request: bool,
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
    /// When its first request began, and the thread that sent that.
    pub began: Time,
    pub opened_by: Option<u32>,
    pub ended: Option<Time>,
    /// When the server was first seen to refuse it, indexed by the flow on which that was seen.
    pub refused: Option<Box<[Option<Time>; 2]>>,
    /// The first of the errors that may mean the same, since it was last served.
    pub refusal: Option<Box<Refusal>>,
    /// Who last served it over HTTP.
    pub(in crate::model) server: Option<ProcessId>,
    /// An operation was sent on it by a process that was serving nothing.
    pub was_used_while_idle: bool,
    pub is_memory_server: bool,
    pub(in crate::model) server_name: Rc<ServerName>,
    /// Who began it, if anything is known of that.
    pub(in crate::model) client: Option<Rc<Service>>,
}

#[derive(Clone)]
pub struct Refusal {
    pub call: CallId,
    pub request: Rc<Request>,
    pub failure: Option<Failure>,
    pub by: Option<ProcessId>,
    /// When it was first seen, and when by its client.
    pub sent: Time,
    pub read: Option<Time>,
}

impl Session {
    /// The id that users see.
    pub fn real_id(&self) -> Option<SessionId> {
        self.is_real.then_some(self.id)
    }

    pub(in crate::model) fn add_opener(&mut self, opener: Opener) {
        push_recent(&mut self.openers, MAX_OPENERS, opener);
    }
}

/// The opener of a session that has ended.
pub struct EndedOpener {
    pub session: SessionId,
    pub opener: Opener,
    pub ended: Time,
}

pub struct Sessions {
    /// A stand-in is also known by its client. Those that have ended are set aside.
    sessions: Table<(SessionKey, Option<ProcessId>), Session>,
    ended_openers: Table<(Host, Parent), EndedOpener>,
    /// Users see the numbers of real sessions, so stand-ins count down from the other end.
    real: u64,
    stand_ins: u64,
}

/// What a new session keeps of the request that begins it.
pub struct FirstRequest {
    pub began: Time,
    /// Zero if its sender is not observed.
    pub owner: Pid,
    pub thread: Option<u32>,
}

impl Sessions {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            sessions: Table::with_side(
                ledger.live("sessions", MAX_SESSIONS),
                ledger.recent("ended sessions", MAX_ENDED),
            ),
            ended_openers: Table::new(ledger.recent("ended openers", MAX_ENDED)),
            real: 0,
            stand_ins: 0,
        }
    }

    pub fn get(&self, session: Handle<Session>) -> Option<&Session> {
        self.sessions.at(session)
    }

    /// The ended session whose opener had this context.
    pub fn ended_opener(&self, host: Host, parent: Parent) -> Option<&EndedOpener> {
        self.ended_openers.get(&(host, parent))
    }

    pub(in crate::model) fn get_mut(&mut self, session: Handle<Session>) -> Option<&mut Session> {
        self.sessions.at_mut(session)
    }

    /// Makes sure of the session that a request is sent on. Also returns whether it is new.
    pub(in crate::model) fn enter(
        &mut self,
        key: SessionKey,
        client: Option<ProcessId>,
        FirstRequest { began, owner, thread }: FirstRequest,
        role: Role,
    ) -> (Handle<Session>, bool) {
        let is_real = !matches!(key, SessionKey::Sessionless(_));
        let count = if is_real { &mut self.real } else { &mut self.stand_ins };
        let mut is_new = false;
        let mut new = || {
            (*count, is_new) = (*count + 1, true);
            Session {
                id: SessionId(if is_real { *count } else { !*count }),
                is_real,
                openers: SmallVec::new(),
                began,
                opened_by: thread,
                ended: None,
                refused: None,
                refusal: None,
                server: None,
                was_used_while_idle: false,
                is_memory_server: false,
                server_name: Rc::default(),
                client: None,
            }
        };
        let client = if is_real { None } else { client };
        let (handle, session) = self.sessions.on_behalf_of(owner).enter((key, client), |_| new(), |_, _| {});
        // A server's word ends an HTTP session for good; a hang-up was only a hint.
        if session.ended.is_some() && (role == Role::Opener || !matches!(key, SessionKey::Http(_))) {
            if role == Role::Opener {
                *session = new();
            }
            session.ended = None;
            self.sessions.bring_back(handle, |_, _| {});
        }
        (handle, is_new)
    }

    pub(in crate::model) fn end(&mut self, key: SessionKey, client: Option<ProcessId>, ended: Time) {
        let Some(handle) = self.sessions.handle(&(key, client)) else { return };
        let Some(session) = self.sessions.at_mut(handle).filter(|session| session.ended.is_none()) else {
            return;
        };
        session.ended = Some(ended);
        for opener in session.openers.iter().filter(|opener| session.is_real && !opener.is_stand_in) {
            for (parent, _) in opener.request.carriers() {
                let known = self.ended_openers.get(&(opener.host, parent));
                if !opener.is_borrowed || known.is_none_or(|known| known.opener.is_borrowed) {
                    let entry = EndedOpener { session: session.id, opener: opener.clone(), ended };
                    self.ended_openers.insert((opener.host, parent), entry);
                }
            }
        }
        self.sessions.set_aside(handle);
    }

    pub(in crate::model) fn refuse(&mut self, key: SessionKey, flow: Flow, time: Time) {
        if let Some(session) = self.sessions.get_mut(&(key, None)).filter(|session| session.ended.is_some()) {
            session.refused.get_or_insert_default()[flow as usize].get_or_insert(time);
        }
    }
}
