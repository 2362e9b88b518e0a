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
    example: "",
    finds: "Confirmed: an MCP or A2A request with a malformed `traceparent` or `tracestate`, in `_meta` or \
        in a header, or with two `traceparent` headers. The same holds for the ids of every other format.",
    matters: "A receiver must ignore a bad `traceparent` and start a new trace, so the trace breaks there with no \
        error. A bad `tracestate` may be dropped whole, and its sampling threshold with it.",
    fix: "Use a propagator instead of formatting the value by hand. The usual slips are upper-case digits, \
        an id of the wrong length, and the all-zero ids of a span that is not recording. Two headers mostly \
        mean that both the application and an instrumented HTTP client add one. A `traceparent` that has not \
        even the shape of one, any malformed `tracestate`, and a malformed value of another format are shown \
        only by their type and length, since they may be secrets.",
    legitimate: "Never. Any flags, a future version, and spaces around a value are well formed and not \
        reported. Neither is a value that its format allows to name no span, such as a load balancer's \
        `X-Amzn-Trace-Id`.",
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
