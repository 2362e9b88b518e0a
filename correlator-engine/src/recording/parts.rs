//! Lets a recording be cut into parts, each of which replays by itself as if its observer had attached late.
//!
//! It follows the text that is written, so what it restates is true at the very line where a part begins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    format::{Entry, Header, Line, Program},
    names::GapReason,
    place::Names,
};

const MAX_PROCESSES: usize = 16_384;
/// Those of the agents that were met last.
const MAX_CARDS: usize = 1024;
/// Nearly all lines are of these types, and are not parsed.
const PASSING: [&str; 4] = ["message\"", "clock\"", "spans\"", "model\""];

/// An entry in JSON, which is smaller than the entry, and can be read any number of times.
type Text = Box<[u8]>;

pub struct Parts {
    header: Header,
    latest: Position,
    processes: BTreeMap<u32, Process>,
    /// The processes for which there was no room, since the last part began.
    unlisted: u64,
    /// By server, with the number of its line.
    cards: BTreeMap<[u8; 8], (u64, Text)>,
    clock_step: Option<Text>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Position {
    sequence: u64,
    time: u64,
}

#[derive(Clone, Default)]
struct Process {
    /// The number of its first line, which puts a parent before its children.
    since: u64,
    program: Text,
    cgroup: Option<String>,
    /// Its installed software, its announced software, and its test.
    notes: [Option<Text>; 3],
}

impl Parts {
    pub fn new(header: Header) -> Self {
        let (latest, processes, cards) = Default::default();
        Self { header, latest, processes, unlisted: 0, cards, clock_step: None }
    }

    /// Takes whole lines, in the order in which they are written.
    pub fn note(&mut self, text: &[u8]) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text) {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            if !is_passing(line) {
                serde_json::from_slice(line).into_iter().for_each(|line| self.follow(line));
            }
            if start == text.len() {
                self.latest = serde_json::from_slice(line).unwrap_or(self.latest);
            }
        }
    }

    /// The first lines of the next part. Unless the last one ended in order, lines may be lost in between.
    pub fn begin(&mut self, is_orderly: bool) -> Vec<u8> {
        self.header.part += 1;
        self.header.after = if is_orderly { self.latest.sequence } else { 0 };
        let mut processes: Vec<_> = self.processes.values().collect();
        processes.sort_by_key(|process| process.since);
        let texts = (self.clock_step.iter())
            .chain(processes.iter().flat_map(|it| [&it.program].into_iter().chain(it.notes.iter().flatten())))
            .chain(self.cards.values().map(|(_, card)| card));
        let reason = GapReason::RecordingIncomplete;
        let gap = Entry::Gap { reason, pid: None, program: None, bytes: None };
        let gap = (std::mem::take(&mut self.unlisted) > 0).then_some(gap);

        let mut out = Vec::new();
        write_line(&mut out, &self.header);
        // Work that began before the cut is unknown, and could explain what follows it.
        for entry in
            texts.filter_map(|text| serde_json::from_slice(text).ok()).chain([Entry::Blind]).chain(gap)
        {
            write_line(&mut out, &self.unnumbered(entry));
        }
        out
    }

    /// The last line of a part that another follows.
    pub fn end(&self) -> Vec<u8> {
        let mut out = Vec::new();
        write_line(&mut out, &self.unnumbered(Entry::Continued));
        out
    }

    fn unnumbered(&self, entry: Entry) -> Line {
        Line { sequence: 0, time: self.latest.time, entry }
    }

    fn follow(&mut self, Line { sequence, entry, .. }: Line) {
        let (pid, place) = match entry {
            Entry::Executed(program) | Entry::Found(program) => return self.runs(sequence, program),
            Entry::Forked { pid, parent } => return self.forked(sequence, pid, parent),
            Entry::Exited { pid } => return drop(self.processes.remove(&pid)),
            Entry::Named { cgroup_path, names } => return self.named(&cgroup_path, names),
            Entry::ClockStep { .. } => return self.clock_step = Some(text_of(&entry)),
            Entry::AgentCard { authority, .. } => return self.card(authority.0, sequence, &entry),
            Entry::Software { pid, installed: true, .. } => (pid, 0),
            Entry::Software { pid, installed: false, .. } => (pid, 1),
            Entry::Test { pid, .. } => (pid, 2),
            _ => return,
        };
        if let Some(process) = self.processes.get_mut(&pid) {
            process.notes[place] = Some(text_of(&entry));
        }
    }

    /// A fork goes by its parent's name, as a worker does.
    fn forked(&mut self, sequence: u64, pid: u32, parent: u32) {
        self.processes.remove(&pid);
        let inherited = self.processes.get(&parent).and_then(|it| serde_json::from_slice(&it.program).ok());
        if let Some(Entry::Found(program)) = inherited {
            self.runs(sequence, Program { pid, parent, worker: true, ..program });
        }
    }

    fn runs(&mut self, sequence: u64, program: Program) {
        let since = self.processes.remove(&program.pid).map_or(sequence, |earlier| earlier.since);
        if self.processes.len() < MAX_PROCESSES {
            let cgroup = program.cgroup_path.clone();
            let (pid, program) = (program.pid, text_of(&Entry::Found(program)));
            self.processes.insert(pid, Process { since, program, cgroup, notes: Default::default() });
        } else {
            self.unlisted += 1;
        }
    }

    fn named(&mut self, cgroup: &str, names: Option<Box<Names>>) {
        for process in self.processes.values_mut().filter(|it| it.cgroup.as_deref() == Some(cgroup)) {
            if let Ok(Entry::Found(program)) = serde_json::from_slice(&process.program) {
                process.program = text_of(&Entry::Found(Program { names: names.clone(), ..program }));
            }
        }
    }

    fn card(&mut self, server: [u8; 8], sequence: u64, card: &Entry) {
        self.cards.insert(server, (sequence, text_of(card)));
        if self.cards.len() > MAX_CARDS {
            let oldest = self.cards.values().map(|&(sequence, _)| sequence).min();
            self.cards.retain(|_, &mut (sequence, _)| Some(sequence) != oldest);
        }
    }
}

/// Only two numbers come before the type.
fn is_passing(line: &[u8]) -> bool {
    let kind = line.splitn(8, |&byte| byte == b'"').nth(7).unwrap_or_default();
    PASSING.iter().any(|passing| kind.starts_with(passing.as_bytes()))
}

fn text_of(entry: &Entry) -> Text {
    serde_json::to_vec(entry).unwrap_or_default().into()
}

fn write_line(out: &mut Vec<u8>, value: &impl Serialize) {
    // Neither these types nor a vector can fail.
    let _ = serde_json::to_writer(&mut *out, value);
    out.push(b'\n');
}
