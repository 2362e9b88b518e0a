//! Findings as log records and calls as spans, placed in the trace where the user is already looking.

use std::{
    collections::BTreeMap,
    hash::Hash,
    time::{Duration, Instant},
};

use anyhow::Result;
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value::Value},
    logs::v1::{LogRecord, SeverityNumber},
    trace::v1::{
        Span, Status,
        span::{Link, SpanKind},
        status::StatusCode,
    },
};

use super::{
    advice::Advice,
    defects::News,
    export::{Config, Exporter, Priority, Progress},
    terminal, wording,
};
use correlator_engine::{
    record::{Call, Finding, Fingerprint, Judgement, Level, Record, Revision, Suspicion, Verdict, Written},
    rules::Marks,
    wire::{
        CallId, Context, Direction, Failure, Outcome, Parent, Place, Protocol, Request, SpanId, TraceId,
        Transport,
    },
};

const SAMPLED: u8 = 1;
/// The flag that says that a trace id is random, which samplers rely on.
const RANDOM: u8 = 2;
/// A little longer than the engine waits for what comes of a cancel, and than an SDK keeps spans back.
const HOLD: Duration = Duration::from_secs(11);
const MAX_HELD: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Spans {
    /// Calls that a finding concerns
    Suspect,
    /// Every call
    All,
}

pub struct Otlp {
    exporter: Exporter,
    spans: Spans,
    ids: Ids,
    leads: Leads,
    /// Calls whose marks may yet change, each with when its span is due. A span cannot be taken back.
    held: BTreeMap<CallId, (Instant, Call)>,
}

/// The keys of the open findings whose records have all been urgent. The engine bounds how many are open.
#[derive(Default)]
pub(super) struct Leads(ahash::HashSet<String>);

impl Leads {
    /// A final record must not overtake an earlier one of its finding, so it is urgent only if they all were.
    pub(super) fn priority(&mut self, finding: &Finding, is_first: bool) -> Priority {
        let leads = self.0.remove(&finding.key) || finding.revision == Revision::First;
        match finding.revision {
            Revision::Last if leads => Priority::Urgent,
            Revision::Last => Priority::Normal,
            _ if is_first => {
                self.0.extend(leads.then(|| finding.key.clone()));
                Priority::Urgent
            }
            _ => Priority::Low,
        }
    }
}

/// Derives ids from keys, so that the revisions of a finding share a trace, and one call's span can link to another's.
#[derive(Default)]
pub(super) struct Ids(ahash::RandomState);

impl Ids {
    fn of(&self, key: impl Hash) -> Parent {
        let mut random = fastrand::Rng::with_seed(self.0.hash_one(key));
        Parent { trace: TraceId(random.u128(1..).to_be_bytes()), span: SpanId(random.u64(1..).to_be_bytes()) }
    }

    /// Of the span for a call that had this parent.
    fn of_call(&self, call: CallId, parent: Option<Parent>) -> Parent {
        let own = self.of(call);
        Parent { trace: parent.map_or(own.trace, |parent| parent.trace), ..own }
    }

    fn of_write(&self, written: &Written) -> Parent {
        self.of_call(written.call, written.parent)
    }
}

impl Otlp {
    pub fn start(config: Config, spans: Spans, host: &str) -> Result<Self> {
        let resource =
            Attributes::default().text("host.name", host).text("service.version", env!("CARGO_PKG_VERSION"));
        let exporter = Exporter::start(config, resource.0, terminal::warn_directly)?;
        Ok(Self { exporter, spans, ids: Ids::default(), leads: Leads::default(), held: BTreeMap::new() })
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Call(call) if may_change(call) => self.hold(call),
            Record::Call(call) => self.first_record(call),
            Record::Cause(revised) if let Some((_, held)) = self.held.get_mut(&revised.call.key) => {
                *held = revised.call.clone();
            }
            Record::Cause(revised) => {
                let is_new =
                    self.spans == Spans::Suspect && !revised.was_suspect && revised.call.suspicion.is_some();
                let was_told = revised.before.verdict == Verdict::Wrong && revised.before.trace.is_some();
                if is_new && may_change(&revised.call) {
                    self.hold(&revised.call);
                } else {
                    self.call(&revised.call, is_new, !was_told);
                }
            }
            Record::Gap(_) | Record::Finding(_) => {}
        }
    }

    /// A record that only repeats what has been said of its defect gives way to those that do not.
    pub fn finding(&mut self, finding: &Finding, news: News) {
        let priority = self.leads.priority(finding, news.is_first);
        self.exporter.log(log_record(finding, news.former, &self.ids), priority);
    }

    pub fn join_record(&self, record: &correlator_engine::wire::JoinRecord) {
        self.exporter.join_record(record);
    }

    fn hold(&mut self, call: &Call) {
        self.held.insert(call.key, (Instant::now() + HOLD, call.clone()));
        if self.held.len() > MAX_HELD {
            self.release_first();
        }
    }

    /// Exports the calls that have been held long enough.
    pub fn flush(&mut self, now: Instant) {
        while self.held.first_key_value().is_some_and(|(_, &(due, _))| due <= now) {
            self.release_first();
        }
    }

    fn release_first(&mut self) {
        self.held.pop_first().into_iter().for_each(|(_, (_, call))| self.first_record(&call));
    }

    fn first_record(&self, call: &Call) {
        self.call(call, self.spans == Spans::All || call.suspicion.is_some(), true);
    }

    /// Exports a span where the call went, and one in the trace that lost it.
    fn call(&self, call: &Call, wants_span: bool, wants_pointer: bool) {
        let spans = [wants_span.then(|| span(call, &self.ids)), wants_pointer.then(|| pointer(call))];
        spans.into_iter().flatten().flatten().for_each(|span| self.exporter.span(span));
    }

    pub fn await_room(&self) {
        self.exporter.await_room();
    }

    pub fn progress(&self) -> Vec<(&'static str, Progress)> {
        self.exporter.progress()
    }

    /// Returns what was lost, if anything.
    pub fn finish(mut self) -> Option<String> {
        self.flush(Instant::now() + HOLD);
        let delivery = self.exporter.finish();
        let (logs, spans, cause) = (delivery.logs_dropped, delivery.spans_dropped, delivery.last_error?);
        Some(format!("{logs} log records and {spans} spans were not exported: {cause}"))
    }
}

