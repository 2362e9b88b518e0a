use std::{cell::RefCell, cmp::Reverse, rc::Rc};

use smallvec::SmallVec;

use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    violation::{Claim, Subject, Violation},
};
use crate::{
    model::{Call, Party, Process, World},
    record::{Evidence, Label, Level, Lifecycle, Rule, Value, Written, phrase},
    table::{Attached, Handle, Ledger, Table, push_recent},
    wire::{CallId, Digest, Entries, Fact, MemoryAccess, MemoryKind, Outcome, Reply, Time},
};

pub const TEXT: Text = Text {
    summary: "an entry written after a cancellation is read back",
    help: "delete or rewrite the entry, and fix the write_after_cancel finding that stored it",
    example: "A user cancels a research task, but its worker carries on and stores a half-checked result in \
        a memory server. Later, another agent searches that memory, gets the entry, and uses it as fact. \
        Nothing in the second agent's trace points to the cancelled task.",
    finds: "Confirmed when a memory read returns the name and the content that a successful write stored, \
        and that write is a confirmed `write_after_cancel`. The reader may be any observed process, and may \
        use any instance of the memory server.\n\n\
        Suspected when the read returns only the entry's name, or when the write itself is only \
        suspected.\n\n\
        correlator compares entries by a keyed hash, and never keeps their content.",
    matters: "The reader builds on work that was cancelled, and the reader's trace shows no link to that \
        work.",
    fix: "Remove the entry, and fix the `write_after_cancel` finding that stored it. If you store partial \
        results on purpose, tag them with `task_status=cancelled`, and have readers check the tag.",
    legitimate: "A read is not reported if the entry was rewritten or deleted in the meantime, or if the \
        write was tagged. An entry with the same name in an unrelated store can be suspected wrongly.",
};

/// Of one name.
const MAX_CONTENTS: usize = 256;
/// How many of the names that a read asks for are tried against a reply that names none.
const MAX_ASKED: usize = 8;
/// How many cancels one read is held against.
const MAX_TOLD: usize = 32;
const MAX_READS: usize = 1024;

/// A write that a cancel may concern. What is held against it can change after it has been read.
struct Taint {
    write: Written,
    blame: RefCell<Option<Blame>>,
}

struct Blame {
    level: Level,
    subject: Subject,
    lifecycle: Lifecycle,
    fate: &'static str,
    /// From the cancel to the write.
    chain: Vec<Evidence>,
    doubts: Vec<Evidence>,
}

struct Read {
    taint: Rc<Taint>,
    call: Handle<Call>,
    reader: Option<Party>,
    is_by_content: bool,
    claim: Option<Claim>,
}

struct Name {
    taint: Rc<Taint>,
    contents: SmallVec<[Digest; 2]>,
    stored: Time,
    is_rewritten: bool,
}

pub struct Taints {
    writes: Attached<Call, Rc<Taint>>,
    facts: Table<Fact, Rc<Taint>>,
    names: Table<Digest, Name>,
    /// The latest, to be judged again with their writes.
    reads: Table<CallId, SmallVec<[Read; 1]>>,
}

