//! A finding's typed phrases as text. They hold names from the wire, so each output still escapes them.

use std::fmt::{self, Display};

use super::defects::Defect;
use correlator_engine::{
    record::{Finding, Label, Lifecycle, Phrase, Value},
    wire::{Format, Language, Span},
};

pub fn label(label: Label) -> &'static str {
    match label {
        Label::Fact(part) => part,
        Label::Witness => "witness",
        Label::Doubt => "unless",
        Label::HouseRule => "--strict",
        Label::Config => "--config",
    }
}

/// Each line of evidence, with its label.
pub fn evidence(finding: &Finding) -> impl Iterator<Item = (&'static str, String)> {
    finding.evidence.iter().map(|it| (label(it.label), text(&it.phrase)))
}

pub fn text(phrase: &Phrase) -> String {
    let pieces = fmt::from_fn(|f| {
        let mut values = phrase.values.iter();
        for words in phrase.template.split("{}") {
            f.write_str(words)?;
            values.next().map_or(Ok(()), |value| write_value(f, value))?;
        }
        Ok(())
    });
    pieces.to_string()
}

pub fn lifecycle(lifecycle: &Lifecycle) -> String {
    match lifecycle {
        Lifecycle::Session(session) => session.to_string(),
        Lifecycle::Task(id) => format!("task {id}"),
        Lifecycle::RoundTrip(Some(first)) => format!("the round trip of {first}"),
        Lifecycle::RoundTrip(None) => "a round trip".into(),
        Lifecycle::Call(call) => call.to_string(),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn service(finding: &Finding) -> &str {
    let name = finding.identity.service.as_deref().or(finding.program.as_deref());
    name.unwrap_or(if finding.pid.is_some() { "a process" } else { "a process that is not observed" })
}

/// The service at fault and the server of the calls, which may be that service itself.
pub fn parties(finding: &Finding) -> String {
    // Only a workload that is in the fingerprint is that of all occurrences.
    let workload = finding.identity.workload.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    format!("{}{workload}{}", service(finding), server_clause(finding))
}

/// The same for one occurrence, with its process and its session or task.
pub fn culprit(finding: &Finding) -> String {
    let program = finding.program.as_deref().filter(|&program| program != service(finding));
    let pieces = [
        Some(service(finding).into()),
        finding.pid.map(|pid| program.map_or(format!(" (pid {pid})"), |it| format!(" ({it}, pid {pid})"))),
        finding.place.as_deref().and_then(place).map(|place| format!(" in {place}")),
        finding.host.as_ref().map(|host| format!(" on {host}")),
        Some(server_clause(finding)),
        finding.lifecycle.as_ref().map(|it| format!(", {}", lifecycle(it))),
    ];
    pieces.into_iter().flatten().collect()
}

/// Such as `container main of pod agents/planner-0`.
fn place(place: &correlator_engine::wire::Place) -> Option<String> {
    let names = place.names.borrow();
    let pod =
        names.namespace.as_ref().zip(names.pod.as_ref()).map(|(space, pod)| format!("pod {space}/{pod}"));
    let id = place.container_id.as_ref().filter(|_| pod.is_none()).map(|id| format!("{id:.12}"));
    match (names.container.clone().or(id), pod) {
        (Some(container), Some(pod)) => Some(format!("container {container} of {pod}")),
        (container, pod) => pod.or_else(|| Some(format!("container {}", container?))),
    }
}

fn server_clause(finding: &Finding) -> String {
    match &finding.identity.servers[..] {
        [] => String::new(),
        [only] if only == service(finding) => String::new(),
        [only] => format!(", server {only}"),
        few @ [_, _] => format!(", servers {}", few.join(" and ")),
        [first, rest @ ..] => format!(", servers {first} and {} more", rest.len()),
    }
}

/// Such as `40 calls in 10 occurrences`.
pub fn size(defect: &Defect) -> String {
    let (count, occurrences) =
        (counted(defect.count, defect.sample.rule.unit()), counted(defect.occurrences, "occurrence"));
    match (defect.count, defect.occurrences) {
        (0, _) => occurrences,
        (_, 1) => count,
        _ => format!("{count} in {occurrences}"),
    }
}

pub fn extent(defect: &Defect) -> String {
    let who = if defect.occurrences == 1 { culprit(&defect.sample) } else { parties(&defect.sample) };
    format!("{} from {who}", size(defect))
}

/// That in which the examples are written.
pub fn language(language: Language) -> &'static str {
    match language {
        Language::Python => "Python",
        Language::Node => "TypeScript",
    }
}

fn write_value(f: &mut fmt::Formatter, value: &Value) -> fmt::Result {
    match value {
        Value::Words(words) => words.fmt(f),
        Value::Name(name) => name.fmt(f),
        Value::Number(number) => number.fmt(f),
        Value::Duration(duration) => write!(f, "{duration:.1?}"),
        Value::Trace(trace) => trace.fmt(f),
        Value::SpanId(span) => span.fmt(f),
        Value::CallId(call) => call.fmt(f),
        Value::Session(session) => session.fmt(f),
        Value::Lifecycle(owner) => lifecycle(owner).fmt(f),
        Value::Call { id, request, server } => {
            request.method.fmt(f)?;
            request.tool.iter().try_for_each(|tool| write!(f, " {tool}"))?;
            if request.has_record() {
                write!(f, " ({id})")?;
            }
            server.iter().try_for_each(|address| write!(f, " to {address}"))
        }
        Value::Traceparent(Some(context)) if context.format == Format::W3c => context.traceparent().fmt(f),
        // Datadog's users search by the decimal id.
        Value::Traceparent(Some(context))
            if let (Format::Datadog, Some(trace)) = (context.format, context.trace()) =>
        {
            write!(
                f,
                "{} (from x-datadog-trace-id {})",
                context.traceparent(),
                u128::from_be_bytes(trace.0) as u64
            )
        }
        Value::Traceparent(Some(context)) => {
            write!(f, "{} (from {})", context.traceparent(), context.format.field())
        }
        Value::Traceparent(None) => f.write_str("no context"),
        Value::Tracestate(context) => match &context.tracestate {
            Some(state) if context.has_state() => write!(f, "tracestate {state}"),
            _ => f.write_str("no tracestate"),
        },
        Value::Span(span) => write_span(f, span),
        Value::Process { pid, name } => {
            write!(f, "{} (pid {pid})", name.as_deref().unwrap_or("process"))
        }
    }
}

fn write_span(f: &mut fmt::Formatter, span: &Span) -> fmt::Result {
    let labels = span.labels();
    write!(f, "span {}-{}", span.id.trace, span.id.span)?;
    let words = labels.method.iter().map(|(.., method)| method).chain(&labels.tool);
    words.zip(["  ", " "]).try_for_each(|(word, space)| write!(f, "{space}{word}"))?;
    let id = labels.message_id.as_ref().or(labels.request_id.as_ref());
    id.iter().try_for_each(|id| write!(f, " (id {id})"))
}
