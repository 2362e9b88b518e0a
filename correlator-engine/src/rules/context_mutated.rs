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
    summary: "a hop changes a context in a way that W3C Trace Context forbids",
    help: "pass a context on untouched, or make a span and let a propagator write the new one",
    example: "A proxy receives `tracestate: vendor=7,acme=1`, parses it into a sorted map, and forwards \
        `acme=1,vendor=7`. The `traceparent` is unchanged. The services downstream now take `acme` for the \
        last vendor that handled the trace.",
    finds: "correlator compares the context that a process receives with the context that the process sends \
        on in the same trace. A change counts only if the outgoing context differs from that of every \
        request being served in the trace.\n\n\
        Confirmed in any of these cases:\n\n\
        - The sampled flag changes while the parent id stays the same.\n\
        - `tracestate` members whose values are unchanged come in a different order.\n\
        - The last `tracestate` member is cut short.\n\n\
        Suspected in either of these cases:\n\n\
        - `tracestate` changes while `traceparent` stays the same. `--strict` confirms this.\n\
        - A single member moves to the front with its value unchanged, along with a new parent id.",
    matters: "A flipped sampled flag means that only half of the trace is recorded. The order of the members \
        says which vendor wrote last. A member that is cut short is read as a different value.",
    fix: "Forward `traceparent` and `tracestate` exactly as they came, or start a span and let a propagator \
        write both. Keep the members in a list, and not in a map that sorts them. If the header is too long, \
        drop whole members from the right.",
    legitimate: "A proxy that does not trace may add a member, and a vendor may write its own member again \
        with the same value. Both stay suspected.\n\n\
        A sampled flag that changes along with a new parent id is not reported, and neither is clearing the \
        random flag.",
};

const UNDER_SAME_PARENT: &str = "changes tracestate and keeps the parent id";

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let (sent, under_same_parent) = (call.request.carriers().next()?.1, case.suspected_unless_strict());
    let (level, what, inbound) =
        hop::mildest(case, call, |inbound, sent| mutation(inbound, sent, under_same_parent))?;
    let is_house_rule = what == UNDER_SAME_PARENT && level == Level::Confirmed;
    let violation =
        Violation::new(Rule::ContextMutated, level, Subject::sender_of(call), phrase!("a hop {}", what))
            .call(call)
            .fact("received", phrase!("{}  {}", inbound, tracestate(inbound)))
            .fact("seen", phrase!("{}  {}  {}", sent, tracestate(sent), call))
            .house_rule_if(is_house_rule, "nothing may change under an unchanged parent id")
            .doubt("the hop wrote or deleted a member on purpose");
    Some(violation)
}

fn mutation(inbound: &Context, sent: &Context, under_same_parent: Level) -> Option<(Level, &'static str)> {
    let is_same_parent = inbound.parent == sent.parent;
    let is_decided = !inbound.is_undecided && !sent.is_undecided;
    if is_same_parent && is_decided && inbound.is_sampled() != sent.is_sampled() {
        return Some((Level::Confirmed, "flips the sampled flag and keeps the parent id"));
    }
    if !inbound.can_have_state() || !sent.can_have_state() || inbound.has_same_state(sent) {
        return None;
    }
    let (before, after): (Vec<_>, Vec<_>) = (inbound.members().collect(), sent.members().collect());
    let is_in_order = |members: &[(&str, &str)]| {
        let mut rest = before.iter();
        members
            .iter()
            .filter(|member| before.contains(member))
            .all(|member| rest.any(|original| original == member))
    };
    // A member that is updated moves to the front, so a shorter value behind an untouched one is a cut.
    let is_cut = after.split_last().is_some_and(|(&(key, value), ahead)| {
        let is_prefix = |&(own, whole): &(&str, &str)| {
            own == key && whole.len() > value.len() && whole.starts_with(value)
        };
        !before.contains(&(key, value))
            && before.iter().any(is_prefix)
            && ahead.iter().any(|member| before.contains(member))
    });
    if is_cut {
        Some((Level::Confirmed, "cuts a tracestate member short"))
    } else if is_in_order(&after) {
        is_same_parent.then_some((under_same_parent, UNDER_SAME_PARENT))
    } else {
        let moved = after.iter().position(|member| before.contains(member))?;
        let could_be_update = !is_same_parent && is_in_order(&after[moved + 1..]);
        Some((
            if could_be_update { Level::Suspected } else { Level::Confirmed },
            "reorders tracestate members",
        ))
    }
}