impl Taints {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            writes: Attached::default(),
            facts: Table::new(ledger.live("tainted contents", MAX_EVIDENCE)),
            names: Table::new(ledger.live("tainted names", MAX_EVIDENCE)),
            reads: Table::new(ledger.recent("tainted reads", MAX_READS)),
        }
    }

    /// Takes what is now held against a write that a cancel may concern.
    pub fn note_write(&mut self, world: &World, call: &Call, violation: Option<&Violation>) {
        let blame = violation.and_then(|violation| {
            let is_of_chain = |it: &&Evidence| matches!(it.label, Label::Fact("cancel" | "hop"));
            let phrase = phrase!("{} by {}", call, &world.processes.party(call.sender?));
            let write = Evidence { label: Label::Fact("written"), phrase };
            let chain = violation.evidence.iter().filter(is_of_chain).cloned().chain([write]).collect();
            let doubts = violation.evidence.iter().filter(|it| it.label == Label::Doubt).cloned().collect();
            let is_cancelled = violation.evidence.iter().any(|it| it.label == Label::Fact("cancelled"));
            let fate = if is_cancelled { "cancelled" } else { "asked to cancel" };
            let (level, subject) = (violation.level, violation.subject);
            Some(Blame { level, subject, lifecycle: violation.lifecycle.clone()?, fate, chain, doubts })
        });
        let write =
            Written { call: call.id, parent: call.request.context().and_then(|context| context.parent) };
        let new = || Rc::new(Taint { write, blame: RefCell::default() });
        let taint = self.writes.take(call.handle).unwrap_or_else(new);
        self.writes.insert(call.handle, taint).blame.replace(blame);
    }

    pub fn revise_reads(&mut self, case: &mut Case, write: &Call) {
        let reads = self.reads.values_mut().flatten().filter(|read| read.taint.write.call == write.id);
        let mut reads: Vec<_> = reads.collect();
        reads.sort_by_key(|read| case.world.calls.get(read.call).map(|call| call.id));
        reads.into_iter().for_each(|read| judge(case, read));
    }

    pub fn answered(&mut self, case: &mut Case, call: &Call, reply: &Reply) -> Option<()> {
        let access = call.request.memory.as_deref()?;
        let taint = self.writes.get(call.handle).cloned();
        let has_taints = taint.is_some() || !self.facts.is_empty() || !self.names.is_empty();
        // A gateway's call is judged where it entered the gateway.
        let is_relay = |sender| case.world.serving(sender).all_relayed_by(&call.request).next().is_some();
        if reply.outcome != Outcome::Ok
            || reply.pauses.is_some()
            || !has_taints
            || case.world.sender(call).is_some_and(is_relay)
        {
            return None;
        }
        match (access.kind, taint) {
            (MemoryKind::Write, Some(taint)) => self.store(stored(access, reply), &taint, case.world.now),
            (MemoryKind::Write, None) => self.rewrite(stored(access, reply)),
            (MemoryKind::Delete, _) => self.delete(&access.entries),
            (MemoryKind::Read, _) if access.is_generic && !case.world.session(call)?.is_memory_server => {}
            (MemoryKind::Read, _) => self.read(case, call, &access.entries, reply.entries.as_deref()?),
        }
        Some(())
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

    fn read(&mut self, case: &mut Case, call: &Call, asked: &Entries, returned: &Entries) {
        // A note comes back as bare text, under the name that was asked for.
        let is_bare = returned.names.is_empty() && !returned.facts.is_empty();
        let names = if is_bare { &asked.names[..asked.names.len().min(MAX_ASKED)] } else { &returned.names };
        let by_content = returned.facts.iter().filter_map(|&fact| {
            let guessed = if is_bare { names } else { &[] }.iter().copied().map(Some);
            [fact.name, None]
                .into_iter()
                .chain(guessed)
                .find_map(|name| self.facts.get(&Fact { name, ..fact }))
        });
        let known = names.iter().filter_map(|name| self.names.get(name));
        let by_name =
            known.filter(|name| !name.is_rewritten && name.stored < call.began).map(|name| &name.taint);
        let mut found: Vec<_> =
            by_content.map(|it| (it, true)).chain(by_name.map(|it| (it, false))).collect();
        // The surest first. Each cancel is told of once, whatever it led to.
        found.sort_by_key(|&(taint, is_by_content)| {
            Reverse((taint.blame.borrow().as_ref().map(|it| it.level), is_by_content))
        });
        let mut told = SmallVec::<[_; 4]>::new();
        for (taint, is_by_content) in found {
            let key =
                taint.blame.borrow().as_ref().map_or(Subject::Call(taint.write.call), |blame| blame.subject);
            if told.contains(&key) || told.len() == MAX_TOLD {
                continue;
            }
            told.push(key);
            let reader = case.world.sender(call).map(Process::party);
            let mut read =
                Read { taint: taint.clone(), call: call.handle, reader, is_by_content, claim: None };
            judge(case, &mut read);
            if taint.blame.borrow().as_ref().is_none_or(|blame| blame.level < Level::Confirmed) {
                case.findings.note_unsettled(call);
            }
            self.reads.touch_or_default(call.id).push(read);
        }
    }
}

fn judge(case: &mut Case, read: &mut Read) {
    let taint = read.taint.clone();
    let Some(call) = case.world.calls.get(read.call) else { return };
    let (blame, is_by_content) = (taint.blame.borrow(), read.is_by_content);
    let violation = blame.as_ref().map(|blame| {
        let level = if is_by_content { blame.level } else { Level::Suspected };
        let what = if is_by_content { "what" } else { "an entry with the name of one that" };
        let message =
            phrase!("a read returns {} {} stored after it was {}", what, blame.lifecycle.clone(), blame.fate);
        let reading = phrase!(
            "{} by {}",
            call,
            read.reader.as_ref().map_or("an unobserved client".into(), Value::from)
        );
        case.findings.add_fact(Rule::WriteAfterCancel, blame.subject, "read", reading.clone());
        let subject = Subject::Reader(call.sender, case.findings.hasher.hash_one(blame.subject));
        Violation::new(Rule::TaintedRead, level, subject, message)
            .call(call)
            .blame(read.reader.clone())
            .written(taint.write)
            .lifecycle(blame.lifecycle.clone())
            .facts(&blame.chain)
            .fact("read", reading)
            .doubt_if(
                !is_by_content,
                "the reply holds only older content of that entry, or is from another store",
            )
            .facts(&blame.doubts)
    });
    let claim = violation.as_ref().map(Violation::claim);
    let before = std::mem::replace(&mut read.claim, claim);
    if before != claim {
        case.findings.replace(case.world, call, before, violation);
    }
}

fn stored<'a>(access: &'a MemoryAccess, reply: &'a Reply) -> &'a Entries {
    match &reply.entries {
        Some(echoed) if access.is_echoed => echoed,
        _ => &access.entries,
    }
}
