//! The application's spans, as the trees that they form so far. Any of them may come late, twice or never.

use std::time::Duration;

use compact_str::CompactString;

use crate::{
    table::{Counter, Handle, Index, Ledger, Links, Table},
    wire::{CallName, Export, HostPid, Parent, Role, Span, SpanId, SpanKind, TaskState, Time, TraceId},
};

const MAX_SPANS: usize = 32_768;
/// How long a span waits for its relatives.
const PATIENCE: Duration = Duration::from_secs(600);
const MAX_DEPTH: usize = 64;
const MAX_CHILDREN: usize = 256;
/// How many spans of one call or one task are found again.
const MAX_ALIKE: usize = 32;
const MAX_RELAYS: usize = 1024;

pub struct StoredSpan {
    span: Span,
    arrived: Time,
    links: Links,
}

#[derive(Hash)]
enum Key {
    Parent(Parent),
    Call(CallName),
    Task(CompactString),
}

pub struct Forest {
    spans: Table<Parent, StoredSpan>,
    index: Index<Key, StoredSpan>,
    /// The span that first said that a task had ended, and how.
    endings: Table<CompactString, (Span, TaskState)>,
    /// Absent unless a rule will ask.
    first_roots: Option<Table<TraceId, SpanId>>,
    /// Processes that receive spans, so that those which they send need not be their own.
    relays: Table<HostPid, ()>,
    excess: Counter,
    pub count: u64,
}

/// Who was seen with an export.
#[derive(Clone, Copy)]
pub enum SpanSource {
    Sender(HostPid),
    Receiver(HostPid),
    Gate,
}

impl Forest {
    pub fn new(ledger: &mut Ledger, keeps_roots: bool) -> Self {
        Self {
            spans: Table::new(ledger.live("spans", MAX_SPANS)),
            index: Index::default(),
            endings: Table::new(ledger.recent("task endings", MAX_SPANS / 4)),
            first_roots: keeps_roots.then(|| Table::new(ledger.recent("roots", MAX_SPANS))),
            relays: Table::new(ledger.recent("relays", MAX_RELAYS)),
            excess: ledger.overflow("spans of one export"),
            count: 0,
        }
    }

    pub fn get(&self, id: Parent) -> Option<&Span> {
        self.spans.get(&id).map(|stored| &stored.span)
    }

    pub fn handle(&self, id: Parent) -> Option<Handle<StoredSpan>> {
        self.spans.handle(&id)
    }

    pub fn parent(&self, span: &Span) -> Option<&Span> {
        self.get(span.parent()?)
    }

    /// Itself, then its ancestors as far as they have come.
    pub fn lineage<'a>(&'a self, span: &'a Span) -> impl Iterator<Item = &'a Span> {
        std::iter::successors(Some(span), |span| self.parent(span)).take(MAX_DEPTH)
    }

    pub fn children(&self, parent: Parent) -> impl Iterator<Item = &Span> {
        self.listed(Key::Parent(parent), MAX_CHILDREN)
    }

    /// Children and grandchildren: a call's span may have that of its HTTP request under it.
    pub fn close_below(&self, parent: Parent) -> impl Iterator<Item = &Span> {
        self.children(parent).flat_map(|child| std::iter::once(child).chain(self.children(child.id)))
    }

