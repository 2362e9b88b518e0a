//! Processes on other hosts, in a finding's words.

use std::{
    fmt::Write,
    hash::{BuildHasher, Hash},
    rc::Rc,
};

use compact_str::{CompactString, format_compact};

use crate::{
    record::{Phrase, phrase},
    rules::violation::Subject,
    wire::{Actor, Context, Digest, JoinRecord},
};

/// Such as `planner (pid 7) in pod agents/planner-0 on node-3`.
pub fn who(actor: &Actor) -> CompactString {
    let mut words = actor.service.clone().or(actor.program.clone()).unwrap_or("a process".into());
    let names = actor.place.as_ref().map(|place| place.names.borrow());
    if let Some(pid) = actor.pid {
        let _ = write!(words, " (pid {pid})");
    }
    if let Some((namespace, pod)) = names.as_ref().and_then(|it| it.namespace.as_ref().zip(it.pod.as_ref())) {
        let _ = write!(words, " in pod {namespace}/{pod}");
    }
    words + " on " + &actor.host
}

pub fn what(actor: &Actor) -> CompactString {
    actor.tool.as_ref().map_or(actor.method.clone(), |tool| format_compact!("{} {tool}", actor.method))
}

/// A call as one of its ends saw it.
pub fn sighting(record: &JoinRecord) -> Phrase {
    phrase!("{}  {} by {}", context(record).as_ref(), what(&record.actor), who(&record.actor))
}

pub fn context(record: &JoinRecord) -> Option<Rc<Context>> {
    record.context.map(Context::of)
}

pub fn is_same_process(one: &Actor, other: &Actor) -> bool {
    (&one.host, one.pid) == (&other.host, other.pid)
}

pub fn subject(hasher: &impl BuildHasher, key: impl Hash) -> Subject {
    Subject::Program(Digest(hasher.hash_one(key)))
}
