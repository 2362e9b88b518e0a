use std::rc::Rc;

use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule, phrase},
    wire::{Context, TraceId},
};

pub const TEXT: Text = Text {
    summary: "one request names two traces",
    help: "send the same trace in both carriers, or only one of them",
    example: "An MCP client puts the current trace into the `_meta` of a tool call. Its instrumented HTTP \
        client sends the POST from a task with no current span, so it starts another trace for the \
        `traceparent` header. The server's HTTP span and its tool span end up in two different traces.",
    finds: "A notice in each of these cases:\n\n\
        - An operation's HTTP header and its `_meta` name different traces. This is reported once for each \
        session. If one of the two proves to be a stale context, the notice is withdrawn and the rule for \
        that stale context reports it.\n\
        - Two propagation formats in the same carrier name different traces, such as `traceparent` and \
        Datadog's headers. This is reported once for each pair of client and server.",
    matters: "HTTP middleware follows the header, the MCP server follows `_meta`, and each tracer follows \
        its own format. One call is therefore split over two traces.",
    fix: "Send the HTTP request in the same context as the call that it carries. If the client cannot do \
        that, leave its HTTP layer uninstrumented and rely on `_meta`.\n\n\
        If formats disagree, let one tracer write all of them, and have each proxy remove the formats that \
        it does not update.",
    legitimate: "OpenTelemetry's conventions for MCP treat the context in the header and the context in \
        `_meta` as independent, so this is only a notice. These cases are not reported:\n\n\
        - The two contexts have different parent ids in the same trace, which is normal.\n\
        - One format has cut the trace id to 64 bits.\n\
        - The other trace comes from a load balancer's unsampled header, or from a Sentry SDK that only \
        reports errors.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let request = &call.request;
    between_carriers(case, call)
        .or_else(|| request.meta.iter().chain(&request.header).find_map(|it| between_formats(call, it)))
}

fn between_carriers<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let (meta, header) = (call.request.meta.as_ref()?, call.request.header.as_ref()?);
    if !differ(meta.traced_parent()?.trace, header.traced_parent()?.trace) || header.may_be_front_ends() {
        return None;
    }
    let (session, name) = (Subject::Session(case.world.session(call)?.id), call.request.meta_name());
    let message = phrase!("the header and `{}` of a call name different traces", name);
    let violation = Violation::new(Rule::CarrierConflict, Level::Notice, session, message);
    Some(violation.call(call).carried(name, call, Some(meta)).fact("header", header))
}

fn between_formats<'a>(call: &'a Call, first: &'a Rc<Context>) -> Option<Violation<'a>> {
    let trace = first.trace()?;
    let other = first
        .each()
        .skip(1)
        .filter(|it| !it.may_be_front_ends())
        .find(|it| it.trace().is_some_and(|other| differ(trace, other)))?;
    let message = match (first.format.field(), other.format.field()) {
        (one, other) if one == other => phrase!("a call has `{}` twice, in different traces", one),
        (one, other) => phrase!("`{}` and `{}` of a call name different traces", one, other),
    };
    let pair = Subject::Pair(call.sender, call.server);
    let violation = Violation::new(Rule::CarrierConflict, Level::Notice, pair, message);
    Some(violation.call(call).carried("seen", call, Some(first)).fact("and", other))
}

fn differ(one: TraceId, other: TraceId) -> bool {
    !one.continues(other) && !other.continues(one)
}
