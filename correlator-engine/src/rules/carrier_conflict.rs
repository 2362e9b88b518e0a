use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule},
};

pub const TEXT: Text = Text {
    summary: "the header and `_meta` name different traces",
    help: "send the same trace in both carriers, or only one of them",
    finds: "Notice, once for each session: an operation's `traceparent` header and its `_meta` are in different \
        traces. It is withdrawn if that proves to be a stale context, which has a rule of its own.",
    matters: "HTTP middleware follows the header and the MCP server follows `_meta`, so one call is split over two \
        traces.",
    fix: "Send the HTTP request in the context of the call. If the client cannot, leave its HTTP layer \
        uninstrumented and rely on `_meta`.",
    legitimate: "OpenTelemetry's conventions for MCP treat the two contexts as independent. Different parent ids in \
        one trace are normal, and not reported.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let (meta, header) = (call.request.meta.as_ref()?, call.request.header.as_ref()?);
    if meta.trace()? == header.trace()? {
        return None;
    }
    let session = Subject::Session(case.world.session(call)?.id);
    let message = "the header and `_meta` of a call name different traces";
    let violation = Violation::new(Rule::CarrierConflict, Level::Notice, session, message);
    Some(violation.call(call).carried("_meta", call, Some(meta)).fact("header", header))
}