/// A suspicion is often confirmed or withdrawn within seconds.
fn may_change(call: &Call) -> bool {
    call.is_unsettled || call.suspicion.as_ref().is_some_and(|suspicion| suspicion.level == Level::Suspected)
}

fn log_record(finding: &Finding, former: Option<Fingerprint>, ids: &Ids) -> LogRecord {
    let (severity, severity_text) = match finding.level {
        Level::Confirmed => (SeverityNumber::Error, "ERROR"),
        Level::Suspected => (SeverityNumber::Warn, "WARN"),
        Level::Notice | Level::Withdrawn => (SeverityNumber::Info, "INFO"),
    };
    let context = finding.context.as_deref();
    let parent = context.and_then(|context| context.parent);
    let evidence: Vec<_> =
        wording::evidence(finding).map(|(label, text)| format!("{label}: {text}")).collect();
    let (Advice { fix, harm, advisory }, identity) = (Advice::on(finding), &finding.identity);
    let libraries =
        identity.software.libraries.iter().map(|(library, version)| format!("{library} {version}"));
    let libraries = libraries.collect::<Vec<_>>().join(", ");
    let attributes = Attributes::default()
        .text("correlation.reason", finding.rule.name())
        .text("correlation.level", finding.level.name())
        .text("correlation.key", &finding.key)
        .text("correlation.fingerprint", identity.fingerprint)
        .some("correlation.former_fingerprint", former)
        .flag("correlation.final", finding.revision == Revision::Last)
        .some("correlation.service", identity.service.as_ref())
        .some("correlation.server_service", identity.server())
        .some("correlation.libraries", Some(libraries).filter(|libraries| !libraries.is_empty()))
        .some("correlation.advisory", advisory.as_ref().map(|it| it.id))
        .some("correlation.cause", advisory.as_ref().map(|it| &it.cause))
        .some("correlation.harm", harm)
        .some("test.case.name", finding.tests.first())
        .number("correlation.count", Some(finding.count as i64))
        .text("correlation.evidence", evidence.join("\n"))
        .text("correlation.fix", fix)
        .some("correlation.received_traceparent", context.map(|context| context.traceparent()))
        .number("correlation.sequence", finding.calls.first().map(|call| call.0 as i64))
        .some("correlation.lifecycle", finding.lifecycle.as_ref().map(wording::lifecycle))
        .some("correlation.write_traceparent", finding.written.map(|it| traceparent(ids.of_write(&it))))
        .some("correlation.host", finding.host.as_ref())
        .number("process.pid", finding.pid)
        .some("process.executable.name", finding.program.as_ref())
        .some("process.linux.cgroup", finding.place.as_ref().map(|place| &place.cgroup))
        .some("correlation.target", finding.place.as_ref().and_then(|it| it.names.borrow().target.clone()))
        .place(finding.place.as_deref());
    LogRecord {
        time_unix_nano: finding.time.0,
        observed_time_unix_nano: jiff::Timestamp::now().as_nanosecond() as u64,
        severity_number: severity.into(),
        severity_text: severity_text.into(),
        event_name: "correlation.finding".into(),
        body: Some(AnyValue { value: Some(Value::StringValue(wording::text(&finding.message))) }),
        attributes: attributes.0,
        trace_id: parent.unwrap_or_else(|| ids.of(&finding.key)).trace.0.into(),
        span_id: parent.map(|parent| parent.span.0.into()).unwrap_or_default(),
        flags: context.is_some_and(Context::is_sampled).into(),
        ..Default::default()
    }
}