    /// The spans of operations with this name.
    pub fn of_call<'a>(&'a self, name: &CallName) -> impl Iterator<Item = &'a Span> + use<'a> {
        self.listed(Key::Call(name.clone()), MAX_ALIKE)
    }

    pub fn of_task<'a>(&'a self, id: &CompactString) -> impl Iterator<Item = &'a Span> + use<'a> {
        self.listed(Key::Task(id.clone()), MAX_ALIKE)
    }

    pub fn ending(&self, task: &CompactString) -> Option<&(Span, TaskState)> {
        self.endings.get(task)
    }

    pub fn first_root(&self, trace: TraceId) -> Option<SpanId> {
        self.first_roots.as_ref()?.get(&trace).copied()
    }

    /// Returns the spans of which something new is known.
    pub(in crate::model) fn add(&mut self, export: Export, source: SpanSource, now: Time) -> Vec<Parent> {
        self.excess.add(export.excess);
        while let Some((_, mut expired)) = self.spans.pop_if(|stored| stored.arrived + PATIENCE < now) {
            self.index.remove(&mut expired.links);
        }
        let exporter = match source {
            SpanSource::Sender(pid) => self.relays.touch(&pid).is_none().then_some(pid),
            SpanSource::Receiver(pid) => {
                self.relays.insert(pid, ());
                None
            }
            SpanSource::Gate => None,
        };
        let mut news: Vec<_> =
            export.spans.into_iter().filter_map(|span| self.insert(span, exporter, now)).collect();

        // A span can settle what was open about its descendants, and about others of its call or task.
        let mut listed: ahash::HashSet<_> = news.iter().copied().collect();
        let mut next = 0;
        let arrived = news.len();
        while let Some(&id) = news.get(next) {
            next += 1;
            let ended_task = self.note_ending(id);
            let Some(span) = self.get(id) else { continue };
            let name = if next <= arrived { span.call_name() } else { None };
            let of_call = name.iter().flat_map(|name| self.of_call(name));
            let of_task = ended_task.iter().flat_map(|task| self.of_task(task));
            let related = self.children(id).chain(of_call).chain(of_task);
            news.extend(related.map(|span| span.id).filter(|&id| listed.insert(id)));
        }
        news
    }

    pub(in crate::model) fn forget_process(&mut self, pid: HostPid) {
        self.relays.remove(&pid);
    }

    fn listed(&self, key: Key, latest: usize) -> impl Iterator<Item = &Span> {
        self.index.get_last(key, latest).filter_map(|span| Some(&self.spans.at(span)?.span))
    }

    fn insert(&mut self, span: Span, exporter: Option<HostPid>, now: Time) -> Option<Parent> {
        let id = span.id;
        if let Some(StoredSpan { span: known, .. }) = self.spans.get_mut(&id) {
            // The gate or a collector can be seen to have it before its sender is.
            let is_news = known.exporter.is_none() && exporter.is_some();
            known.exporter = known.exporter.or(exporter);
            return is_news.then_some(id);
        }
        if span.parent.is_none()
            && let Some(roots) = &mut self.first_roots
        {
            roots.touch_or_insert_with(id.trace, || id.span);
        }
        if let Some((_, mut evicted)) = self.spans.make_room() {
            self.index.remove(&mut evicted.links);
        }
        self.count += 1;
        // Polls are many, and nothing that matters runs under them.
        let task = if span.role() == Some(Role::Poll) { None } else { span.labels().task_id.clone() };
        let keys =
            [span.parent().map(Key::Parent), span.operation_name().map(Key::Call), task.map(Key::Task)];
        let store = |handle| {
            let mut links = Links::default();
            keys.into_iter().flatten().for_each(|key| self.index.insert(key, self.count, handle, &mut links));
            StoredSpan { span: Span { exporter, ..span }, arrived: now, links }
        };
        self.spans.enter(id, store, |_, _| {});
        Some(id)
    }

    /// Returns the task whose end this span shows, if that is news.
    fn note_ending(&mut self, id: Parent) -> Option<CompactString> {
        let span = self.get(id)?;
        let labels = span.labels();
        let state =
            labels.task_state.into_iter().chain(labels.task_status).find(|state| state.is_terminal())?;
        let owner = self.lineage(span).find(|span| span.labels().task_id.is_some())?;
        // A span that names no task may be speaking of one that was handed out.
        let is_of_another = (span.kind == SpanKind::Client && labels.task_state.is_some())
            || owner.labels().task_state.is_some_and(|own| own.is_terminal() && own != state);
        let task = owner.labels().task_id.clone()?;
        if (owner.id != id && is_of_another)
            || self.endings.get(&task).is_some_and(|(earlier, _)| earlier.end <= span.end)
        {
            return None;
        }
        self.endings.insert(task.clone(), (span.clone(), state));
        Some(task)
    }
}
