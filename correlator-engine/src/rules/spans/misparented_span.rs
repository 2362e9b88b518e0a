use smallvec::SmallVec;

use super::{fanout_mismatch, maker};
use crate::{
    model::PastCall,
    record::{Level, Rule},
    rules::{Account, Case, Charge, Claimed, MAX_EVIDENCE, Subject, Text, shown},
    table::Table,
    wire::{LATE_WRITE, Parent, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "a callee's span does not continue the context that its call carried",
    help: "extract the context from each request, and start the server's span under it",
    finds: "Confirmed: the callee's span for a call neither descends from a parent id that the call carried, nor \
        links to its trace. A span is matched to its call by its method and JSON-RPC id or its A2A message id, its \
        process and its time.\n\nSuspected: the same, where the call was not seen to arrive in the span's process. \
        Or, where the wire was not seen: a client span has no callee under it, and \
        a server span of the same call, within its time, is in another trace.",
    matters: "The context arrived and was thrown away, so the caller's trace ends at the call, and the callee's work \
        stands alone or under something else.",
    fix: "Read `traceparent` from `_meta`, else from the HTTP headers, for each request. Python's `mcp` 2.x does so \
        by itself. A server that restarts traces on purpose should link to the context that it received.",
    legitimate: "Either carrier may be the parent, with any spans between. A restart with a link is not reported, \
        and neither is a span whose ancestors have not been seen.",
};

/// Client spans whose callee seemed to be elsewhere, with the finding that rests on that.
pub struct Strays(Table<Parent, (Rule, Subject)>);

impl Strays {
    pub fn new() -> Self {
        Self(Table::new("strays", MAX_EVIDENCE))
    }

    pub fn judge(&mut self, case: &mut Case, span: &Span) -> Option<Claimed> {
        let calls: SmallVec<[_; 1]> = case.world.calls_served_by(span).collect();
        if calls.is_empty() { self.by_spans_alone(case, span) } else { by_wire(case, span, &calls) }
    }

    /// The true callee has come after all, so the other span was of another client's call.
    pub fn clear_caller(&mut self, case: &mut Case, span: &Span) {
        if span.kind != SpanKind::Server || self.0.is_empty() {
            return;
        }
        let forest = &case.world.forest;
        let namesakes = span.call_name().into_iter().flat_map(|name| forest.of_call(&name));
        for caller in forest.lineage(span).chain(namesakes.filter(|caller| is_answered_by(caller, span))) {
            if let Some((rule, subject)) = self.0.remove(&caller.id) {
                case.discount(rule, subject);
            }
        }
    }

    fn by_spans_alone(&mut self, case: &mut Case, span: &Span) -> Option<Claimed> {
        let (forest, name) =
            (&case.world.forest, span.call_name().filter(|_| span.kind == SpanKind::Server)?);
        let mut callers = forest.of_call(&name).filter(|caller| could_have_called(caller, span));
        let caller =
            callers.next().filter(|caller| callers.next().is_none() && caller.id.trace != span.id.trace)?;
        let top = forest.lineage(span).last()?;
        // A parent that has not come may be the true caller's span.
        let is_adrift = top.parent.is_none() && forest.lineage(span).all(|it| it.shares_process_with(span));
        // A call has one callee, so a second stray is no further evidence.
        if !is_adrift
            || self.0.get(&caller.id).is_some()
            || is_linked(case, span, &[caller.id])
            || fanout_mismatch::has_callee(case, caller)
        {
            return None;
        }
        let (rule, subject, account) = fanout_mismatch::account(case, caller, span).unwrap_or_else(|| {
            let account =
                Account::new("a callee's span is outside its caller's trace").with("caller", caller);
            (Rule::MisparentedSpan, maker(span), account.with("callee", span))
        });
        self.0.insert(caller.id, (rule, subject));
        case.charge(Charge::new(rule, Level::Suspected, subject).span(span).intended(Some(caller.id)), || {
            account.doubt(
                true,
                "another client made the same call at that moment; `run` or `watch` would settle it",
            )
        })
    }
}

/// Where several calls fit the span, it must be wrong for each.
fn by_wire(case: &mut Case, span: &Span, calls: &[PastCall]) -> Option<Claimed> {
    calls.iter().all(|past| past.call.request.carriers().next().is_some()).then_some(())?;
    let received: SmallVec<[_; 2]> =
        calls.iter().flat_map(|past| past.call.request.carriers()).map(|(parent, _)| parent).collect();
    let mut parents = case.world.forest.lineage(span).filter_map(Span::parent);
    if parents.any(|parent| received.contains(&parent))
        || !is_ancestry_known(case, span, &received)
        || is_linked(case, span, &received)
        || case.world.may_lack_call_of(span)
    {
        return None;
    }
    let seen_arriving = calls.iter().find(|past| is_received_by(past, span));
    let level = if seen_arriving.is_some() { Level::Confirmed } else { Level::Suspected };
    let call = seen_arriving.unwrap_or(&calls[0]).call;
    let intended = call.request.carriers().next().map(|(parent, _)| parent);
    let charge = Charge::new(Rule::MisparentedSpan, level, maker(span));
    case.charge(charge.span(span).about(call).intended(intended), || {
        let parent = span.parent().map_or("none: it is a root".into(), |parent| parent.span.to_string());
        Account::new("a callee's span does not continue the context that its call carried")
            .carried("call", shown(call), call.request.context().map(|context| &**context))
            .with("callee", span)
            .with("its parent", parent)
            .doubt(
                level == Level::Suspected,
                "a hop on the way changed the context; observing the callee would settle it",
            )
    })
}

/// Whether no span that is yet to come could lead up to a received parent, or link to one.
fn is_ancestry_known(case: &Case, span: &Span, received: &[Parent]) -> bool {
    let is_in_another_trace = received.iter().all(|it| it.trace != span.id.trace);
    case.world.forest.lineage(span).any(|above| {
        above.parent().is_none_or(|parent| {
            (above.has_remote_parent && is_in_another_trace)
                || case.world.calls_carrying(parent).any(|past| is_received_by(&past, span))
        })
    })
}

fn is_received_by(past: &PastCall, span: &Span) -> bool {
    past.call.receiver.is_some_and(|receiver| Some(receiver.pid) == span.exporter)
}

fn is_linked(case: &Case, span: &Span, received: &[Parent]) -> bool {
    case.world.forest.lineage(span).any(|above| {
        above.has_unknown_links
            || above.links.iter().any(|link| received.iter().any(|it| it.trace == link.trace))
    })
}

/// The spans between the two may not have come.
pub fn is_answered_by(caller: &Span, callee: &Span) -> bool {
    callee.kind == SpanKind::Server && caller.id.trace == callee.id.trace && could_have_called(caller, callee)
}

pub fn could_have_called(caller: &Span, callee: &Span) -> bool {
    let (sent, served) = (caller.labels(), callee.labels());
    caller.kind == SpanKind::Client
        && sent.tool.as_ref().zip(served.tool.as_ref()).is_none_or(|(sent, served)| sent == served)
        && sent.session.zip(served.session).is_none_or(|(sent, served)| sent == served)
        && caller.start <= callee.start + LATE_WRITE
        && callee.start <= caller.end + LATE_WRITE
}
