//! What a node tells the gates of the calls that cross hosts. `docs/fleet.md` has the reasoning.

use std::{fmt, rc::Rc, time::Duration};

use compact_str::{CompactString, ToCompactString};
use sha2::{Digest as _, Sha256};

use super::{
    context::{Parent, SpanId, TraceId},
    host::Pid,
    message::Request,
    place::Place,
    time::Time,
};

/// The instrumentation scope of the spans that carry join records.
pub const JOIN_SCOPE: &str = "correlator.join";
/// A shorter message id may be a counter, which other clients have too.
const UNIQUE_MESSAGE_ID: usize = 16;

/// Names one call alike on every host. It has the shape of a trace id, so that records can be routed by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HopId(pub TraceId);

impl HopId {
    /// By what stays when its context is lost: its message id, or its id in its MCP session.
    pub fn apart_from_context(request: &Request) -> Option<Self> {
        match request.message_id.as_deref() {
            Some(id) => (id.len() >= UNIQUE_MESSAGE_ID).then(|| Self::of_words(format_args!("message {id}"))),
            None => {
                let (session, id) = (request.extras.as_ref()?.shared_session?.0, request.id.as_ref()?);
                Some(Self::of_words(format_args!("session {session} {id}")))
            }
        }
    }

    /// Failing that, by its context and all else that tells it from its siblings.
    pub fn of(request: &Request) -> Option<Self> {
        Self::apart_from_context(request).or_else(|| {
            let (Parent { trace, span }, _) = request.carriers().next()?;
            let id = request
                .message_id
                .as_deref()
                .cloned()
                .or_else(|| Some(request.id.as_ref()?.to_compact_string()))?;
            let tool = request.tool.as_deref().unwrap_or_default();
            Some(Self::of_words(format_args!("context {trace} {span} {tool} {id}")))
        })
    }

    /// Nodes of different versions work together, so how these are made must never change.
    fn of_words(words: fmt::Arguments) -> Self {
        let hash = Sha256::digest(words.to_string());
        Self(TraceId(std::array::from_fn(|index| hash[index])))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JoinRecord {
    /// The trace id by which it is routed: that of its call, or its hop's id.
    pub filed_under: TraceId,
    pub hop: HopId,
    /// Of the hop's call, as this node saw it.
    pub context: Option<Parent>,
    /// By the node's clock. It proves no order.
    pub time: Time,
    pub actor: Rc<Actor>,
    pub fact: JoinFact,
}

/// The process that a record is about, and what it called.
#[derive(Debug, Default, PartialEq)]
pub struct Actor {
    /// The engine leaves it to the exporter.
    pub host: CompactString,
    pub pid: Option<Pid>,
    pub program: Option<CompactString>,
    pub service: Option<CompactString>,
    /// `NAMESPACE/WORKLOAD`, if that is all that tells the service from others.
    pub qualifier: Option<CompactString>,
    pub place: Option<Rc<Place>>,
    pub method: CompactString,
    pub tool: Option<CompactString>,
}

impl Actor {
    /// Roughly how many bytes it takes.
    pub fn weight(&self) -> usize {
        let names = [&self.program, &self.service, &self.qualifier, &self.tool].into_iter().flatten();
        let place = self.place.as_ref().map_or(0, |place| {
            let names = place.names.borrow();
            let names =
                [&names.namespace, &names.pod, &names.workload_kind, &names.workload, &names.container];
            let ids = [&place.container_id, &place.pod_uid];
            size_of::<Place>()
                + names
                    .into_iter()
                    .chain(ids)
                    .flatten()
                    .chain([&place.cgroup])
                    .map(String::len)
                    .sum::<usize>()
        });
        size_of::<Self>()
            + place
            + names.chain([&self.host, &self.method]).map(|name| name.len()).sum::<usize>()
    }
}

/// Each `after` runs on one node's clock, from the moment at which that node saw a call begin.
#[derive(Clone, Debug, PartialEq)]
pub enum JoinFact {
    /// The call left for a process that this node does not observe. `also` is a second trace that it had.
    Sent { also: Option<TraceId>, relays: Option<Arrival> },
    /// It came from one.
    Received { also: Option<TraceId> },
    /// It was sent for `parent`, this long after that came from another host with `parent_span` in its context.
    Delegated { parent: HopId, parent_span: Option<SpanId>, after: Duration, doubt: Option<Doubt> },
    /// This long after it was sent, a cancel above it took effect. The actor did not pass that on.
    Abandoned { after: Duration, task: Option<CompactString>, doubt: Option<Doubt> },
    /// This long after it was sent, its sender knew that its own task had been cancelled.
    Cancelled { after: Duration, task: Option<CompactString> },
    /// What is done for it proves nothing: it was asked to cancel, or another call has its name.
    Excused,
    /// This long after it was received, memory was written for it. No cancel had come.
    Wrote { after: Duration, task: Option<CompactString>, doubt: Option<Doubt> },
}

/// How a call had come to the node that sends it on under the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arrival {
    Traced,
    Bare,
}

impl Arrival {
    pub fn name(self) -> &'static str {
        match self {
            Self::Traced => "traced",
            Self::Bare => "bare",
        }
    }
}

