//! Which caller has brought each credential into a process, and when each caller was there.

use super::job::Job;
use crate::{
    model::state::process::ProcessId,
    table::{Handle, Ledger, Table},
    wire::{Credential, CredentialKind, Digest, Time},
};

const MAX_CREDENTIALS: usize = 32_768;

/// The subject of a token where it states one, and otherwise the credential itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    pub id: Digest,
    pub is_stated: bool,
}

impl Caller {
    /// Of a request with these credentials. If it has only cookies and baggage, the one in `place` stands for it.
    pub fn of(credentials: &[Credential], place: Digest) -> Option<Self> {
        let own = || credentials.iter().filter(|it| it.kind != CredentialKind::Baggage);
        let stated = own().filter_map(|it| Some((it.kind, it.subject?))).min_by_key(|&(kind, _)| kind);
        if let Some((_, id)) = stated {
            return Some(Self { id, is_stated: true });
        }
        // A key that a tenant's users share does not make one caller of those who bring tokens of their own.
        let in_place = || credentials.iter().find(|it| it.place == place);
        let token = own().filter(|it| it.kind <= CredentialKind::Key).min_by_key(|it| it.kind);
        let chosen = in_place().filter(|it| it.kind <= CredentialKind::Key).or(token).or_else(in_place)?;
        Some(Self { id: chosen.value, is_stated: false })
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
#[derive(Clone, Copy)]
pub struct Presence {
    pub first: Time,
    last: Time,
    open: u32,
}

impl Presence {
    pub fn last(self) -> Time {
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

    pub fn presence(&self, process: ProcessId, caller: Digest) -> Option<Presence> {
        self.presences.get(&(process, caller)).copied()
    }

    pub fn arrive(&mut self, job: &Job) {
        for (credential, caller) in callers(job) {
            let own = || Holder::One { caller, place: credential.place, job: job.handle };
            let holder = self.holders.touch_or_insert_with((job.process, credential.value), own);
            let is_same = matches!(holder, Holder::One { caller: known, .. } if *known == caller);
            *holder = if is_same { own() } else { Holder::Nobody };
            let new = || Presence { first: job.began, last: job.began, open: 0 };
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

    /// A credential is remembered for as long as it goes out. `is_own` says that nobody unseen can have brought it.
    pub fn note_sent(&mut self, process: ProcessId, credential: &Credential, is_own: bool) {
        let key = (process, credential.value);
        match self.holders.touch(&key) {
            Some(Holder::One { caller, .. }) => _ = self.presences.touch(&(process, caller.id)),
            None if is_own => self.holders.insert(key, Holder::Nobody),
            _ => {}
        }
    }
}

fn callers(job: &Job) -> impl Iterator<Item = (&Credential, Caller)> {
    job.credentials().iter().filter_map(|it| Some((it, Caller::of(job.credentials(), it.place)?)))
}
