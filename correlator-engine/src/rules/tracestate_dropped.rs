use super::{Account, Case, Charge, Claimed, Rule, Subject, Text, hop, shown, wording::state};
use crate::{model::Call, record::Level, wire::Context};

pub const TEXT: Text = Text {
    summary: "a trace loses all its `tracestate` at a hop or a reconnect",
    help: "forward tracestate wherever traceparent is forwarded",
    finds: "Suspected: a process serves a request that has a `tracestate`, and sends an operation in that trace \
        with none. Or it sent one on a session that has ended, and sends none on the session that replaces \
        it.\n\nConfirmed: the same, with the `traceparent` unchanged.\n\nA plain HTTP request with a `traceparent` \
        counts as an operation here. Under `--strict`, any difference across a reconnect is confirmed.",
    matters: "`tracestate` holds sampling thresholds and vendors' routing. Everything downstream is sampled, counted \
        or routed without them.",
    fix: "Copy both values, or use a propagator, which does. Check the header allow-lists of proxies, and code that \
        rebuilds a context from its ids alone.",
    legitimate: "A hop that traces may delete members, and deleting the last one looks the same; that stays \
        suspected. Adding, updating, deleting or truncating some members, and restarting the trace, are not \
        reported.",
};

pub fn sent(case: &mut Case, call: &Call) -> Option<Claimed> {
    let sent = call.request.carriers().next()?.1;
    let at_hop = hop::mildest(case, call, |inbound, sent| Some((loss(inbound, sent)?, "at a hop")));
    let (level, place, before) = at_hop.or_else(|| across_reconnect(case, call, sent))?;
    let charge = Charge::new(Rule::TracestateDropped, level, Subject::sender_of(call));
    case.charge(charge.call(call), || {
        let verb = if sent.has_state() { "changes" } else { "is dropped" };
        Account::new(format_args!("tracestate {verb} {place}"))
            .with("before", format_args!("{}  {}", before.traceparent, state(before)))
            .with("seen", format_args!("{}  {}  {}", sent.traceparent, state(sent), shown(call)))
            .house_rule(
                level == Level::Confirmed && loss(before, sent) != Some(level),
                "tracestate must be identical across a reconnect",
            )
            .doubt(level == Level::Suspected, "each member was deleted on purpose")
    })
}

fn across_reconnect<'a>(
    case: &Case<'a>,
    call: &Call,
    sent: &Context,
) -> Option<(Level, &'static str, &'a Context)> {
    let before = &*case.world.before_reconnect(call, sent.trace()?)?.context;
    let used = case.world.trace_use(call.sender?, sent.trace()?)?;
    if used.is_mixed || used.received_without_state || case.world.sender(call)?.had_recent_gap(case.world.now)
    {
        return None;
    }
    let is_house_rule = case.strict && !before.has_same_state(sent);
    let level = if is_house_rule { Level::Confirmed } else { loss(before, sent)? };
    Some((level, "across a reconnect", before))
}

fn loss(before: &Context, after: &Context) -> Option<Level> {
    let level = if before.has_same_traceparent(after) { Level::Confirmed } else { Level::Suspected };
    (before.has_state() && after.lacks_state()).then_some(level)
}