/// An unsampled call has none: the rest of its trace is not stored.
pub(super) fn span(call: &Call, ids: &Ids) -> Option<Span> {
    let (request, suspicion) = (&call.request, call.suspicion.as_deref());
    let context = suspicion.and_then(|suspicion| suspicion.context.as_ref()).or(request.context());
    let parent = context.and_then(|context| context.parent);
    if parent.is_some() && !context?.is_sampled() {
        return None;
    }
    let id = ids.of_call(call.key, parent);
    let writes =
        suspicion.iter().flat_map(|suspicion| &suspicion.writes).map(|written| ids.of_write(written));
    let links =
        suspicion.and_then(|suspicion| suspicion.intended).into_iter().chain(writes).map(link).collect();
    let attributes = suspicion.into_iter().fold(call_attributes(call), Attributes::suspicion);
    let lifecycle = suspicion.and_then(|suspicion| suspicion.lifecycle.as_ref()).map(wording::lifecycle);
    let attributes = attributes
        .some("correlation.received_traceparent", context.map(|it| it.traceparent()))
        .some("correlation.lifecycle", lifecycle.or_else(|| call.session.map(|session| session.to_string())));
    Some(Span {
        trace_id: id.trace.0.into(),
        span_id: id.span.0.into(),
        parent_span_id: parent.map(|parent| parent.span.0.into()).unwrap_or_default(),
        trace_state: context
            .filter(|it| it.has_state())
            .and_then(|it| it.tracestate.as_deref())
            .unwrap_or_default()
            .into(),
        name: name(request),
        // Client and server spans feed service graphs and request rates, which must not count a call twice.
        kind: SpanKind::Internal.into(),
        start_time_unix_nano: call.start.0,
        end_time_unix_nano: (call.start + call.duration).0,
        attributes: attributes.0,
        links,
        status: (call.outcome == Outcome::Error)
            .then(|| Status { code: StatusCode::Error.into(), ..Default::default() }),
        flags: u32::from(SAMPLED | context.filter(|_| parent.is_some()).map_or(0, |it| it.flags & RANDOM)),
        ..Default::default()
    })
}

/// For the trace of the job that caused a call which went elsewhere. Nothing is re-parented: this only says where.
pub(super) fn pointer(call: &Call) -> Option<Span> {
    let Judgement { verdict, trace, is_unsampled, .. } = call.judgement;
    let suspicion = call.suspicion.as_deref().filter(|_| verdict == Verdict::Wrong && !is_unsampled)?;
    let intended = suspicion.intended.filter(|intended| Some(intended.trace) == trace)?;
    let context = suspicion.context.as_ref().or(call.request.context());
    let went = context.and_then(|context| context.parent);
    let attributes = (call_attributes(call).suspicion(suspicion))
        .flag("correlation.misplaced", true)
        .some("correlation.received_traceparent", context.map(|it| it.traceparent()));
    went.is_none_or(|went| went.trace != intended.trace).then(|| Span {
        trace_id: intended.trace.0.into(),
        span_id: fastrand::u64(1..).to_be_bytes().into(),
        parent_span_id: intended.span.0.into(),
        name: format!("misplaced {}", name(&call.request)),
        kind: SpanKind::Internal.into(),
        start_time_unix_nano: call.start.0,
        end_time_unix_nano: (call.start + call.duration).0,
        attributes: attributes.0,
        links: went.map(link).into_iter().collect(),
        flags: SAMPLED.into(),
        ..Default::default()
    })
}

fn name(request: &Request) -> String {
    request.tool.as_ref().map_or(request.method.to_string(), |tool| format!("{} {tool}", request.method))
}

fn traceparent(parent: Parent) -> String {
    Context::of(parent).traceparent().into_owned()
}

fn link(to: Parent) -> Link {
    Link { trace_id: to.trace.0.into(), span_id: to.span.0.into(), ..Default::default() }
}

