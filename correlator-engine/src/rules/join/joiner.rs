//! A gate's half of the join. Records come late, twice, in any order or never, so each file is judged again as it grows.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use super::{ends::Ends, late_write, lost_context};
use crate::{
    record::{Level, Rule},
    rules::{
        case::Case,
        violation::{Subject, Violation},
    },
    table::{Counter, Ledger, Limit, Table},
    wire::{Actor, JoinFact, JoinRecord, SpanId, Time, TraceId},
};

/// A file is judged this long after it has grown, since a record that clears a call may be just behind.
const STRAGGLERS: Duration = Duration::from_secs(5);
/// What all files may weigh together.
const MAX_BYTES: usize = 128 << 20;
const MAX_FILES: usize = MAX_BYTES / (FILE_BYTES + RECORD_BYTES);
const MAX_RECORDS_IN_FILE: usize = 1024;
/// The same process and tool are in record after record, and are kept once.
const MAX_ACTORS: usize = 65_536;
/// With the table's index and links, and the allocator's share.
const FILE_BYTES: usize = size_of::<(TraceId, File)>() + 64;
const RECORD_BYTES: usize = size_of::<Entry>();

pub struct Joiner {
    /// How many records have come, each counted once.
    pub count: u64,
    files: Table<TraceId, File>,
    bytes: usize,
    aged: Counter,
    actors: Table<u64, Rc<Actor>>,
    due: VecDeque<(Time, TraceId)>,
}

/// The records that are filed under one id.
#[derive(Default)]
struct File {
    entries: Vec<Entry>,
    bytes: usize,
    is_due: bool,
}

struct Entry {
    id: SpanId,
    record: JoinRecord,
    /// What is counted in a finding for it.
    told: Option<Box<(Rule, Subject, Level)>>,
}

impl Joiner {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            count: 0,
            // The files' weight keeps it below this.
            files: Table::new(Limit::cache(MAX_FILES + 1)),
            bytes: 0,
            aged: ledger.ageing("join records"),
            actors: Table::new(Limit::cache(MAX_ACTORS)),
            due: VecDeque::new(),
        }
    }

    pub fn take(&mut self, case: &mut Case, id: SpanId, mut record: JoinRecord, now: Time) {
        let key = record.filed_under;
        let entries = self.files.get(&key).map_or(&[][..], |file| &file.entries);
        if entries.iter().any(|entry| entry.id == id) {
            return;
        }
        let mut bytes =
            RECORD_BYTES + self.share(&mut record.actor, &case.findings.hasher) + weight_of(&record.fact);
        let file = self.files.touch_or_default(key);
        if file.entries.is_empty() {
            bytes += FILE_BYTES;
        } else if file.entries.len() == MAX_RECORDS_IN_FILE {
            // A trace that never ends must not crowd out the others. Each half is judged as a whole.
            judge(case, file);
            file.entries.drain(..MAX_RECORDS_IN_FILE / 2);
            self.aged.add(MAX_RECORDS_IN_FILE as u64 / 2);
            let freed = MAX_RECORDS_IN_FILE / 2 * RECORD_BYTES;
            (file.bytes, self.bytes) = (file.bytes - freed, self.bytes - freed);
        }
        // Nearly all have one record or two, and room for more would halve how many fit.
        file.entries.reserve_exact(1);
        file.entries.push(Entry { id, record, told: None });
        (file.bytes, self.bytes, self.count) = (file.bytes + bytes, self.bytes + bytes, self.count + 1);
        if file.entries.len() > 1 && !std::mem::replace(&mut file.is_due, true) {
            self.due.push_back((now + STRAGGLERS, key));
        }
        self.make_room(case);
    }

    pub fn advance(&mut self, case: &mut Case, now: Time) {
        loop {
            let is_full = self.due.len() > MAX_FILES;
            let Some((_, key)) = self.due.pop_front_if(|(due, _)| *due <= now || is_full) else { return };
            self.files
                .get_mut(&key)
                .into_iter()
                .filter(|file| file.is_due)
                .for_each(|file| judge(case, file));
        }
    }

    fn make_room(&mut self, case: &mut Case) {
        while self.bytes > MAX_BYTES
            && let Some((_, mut file)) = self.files.pop_if(|_| true)
        {
            if file.is_due {
                judge(case, &mut file);
            }
            self.bytes -= file.bytes;
            self.aged.add(file.entries.len() as u64);
        }
    }

    /// Returns what the actor weighs, if it is a new one.
    fn share(&mut self, actor: &mut Rc<Actor>, hasher: &ahash::RandomState) -> usize {
        let key = hasher.hash_one((&actor.host, actor.pid, &actor.method, &actor.tool));
        if let Some(known) = self.actors.touch(&key).filter(|known| **known == *actor) {
            *actor = known.clone();
            return 0;
        }
        self.actors.insert(key, actor.clone());
        actor.weight()
    }
}

fn weight_of(fact: &JoinFact) -> usize {
    match fact {
        JoinFact::Abandoned { task, .. }
        | JoinFact::Cancelled { task, .. }
        | JoinFact::Wrote { task, .. } => task.as_ref().map_or(0, |task| task.len()),
        _ => 0,
    }
}

fn judge(case: &mut Case, file: &mut File) {
    file.is_due = false;
    let violations = check(&file.entries, &case.findings.hasher);
    for (entry, violation) in file.entries.iter_mut().zip(violations) {
        revise(case, entry, violation);
    }
}

fn check(entries: &[Entry], hasher: &ahash::RandomState) -> Vec<Option<Violation<'static>>> {
    let all = || entries.iter().map(|entry| &entry.record);
    let (mut ends, mut by_hop) = (Ends::default(), late_write::ByHop::default());
    for record in all() {
        match record.fact {
            JoinFact::Sent { .. } => ends.sends.push(record),
            JoinFact::Received { .. } => ends.arrivals.push(record),
            JoinFact::Wrote { .. } => {}
            _ => by_hop.entry(record.hop).or_default().push(record),
        }
    }
    let check = |record: &JoinRecord| match record.fact {
        JoinFact::Received { .. } => lost_context::check(record, &ends, hasher),
        _ => late_write::check(record, &by_hop, &ends, hasher),
    };
    all().map(check).collect()
}

fn revise(case: &mut Case, entry: &mut Entry, violation: Option<Violation>) {
    let claim = violation.as_ref().map(|it| (it.rule, it.subject, it.level));
    if claim == entry.told.as_deref().copied() {
        return;
    }
    if let Some(&(rule, subject, _)) = entry.told.as_deref() {
        case.findings.retract(rule, subject);
    }
    entry.told = claim.map(Box::new);
    violation.into_iter().for_each(|violation| case.findings.report(case.world, violation));
}
