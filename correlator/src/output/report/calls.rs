//! The calls that the report holds: the latest, and those that its pictures need.

use std::{collections::VecDeque, sync::Arc};

use correlator_engine::{
    record::Call,
    wire::{CallId, Context, Role},
};

/// For calls that are no longer among the latest, but that a finding is about.
const PINNED_BYTES: usize = 8 << 20;
/// A finding can come long after the call that opened its session.
const OPENER_BYTES: usize = 2 << 20;

/// As far back as the engine remembers calls.
const MAX_REVISED: usize = 16_384;

/// A call as the page reads it. Being text, it keeps nothing else alive, and its size is known.
struct Row {
    key: CallId,
    is_opener: bool,
    json: Arc<[u8]>,
}

impl Row {
    /// `readCall` in `page/run.js` names the columns.
    fn of(call: &Call, buffer: &mut Vec<u8>) -> Self {
        let (request, suspicion) = (&call.request, call.suspicion.as_deref());
        let context = suspicion.and_then(|it| it.context.as_ref()).or(request.context());
        let other = request.meta.iter().chain(&request.header).find(|it| Some(*it) != context);
        let role = match request.role {
            Role::Opener => "opener",
            Role::Operation => "operation",
            _ => "",
        };
        let columns = (
            (call.key.0, call.start.0 / 1000, call.duration.as_micros() as u64, call.outcome),
            (call.protocol, call.transport, call.direction, role),
            (&request.method, &request.tool, &request.id, call.session.map(|it| it.0), &call.task_id),
            (call.client_pid, &call.client_program, &call.client_service),
            (call.server_pid, &call.server_program, &call.server_service, call.server_address),
            context.map(|it| it.traceparent()),
            other.map(|it| it.traceparent()),
            suspicion.map(|it| (&it.rules, &it.finding, it.intended.map(traceparent))),
        );
        buffer.clear();
        super::script_json::write_json(&mut *buffer, &columns)
            .expect("calls are plain data, and memory takes every write");
        Self { key: call.key, is_opener: request.role == Role::Opener, json: buffer.as_slice().into() }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + 2 * size_of::<usize>() + self.json.len()
    }
}

pub fn traceparent(parent: correlator_engine::wire::Parent) -> Box<str> {
    Context::of(parent).traceparent().into()
}

struct Shelf {
    rows: VecDeque<Row>,
    bytes: usize,
    cap: usize,
}

impl Shelf {
    fn new(cap: usize) -> Self {
        Self { rows: VecDeque::new(), bytes: 0, cap }
    }

    fn push(&mut self, row: Row) {
        self.bytes += row.size();
        self.rows.push_back(row);
    }

    fn pop_excess(&mut self) -> Option<Row> {
        let row = self.rows.pop_front_if(|_| self.bytes > self.cap)?;
        self.bytes -= row.size();
        Some(row)
    }
}

pub struct Calls {
    latest: Shelf,
    openers: Shelf,
    pinned: Shelf,
    buffer: Vec<u8>,
}

impl Calls {
    pub fn new(bytes: usize) -> Self {
        let [latest, openers, pinned] = [bytes, OPENER_BYTES, PINNED_BYTES].map(Shelf::new);
        Self { latest, openers, pinned, buffer: Vec::new() }
    }

    /// Old calls that are `wanted` stay.
    pub fn add(&mut self, call: &Call, wanted: impl Fn(CallId) -> bool) {
        self.latest.push(Row::of(call, &mut self.buffer));
        while let Some(row) = self.latest.pop_excess() {
            if row.is_opener {
                self.openers.push(row);
            } else if wanted(row.key) {
                self.pin(row);
            }
        }
        while let Some(row) = self.openers.pop_excess() {
            if wanted(row.key) {
                self.pin(row);
            }
        }
    }

    /// Only a call that has turned out suspect looks different, and that is known within seconds.
    pub fn revise(&mut self, call: &Call) {
        let mut recent = self.latest.rows.iter_mut().rev().take(MAX_REVISED);
        if let Some(row) = call.suspicion.as_ref().and_then(|_| recent.find(|row| row.key == call.key)) {
            let before = std::mem::replace(row, Row::of(call, &mut self.buffer));
            self.latest.bytes = self.latest.bytes + row.size() - before.size();
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Arc<[u8]>> {
        [&self.pinned, &self.openers, &self.latest].into_iter().flat_map(|it| &it.rows).map(|row| &row.json)
    }

    /// Of the latest. Nothing is known of calls that have yet to end.
    pub fn oldest(&self) -> CallId {
        self.latest.rows.iter().map(|row| row.key).min().unwrap_or(CallId(0))
    }

    fn pin(&mut self, row: Row) {
        if self.pinned.bytes + row.size() <= self.pinned.cap {
            self.pinned.push(row);
        }
    }
}