fn call_attributes(call: &Call) -> Attributes {
    let request = &call.request;
    let (method, task) = match call.protocol {
        Protocol::A2a => ("a2a.method.name", "a2a.task.id"),
        _ => ("mcp.method.name", "mcp.task.id"),
    };
    let is_rpc = |failure: &Failure| matches!(failure, Failure::JsonRpc(_) | Failure::Grpc(_));
    let sender = if call.direction == Direction::ToServer { &call.client_place } else { &call.server_place };
    let transport = if call.transport == Transport::Stdio { "pipe" } else { "tcp" };
    Attributes::default()
        .text(method, &request.method)
        .some(task, call.task_id.as_ref())
        .some("a2a.message.id", request.message_id.as_ref())
        .some("jsonrpc.request.id", request.id.as_ref())
        .some("gen_ai.tool.name", request.tool.as_ref())
        .some("gen_ai.operation.name", request.tool.as_ref().map(|_| "execute_tool"))
        .some("error.type", (call.outcome == Outcome::Error).then(|| error_type(call.failure)))
        .some("rpc.response.status_code", call.failure.filter(is_rpc).map(|it| error_type(Some(it))))
        .text("network.transport", transport)
        .some("server.address", call.server_address.map(|address| address.ip()))
        .number("server.port", call.server_address.map(|address| address.port()))
        .some("correlation.client_service", call.client_service.as_ref())
        .some("correlation.server_service", call.server_service.as_ref())
        .some("correlation.server_workload", call.server_place.as_ref().and_then(|place| place.workload()))
        .some("correlation.target", call.target())
        .number("process.pid", call.sender())
        .place(sender.as_deref())
        .identity(call.key, request)
}

/// As OpenTelemetry's conventions spell it.
fn error_type(failure: Option<Failure>) -> String {
    match failure {
        Some(Failure::Tool) => "tool_error".into(),
        Some(Failure::JsonRpc(code)) => code.to_string(),
        Some(Failure::Http(status)) => status.to_string(),
        Some(Failure::Grpc(status)) => status.to_string(),
        None => "_OTHER".into(),
    }
}

/// What the gate adds to one of the application's spans.
pub fn span_marks(marks: &Marks) -> Vec<KeyValue> {
    let (suspicion, call) = (marks.suspicion.as_ref(), marks.call.as_ref());
    let received = suspicion.and_then(|suspicion| suspicion.context.as_ref().or(call?.1.context()));
    let attributes = (suspicion.into_iter().fold(Attributes::default(), Attributes::suspicion))
        .some(
            "correlation.received_traceparent",
            received.or(marks.parent.as_ref()).map(|it| it.traceparent()),
        )
        .some("correlation.lifecycle", marks.lifecycle.as_ref().map(wording::lifecycle));
    call.into_iter().fold(attributes, |attributes, (key, request)| attributes.identity(*key, request)).0
}

#[derive(Default)]
struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn suspicion(self, suspicion: &Suspicion) -> Self {
        self.flag("correlation.suspect", true)
            .some("correlation.reason", suspicion.rules.first().map(|rule| rule.name()))
            .text("correlation.level", suspicion.level.name())
            .some("correlation.intended_traceparent", suspicion.intended.map(traceparent))
            .flag("correlation.quarantined", suspicion.is_quarantined)
    }

    fn place(self, place: Option<&Place>) -> Self {
        let Some(place) = place else { return self };
        let names = place.names.borrow();
        // The kinds that OpenTelemetry's conventions have an attribute for.
        let kinds = ["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "ReplicaSet"];
        let kind = names.workload_kind.as_deref().filter(|kind| kinds.contains(kind));
        let by_kind = format!("k8s.{}.name", kind.unwrap_or_default().to_lowercase());
        self.some("container.id", place.container_id.as_ref())
            .some("k8s.pod.uid", place.pod_uid.as_ref())
            .some("k8s.namespace.name", names.namespace.as_ref())
            .some("k8s.pod.name", names.pod.as_ref())
            .some("k8s.container.name", names.container.as_ref())
            .some(&by_kind, kind.and(names.workload.as_ref()))
            .some("correlation.workload", names.workload.as_ref())
    }

    /// The identity that the call has on the wire, and the number in its key.
    fn identity(self, key: CallId, request: &Request) -> Self {
        let by_id = || request.id.as_ref().map(ToString::to_string);
        self.some("correlation.call_id", request.message_id.as_ref().map(ToString::to_string).or_else(by_id))
            .number("correlation.sequence", Some(key.0 as i64))
    }

    fn text(self, key: &str, value: impl ToString) -> Self {
        self.some(key, Some(value))
    }

    fn some(self, key: &str, value: Option<impl ToString>) -> Self {
        self.with(key, value.map(|value| Value::StringValue(value.to_string())))
    }

    fn number(self, key: &str, value: Option<impl Into<i64>>) -> Self {
        self.with(key, value.map(|value| Value::IntValue(value.into())))
    }

    /// True, or absent.
    fn flag(self, key: &str, is_set: bool) -> Self {
        self.with(key, is_set.then_some(Value::BoolValue(true)))
    }

    fn with(mut self, key: &str, value: Option<Value>) -> Self {
        let value = value.map(|value| AnyValue { value: Some(value) });
        self.0.extend(value.map(|value| KeyValue {
            key: key.into(),
            value: Some(value),
            ..Default::default()
        }));
        self
    }
}
