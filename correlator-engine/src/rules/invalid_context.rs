use std::rc::Rc;

use compact_str::CompactString;

use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule, phrase},
    wire::{Context, Flaw, Protocol},
};

pub const TEXT: Text = Text {
    summary: "a trace context is malformed",
    help: "let an OpenTelemetry propagator write the context, and set the header instead of appending to it",
    example: "A client builds `traceparent` with a format string that prints the ids in upper case. W3C \
        Trace Context allows only lower-case digits. The server ignores the value and starts a new trace, \
        and neither side logs an error.",
    finds: "Confirmed when an MCP or A2A request has any of these, in `_meta` or in its headers:\n\n\
        - A malformed `traceparent` or `tracestate`.\n\
        - Two `traceparent` headers.\n\
        - Malformed ids in any other propagation format.\n\n\
        A malformed value may be a secret that ended up in the wrong field. The finding therefore shows it \
        only if it is a `traceparent` of roughly the right shape. For any other value, the finding gives the \
        type and the length.",
    matters: "A receiver must ignore a bad `traceparent` and start a new trace, so the trace breaks there \
        with no error. A receiver may drop a bad `tracestate` entirely, and the sampling threshold with it.",
    fix: "Let a propagator write the context, instead of formatting it by hand. The usual mistakes are \
        upper-case digits, an id of the wrong length, and the all-zero ids of a span that is not \
        recording.\n\n\
        Two headers usually mean that both the application and an instrumented HTTP client add one. Let only \
        one of them do so.",
    legitimate: "Never. Unknown flags, a future version and spaces around a value are well formed, and are \
        not reported. Neither is a value that names no span where its format allows that, such as a load \
        balancer's `X-Amzn-Trace-Id`.",
};

pub fn check<'a>(&Case { world, .. }: &Case, call: &'a Call) -> Option<Violation<'a>> {
    let request = &call.request;
    let context = request.contexts().find(|context| context.flaw.is_some())?;
    let is_in_meta = request.meta.iter().flat_map(Context::each).any(|it| Rc::ptr_eq(it, context));
    let place = match (is_in_meta, request.protocol) {
        (false, _) => "the header",
        (true, Protocol::A2a) => "`metadata`",
        (true, _) => "`_meta`",
    };
    // A proxy that passes the call on as it came is not at fault, and the call that it got has been counted.
    let is_same =
        |it: &Rc<Context>| (it.traceparent(), &it.tracestate) == (context.traceparent(), &context.tracestate);
    let mut relayed =
        world.sender(call).into_iter().flat_map(|sender| world.serving(sender).all_relayed_by(&call.request));
    if relayed.any(|work| work.request.contexts().any(is_same)) {
        return None;
    }
    let (field, value, cause) = match context.flaw.as_deref()? {
        Flaw::Traceparent(cause) => (context.format.field(), context.traceparent(), &**cause),
        Flaw::Tracestate(cause) => {
            ("tracestate", context.tracestate.as_deref().unwrap_or_default().into(), &**cause)
        }
    };
    let message = phrase!("the {} in {} is malformed: {}", field, place, CompactString::new(cause));
    let violation = Violation::new(Rule::InvalidContext, Level::Confirmed, Subject::sender_of(call), message);
    Some(
        violation
            .context(context)
            .call(call)
            .fact("seen", phrase!("\"{}\"  {}", CompactString::new(value), call)),
    )
}
