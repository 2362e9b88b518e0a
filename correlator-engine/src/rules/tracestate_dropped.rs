use std::rc::Rc;

use super::{
    case::Case,
    hop,
    text::Text,
    values::tracestate,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule, phrase},
    wire::Context,
};

pub const TEXT: Text = Text {
    summary: "a trace loses all its `tracestate` at a hop or a reconnect",
    help: "forward tracestate wherever traceparent is forwarded",
    example: "A gateway receives a call with a `traceparent` and `tracestate: ot=th:8`. Its header \
        allow-list has only `traceparent`, so it forwards the call without the `tracestate`. The trace stays \
        connected, but the services downstream no longer know its sampling threshold.",
    finds: "Suspected in either of these cases:\n\n\
        - A process serves a request that has a `tracestate`, and sends an operation in that trace with no \
        `tracestate`.\n\
        - A process sent a `tracestate` on a session that has ended, and sends none in that trace on the \
        session that replaces it.\n\n\
        Either case is confirmed if the `traceparent` is unchanged. A plain HTTP request with a \
        `traceparent` counts as an operation here.\n\n\
        `--strict` confirms any change of `tracestate` across a reconnect.",
    matters: "`tracestate` holds sampling thresholds and vendors' routing data. Everything downstream is \
        sampled, counted or routed without them.",
    fix: "Copy `tracestate` wherever you copy `traceparent`, or use a propagator, which handles both. Check \
        the header allow-lists of your proxies, and any code that rebuilds a context from its ids alone.",
    legitimate: "A service that records its own span may delete members. Deleting the last member looks like \
        this fault, and stays suspected. Adding, updating, deleting or truncating only some members is not \
        reported, and neither is restarting the trace.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let sent = call.request.carriers().next()?.1;
    let at_hop = hop::mildest(case, call, |inbound, sent| Some((loss(inbound, sent)?, "at a hop")));
    let (level, place, before) = at_hop.or_else(|| across_reconnect(case, call, sent))?;
    let message = phrase!("tracestate {} {}", if sent.has_state() { "changes" } else { "is dropped" }, place);
    let is_house_rule = level == Level::Confirmed && loss(before, sent) != Some(level);
    let violation = Violation::new(Rule::TracestateDropped, level, Subject::sender_of(call), message)
        .call(call)
        .fact("before", phrase!("{}  {}", before, tracestate(before)))
        .fact("seen", phrase!("{}  {}  {}", sent, tracestate(sent), call))
        .house_rule_if(is_house_rule, "tracestate must be identical across a reconnect")
        .doubt("each member was deleted on purpose");
    Some(violation)
}

fn across_reconnect<'a>(
    case: &Case<'a>,
    call: &Call,
    sent: &Context,
) -> Option<(Level, &'static str, &'a Rc<Context>)> {
    let (world, trace) = (case.world, sent.trace()?);
    let before = &world.before_reconnect(call, trace)?.context;
    let (sender, used) = (world.sender(call)?, world.trace_use(call.sender?, trace)?);
    let is_fully_known = !sender.had_recent_gap(world.now) && !world.has_forgotten(sender.id, trace);
    if used.is_mixed || used.received_without_state || !is_fully_known {
        return None;
    }
    let is_house_rule = case.strict && sent.format == before.format && !before.has_same_state(sent);
    let level = if is_house_rule { Level::Confirmed } else { loss(before, sent)? };
    Some((level, "across a reconnect", before))
}

fn loss(before: &Context, after: &Context) -> Option<Level> {
    (before.has_state() && after.lacks_state())
        .then(|| Level::confirmed_if(before.has_same_traceparent(after)))
}
