use compact_str::ToCompactString;

use super::relatives::could_have_called;
use crate::{
    model::{Call, World},
    record::{Level, Rule},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    wire::{CallName, Request, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "a span names one call and has the context of another",
    help: "keep each call's context with the call, not in a variable that concurrent calls share",
    example: "A client makes two tool calls in parallel, and each call writes its `traceparent` into the \
        client's shared default headers. The second call overwrites the value before the first call is sent. \
        The server's span for the first call then appears under the client span of the second.",
    finds: "A span says which call it is for in `jsonrpc.request.id` or `a2a.message.id`. This rule finds \
        spans whose place in the trace contradicts that id.\n\n\
        Confirmed in either of these cases:\n\n\
        - Two calls each have a client span, and the captured traffic shows that one call carried the span \
        id of the other call's span.\n\
        - A server span is the child of one call's client span, but names another call that has a client \
        span of its own. The spans also agree on the session id or the message id, or the server span and \
        its parent name different tools.\n\n\
        The second case is only suspected if the spans have no such session id, message id or tool names.",
    matters: "One call's time and errors are shown under another call. Both parts of the trace look \
        complete.",
    fix: "Inject the context inside the call's own span, into the `_meta` or the headers of that one \
        request. Do not use shared default headers or a \"current request\" field, because the next \
        concurrent call overwrites them.",
    legitimate: "A gateway that renumbers requests and records no span can look the same when calls overlap, \
        so that stays suspected. A retry under the same client span is not reported. Neither is a service \
        that passes the context it received on to calls of other tools.",
};

pub fn check<'a>(case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
    let name = span.operation_name()?;
    match span.kind {
        SpanKind::Client => of_caller(case, span, &name),
        // Where the wire knows the call, the callee has been checked against that.
        SpanKind::Server if case.world.calls_served_by(span).next().is_none() => {
            of_callee(case.world, span, &name)
        }
        _ => None,
    }
}

/// `span` is the own span of a call that went out with another's id.
fn of_caller<'a>(case: &Case<'a>, span: &'a Span, name: &CallName) -> Option<Violation<'a>> {
    let (world, exporter) = (case.world, span.exporter?);
    if world.calls_carrying(span.id).any(|call| is_named(&call.request, name)) {
        return None;
    }
    let is_own = |call: &&Call| {
        call.sender.is_some_and(|sender| sender.pid == exporter)
            && (span.start..=span.end).contains(&call.began)
            && span.labels().tool.as_ref().is_none_or(|tool| Some(tool) == call.request.tool.as_ref())
    };
    let (call, carried) = world.calls_named(name, span.end).filter(is_own).find_map(|call| {
        let carried = world.forest.get(call.request.carriers().next()?.0)?;
        let is_of_another = carried.kind == SpanKind::Client
            && carried.shares_process_with(span)
            && carried.call_name().is_some_and(|other| other != *name);
        is_of_another.then_some((call, carried))
    })?;
    // Where a wire rule has blamed the call, that is the cause.
    if case.findings.is_suspect(call) {
        return None;
    }
    let message = "a call went out with the span id of another call";
    let violation =
        Violation::new(Rule::CallIdentityMismatch, Level::Confirmed, Subject::maker_of(span), message);
    Some(
        violation
            .span(span)
            .about(call)
            .intended(Some(span.id))
            .seen(call)
            .fact("its own", span)
            .fact("carried", carried),
    )
}

fn of_callee<'a>(World { forest, .. }: &'a World, span: &'a Span, name: &CallName) -> Option<Violation<'a>> {
    let parent = forest.parent(span).filter(|parent| parent.kind == SpanKind::Client)?;
    let other = parent.call_name().filter(|other| other != name)?;
    let (named, given) = (span.labels(), parent.labels());
    let is_same_session = named.session.zip(given.session).map(|(named, given)| named == given);
    // Without the call's own client span, it looks just like a retry, or a gateway that renumbers.
    let own =
        forest.of_call(name).find(|own| own.shares_process_with(parent) && could_have_called(own, span))?;
    let is_alike =
        std::mem::discriminant(name) == std::mem::discriminant(&other) && named.method == given.method;
    if is_same_session == Some(false) || !is_alike {
        return None;
    }
    let is_other_tool =
        named.tool.as_ref().zip(given.tool.as_ref()).is_some_and(|(named, given)| named != given);
    let level = Level::confirmed_if(is_same_session.is_some() || is_other_tool || named.message_id.is_some());
    let message = "a callee's span is under the client span of another call";
    let violation = Violation::new(Rule::CallIdentityMismatch, level, Subject::maker_of(parent), message)
        .span(span)
        .intended(Some(own.id))
        .fact("callee", span)
        .fact("its parent", parent)
        .fact("its caller", own)
        .doubt("a gateway renumbered the call; mcp.session.id on both would settle it");
    Some(violation)
}

fn is_named(request: &Request, name: &CallName) -> bool {
    match name {
        CallName::Message(id) => request.message_id.as_deref() == Some(id),
        CallName::Request { id, .. } => request.id.as_ref().is_some_and(|own| own.to_compact_string() == id),
    }
}
