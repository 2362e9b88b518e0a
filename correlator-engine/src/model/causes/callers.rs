//! Which caller has brought each credential into a process, and when each caller was there.

use smallvec::SmallVec;

use super::job::Job;
use crate::{
    model::state::{call::Call, process::ProcessId},
    table::{Handle, Ledger, Table, push_recent},
    wire::{Credential, CredentialKind, Digest, Time},
};

const MAX_CREDENTIALS: usize = 32_768;
const MAX_CARRIERS: usize = 32;

/// The subject of a token where it states one, and otherwise the credential itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    pub id: Digest,
    pub is_stated: bool,
}

impl Caller {
    /// The one who has brought `credential`, among these. A token, a gateway's or a tenant's key and a front end's cookie
    /// can come in one request and stand for different callers, so only what says nothing itself goes by `authorization`.
    pub fn of(credential: &Credential, all: &[Credential]) -> Self {
        let stated = || {
            all.iter()
                .filter(|it| it.subject.is_some() && it.kind != CredentialKind::Baggage)
                .min_by_key(|it| it.kind)
        };
        let token = || {
            all.iter()
                .find(|it| it.kind == CredentialKind::Authorization && credential.kind > CredentialKind::Key)
        };
        let chosen = Some(credential)
            .filter(|it| it.subject.is_some())
            .or_else(stated)
            .or_else(token)
            .unwrap_or(credential);
        Self { id: chosen.subject.unwrap_or(chosen.value), is_stated: chosen.subject.is_some() }
    }
}

pub enum Holder {
    /// Several callers have brought it, or the process had it before any did.
    Nobody,
    One {
        caller: Caller,
        place: Digest,
        job: Handle<Job>,
    },
}

/// From a caller's first request to the end of its latest.
pub struct Presence {
    pub first: Time,
    last: Time,
    open: u32,
    /// One of its requests has caused a call, or asked the same as one that has.
    pub has_caused: bool,
    /// Until then, the latest calls with its credentials.
    carriers: SmallVec<[Handle<Call>; 1]>,
}

impl Presence {
    pub fn last(&self) -> Time {
        if self.open == 0 { self.last } else { Time::END }
    }
}

pub struct Callers {
    holders: Table<(ProcessId, Digest), Holder>,
    presences: Table<(ProcessId, Digest), Presence>,
}

impl Callers {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            holders: Table::new(ledger.recent("credentials", MAX_CREDENTIALS)),
            presences: Table::new(ledger.recent("callers", MAX_CREDENTIALS)),
        }
    }

    pub fn holder(&self, process: ProcessId, credential: &Credential) -> Option<&Holder> {
        self.holders.get(&(process, credential.value))
    }

    pub fn presence(&self, process: ProcessId, caller: Digest) -> Option<&Presence> {
        self.presences.get(&(process, caller))
    }

    pub fn arrive(&mut self, job: &Job) {
        for (credential, caller) in callers(job) {
            let own = || Holder::One { caller, place: credential.place, job: job.handle };
            let holder = self.holders.touch_or_insert_with((job.process, credential.value), own);
            let is_same = matches!(holder, Holder::One { caller: known, .. } if *known == caller);
            *holder = if is_same { own() } else { Holder::Nobody };
            let new = || Presence {
                first: job.began,
                last: job.began,
                open: 0,
                has_caused: false,
                carriers: SmallVec::new(),
            };
            self.presences.touch_or_insert_with((job.process, caller.id), new).open += 1;
        }
    }

    pub fn leave(&mut self, job: &Job, now: Time) {
        for (_, caller) in callers(job) {
            if let Some(presence) = self.presences.get_mut(&(job.process, caller.id)) {
                (presence.open, presence.last) = (presence.open.saturating_sub(1), now);
            }
        }
    }

    /// The job has caused a call. Returns the calls that this shows in another light.
    pub fn note_caused(&mut self, job: &Job) -> Vec<Handle<Call>> {
        let mut carriers = Vec::new();
        for (_, caller) in callers(job) {
            if let Some(presence) = self.presences.get_mut(&(job.process, caller.id)) {
                presence.has_caused = true;
                carriers.extend(std::mem::take(&mut presence.carriers));
            }
        }
        carriers
    }

    /// A credential is remembered for as long as it goes out. `is_own` says that nobody unseen can have brought it.
    pub fn note_sent(
        &mut self,
        process: ProcessId,
        credential: &Credential,
        call: Handle<Call>,
        is_own: bool,
    ) {
        let key = (process, credential.value);
        match self.holders.touch(&key) {
            Some(Holder::One { caller, .. }) => {
                if let Some(presence) =
                    self.presences.touch(&(process, caller.id)).filter(|it| !it.has_caused)
                {
                    push_recent(&mut presence.carriers, MAX_CARRIERS, call);
                }
            }
            None if is_own => self.holders.insert(key, Holder::Nobody),
            _ => {}
        }
    }
}

fn callers(job: &Job) -> impl Iterator<Item = (&Credential, Caller)> {
    job.credentials().iter().map(|it| (it, Caller::of(it, job.credentials())))
}
