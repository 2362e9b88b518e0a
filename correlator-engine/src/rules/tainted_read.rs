use std::rc::Rc;

use smallvec::SmallVec;

use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Process, Task, TaskKey},
    record::{Level, Lifecycle, Phrase, Rule, Value, phrase},
    table::{Attached, Ledger, Table, push_recent},
    wire::{Digest, Entries, Fact, MemoryAccess, MemoryKind, Outcome, Reply, Time},
};

pub const TEXT: Text = Text {
    summary: "an entry written after a cancellation is read back",
    help: "delete or rewrite the entry, and fix the write_after_cancel finding that stored it",
    finds: "Confirmed: a read returns the name and content that a successful `write_after_cancel` write stored. \
        The reader may be any observed process, through any instance of the memory server.\n\nSuspected: the read \
        only names that entry, or the write was itself only suspected.\n\nEntries are compared by keyed hash, and \
        never kept.",
    matters: "The reader builds on work that was called off, in a trace that shows no link to it.",
    fix: "Remove the entry and stop the write at its source. Where partial results are stored on purpose, tag them \
        with `task_status=cancelled`, and have readers check the tag.",
    legitimate: "A read after the entry was rewritten or deleted, and a read of a tagged write, are not reported. \
        An entry of the same name in an unrelated store can be suspected wrongly.",
};

/// Of one name.
const MAX_CONTENTS: usize = 256;
/// How many of the names that a read asks for are tried against a reply that names none.
const MAX_ASKED: usize = 8;

struct Taint {
    level: Level,
    task: TaskKey,
    lifecycle: Lifecycle,
    write: Phrase,
}

struct Name {
    taint: Rc<Taint>,
    contents: SmallVec<[Digest; 2]>,
    stored: Time,
    is_rewritten: bool,
}

pub struct Taints {
    /// Untrusted writes that are not answered yet.
    writes: Attached<Call, Rc<Taint>>,
    facts: Table<Fact, Rc<Taint>>,
    names: Table<Digest, Name>,
}

impl Taints {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            writes: Attached::default(),
            facts: Table::new(ledger.live("tainted contents", MAX_EVIDENCE)),
            names: Table::new(ledger.live("tainted names", MAX_EVIDENCE)),
        }
    }

    pub fn note_write(&mut self, call: &Call, writer: &Process, task: &Task, level: Level) {
        let taint = Taint {
            level,
            task: task.key,
            lifecycle: task.lifecycle(),
            write: phrase!("{} by {}", call, writer),
        };
        self.writes.insert(call.handle, taint.into());
    }

    pub fn check<'a>(&mut self, case: &Case<'a>, call: &'a Call, reply: &Reply) -> Option<Violation<'a>> {
        let access = call.request.memory.as_deref()?;
        if reply.outcome != Outcome::Ok || reply.pauses.is_some() {
            return None;
        }
        if let Some(taint) = self.writes.take(call.handle) {
            self.store(stored(access, reply), &taint, case.world.now);
            return None;
        }
        // A gateway's call is judged where it entered the gateway.
        let is_relay = |sender| case.world.serving(sender).all_relayed_by(&call.request).next().is_some();
        if (self.facts.is_empty() && self.names.is_empty()) || case.world.sender(call).is_some_and(is_relay) {
            return None;
        }
        match access.kind {
            MemoryKind::Write => self.rewrite(stored(access, reply)),
            MemoryKind::Delete => self.delete(&access.entries),
            MemoryKind::Read if access.is_generic && !case.world.session(call)?.is_memory_server => {}
            MemoryKind::Read => return self.read(case, call, &access.entries, reply.entries.as_deref()?),
        }
        None
    }

    fn store(&mut self, entries: &Entries, taint: &Rc<Taint>, stored: Time) {
        for &name in &entries.names {
            let contents = self.names.remove(&name).map(|known| known.contents).unwrap_or_default();
            self.names.insert(name, Name { taint: taint.clone(), contents, stored, is_rewritten: false });
        }
        for &fact in &entries.facts {
            self.facts.insert(fact, taint.clone());
            if let Some(name) = fact.name.and_then(|name| self.names.get_mut(&name)) {
                push_recent(&mut name.contents, MAX_CONTENTS, fact.content);
            }
        }
    }

    /// A sound write vouches for what it stores. Tainted content beside that stays tainted.
    fn rewrite(&mut self, entries: &Entries) {
        for fact in &entries.facts {
            self.facts.remove(fact);
        }
        for name in &entries.names {
            self.names.get_mut(name).into_iter().for_each(|name| name.is_rewritten = true);
        }
    }

    fn delete(&mut self, entries: &Entries) {
        if !entries.facts.is_empty() {
            return self.rewrite(entries);
        }
        for &name in &entries.names {
            for content in self.names.remove(&name).into_iter().flat_map(|known| known.contents) {
                self.facts.remove(&Fact { name: Some(name), content });
            }
        }
    }

    fn read<'a>(
        &self,
        case: &Case<'a>,
        call: &'a Call,
        asked: &Entries,
        returned: &Entries,
    ) -> Option<Violation<'a>> {
        // A note comes back as bare text, under the name that was asked for.
        let is_bare = returned.names.is_empty() && !returned.facts.is_empty();
        let names = if is_bare { &asked.names[..asked.names.len().min(MAX_ASKED)] } else { &returned.names };
        let by_content = returned.facts.iter().find_map(|&fact| {
            let guessed = if is_bare { names } else { &[] }.iter().copied().map(Some);
            [fact.name, None]
                .into_iter()
                .chain(guessed)
                .find_map(|name| self.facts.get(&Fact { name, ..fact }))
        });
        let by_name = || {
            let mut known = names.iter().filter_map(|name| self.names.get(name));
            known.find(|name| !name.is_rewritten && name.stored < call.began).map(|name| &name.taint)
        };
        let taint = by_content.or_else(by_name)?;
        let level = if by_content.is_some() { taint.level } else { Level::Suspected };
        let what = if by_content.is_some() { "what" } else { "an entry with the name of one that" };
        let message =
            phrase!("a read returns {} {} stored after it was cancelled", what, taint.lifecycle.clone());
        let reader = case.world.sender(call).map_or("an unobserved client".into(), Value::from);
        let violation =
            Violation::new(Rule::TaintedRead, level, Subject::Reader(call.sender, taint.task), message)
                .call(call)
                .lifecycle(taint.lifecycle.clone())
                .fact("written", taint.write.clone())
                .fact("read", phrase!("{} by {}", call, reader))
                .doubt_if(
                    by_content.is_none(),
                    "the reply holds only older content of that entry, or is from another store",
                )
                .doubt_if(taint.level != Level::Confirmed, "the write was not the cancelled task's");
        Some(violation)
    }
}

fn stored<'a>(access: &'a MemoryAccess, reply: &'a Reply) -> &'a Entries {
    match &reply.entries {
        Some(echoed) if access.is_echoed => echoed,
        _ => &access.entries,
    }
}