/// Why a record cannot confirm a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    OtherWork,
    NotAwaited,
    Gap,
    Answered,
}

impl Doubt {
    pub const ALL: [Self; 4] = [Self::OtherWork, Self::NotAwaited, Self::Gap, Self::Answered];

    pub fn name(self) -> &'static str {
        match self {
            Self::OtherWork => "other_work",
            Self::NotAwaited => "not_awaited",
            Self::Gap => "gap",
            Self::Answered => "answered",
        }
    }
}

impl JoinRecord {
    pub fn trace(&self) -> Option<TraceId> {
        self.context.map(|context| context.trace)
    }

    /// The name and the attributes of its span. `decode/spans/join.rs` reads them.
    pub fn spell(&self, host: &str) -> (&'static str, Vec<(&'static str, String)>) {
        let mut pairs = Vec::with_capacity(20);
        let mut add =
            |key, value: Option<&dyn fmt::Display>| pairs.extend(value.map(|it| (key, it.to_string())));
        let (name, trace, after, task, doubt) = match &self.fact {
            JoinFact::Sent { also, relays } => {
                add("relays", shown(&relays.map(Arrival::name)));
                ("sent", *also, None, &None, None)
            }
            JoinFact::Received { also } => ("received", *also, None, &None, None),
            JoinFact::Delegated { parent, parent_span, after, doubt } => {
                add("parent_span", shown(parent_span));
                ("delegated", Some(parent.0), Some(after), &None, *doubt)
            }
            JoinFact::Abandoned { after, task, doubt } => ("abandoned", None, Some(after), task, *doubt),
            JoinFact::Cancelled { after, task } => ("cancelled", None, Some(after), task, None),
            JoinFact::Excused => ("excused", None, None, &None, None),
            JoinFact::Wrote { after, task, doubt } => ("wrote", None, Some(after), task, *doubt),
        };
        add("hop", shown(&Some(self.hop.0).filter(|&hop| hop != self.filed_under)));
        add("context", shown(&self.context.map(|it| format!("{}{}", it.trace, it.span))));
        add(if name == "delegated" { "parent" } else { "also" }, shown(&trace));
        add("after_us", shown(&after.map(Duration::as_micros)));
        add("task", shown(task));
        add("doubt", shown(&doubt.map(Doubt::name)));

        let Actor { host: _, pid, program, service, qualifier, place, method, tool } = &*self.actor;
        add("method", Some(method));
        add("tool", shown(tool));
        add("host", Some(&host));
        add("pid", shown(pid));
        add("program", shown(program));
        add("service", shown(service));
        add("qualifier", shown(qualifier));
        if let Some(place) = place {
            let names = place.names.borrow();
            add("cgroup", Some(&place.cgroup));
            add("namespace", shown(&names.namespace));
            add("pod", shown(&names.pod));
            add("workload_kind", shown(&names.workload_kind));
            add("workload", shown(&names.workload));
            add("container", shown(&names.container));
        }
        (name, pairs)
    }
}

fn shown<T: fmt::Display>(value: &Option<T>) -> Option<&dyn fmt::Display> {
    value.as_ref().map(|value| value as _)
}
