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
    example: "",
    finds: "Notice, once for each session: an operation's header and its `_meta` are in different traces. It is \
        withdrawn if that proves to be a stale context, which has a rule of its own.\n\nNotice, once for each client \
        and server: two formats in one carrier are in different traces, such as `traceparent` and Datadog's headers.",
    matters: "HTTP middleware follows the header and the MCP server follows `_meta`, and each tracer follows its own \
        format. So one call is split over two traces.",
    fix: "Send the HTTP request in the context of the call. If the client cannot, leave its HTTP layer \
        uninstrumented and rely on `_meta`. Let one tracer write all formats, and have a proxy remove those that it \
        does not update.",
    legitimate: "OpenTelemetry's conventions for MCP treat the two contexts as independent. Different parent \
        ids in one trace are normal, and not reported. Neither is a trace id that one format has cut to 64 \
        bits, the unsampled header of a load balancer, or that of a Sentry SDK that only reports errors.",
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
