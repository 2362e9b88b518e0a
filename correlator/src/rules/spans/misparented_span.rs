use smallvec::SmallVec;

use super::{fanout_mismatch, maker};
use crate::{
    context::Parent,
    model::PastCall,
    record::Level,
    rules::{Account, Case, Charge, Claimed, MAX_EVIDENCE, Rule, Subject, Text, shown},
    span::{Kind, Span},
    table::Table,
    time::LATE_WRITE,
};

pub const TEXT: Text = Text {
    summary: "a callee's span does not continue the context that its call carried",
    help: "extract the context from each request, and start the server's span under it",
    finds: "Confirmed: the callee's span for a call neither descends from a parent id that the call carried, nor \
        links to its trace. A span is matched to its call by its method and JSON-RPC id or its A2A message id, its \
        process and its time.\n\nSuspected, where the wire was not seen: a client span has no callee under it, and \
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
        if span.kind == Kind::Server && !self.0.is_empty() {
            for (rule, subject) in
                case.world.forest.lineage(span).filter_map(|above| self.0.remove(&above.id))
            {
                case.discount(rule, subject);
            }
        }
    }

    fn by_spans_alone(&mut self, case: &mut Case, span: &Span) -> Option<Claimed> {
        let (forest, name) = (&case.world.forest, span.call_name().filter(|_| span.kind == Kind::Server)?);
        let mut callers = forest.of_call(&name).filter(|caller| could_have_called(caller, span));
        let caller =
            callers.next().filter(|caller| callers.next().is_none() && caller.id.trace != span.id.trace)?;
        let top = forest.lineage(span).last()?;
        // A parent that has not come may be the true caller's span.
        let is_adrift = top.parent.is_none() && forest.lineage(span).all(|it| it.shares_process_with(span));
        if !is_adrift || is_linked(case, span, &[caller.id]) || fanout_mismatch::has_callee(case, caller) {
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
    let forest = &case.world.forest;
    let mut own = forest.lineage(span).take_while(|above| above.shares_process_with(span));
    let top = own.try_fold(span, |_, above| {
        above.parent().is_none_or(|it| !received.contains(&it)).then_some(above)
    })?;
    let is_whole = top.parent().is_none_or(|parent| {
        top.has_remote_parent
            || forest.get(parent).is_some()
            || case.world.calls_carrying(parent).next().is_some()
    });
    let descends = forest.lineage(top).any(|above| above.parent().is_some_and(|it| received.contains(&it)));
    // A stateless server may be sent equal ids by others, whose calls fell into a gap.
    let is_blind = case.world.exporter(span).is_some_and(|process| process.had_recent_gap(case.world.now));
    if !is_whole || descends || is_blind || is_linked(case, span, &received) {
        return None;
    }
    let call = calls[0].call;
    let charge = Charge::new(Rule::MisparentedSpan, Level::Confirmed, maker(span));
    case.charge(charge.span(span).about(call).intended(Some(received[0])), || {
        let parent = span.parent().map_or("none: it is a root".into(), |parent| parent.span.to_string());
        Account::new("a callee's span does not continue the context that it received")
            .carried("received", shown(call), call.request.context().map(|context| &**context))
            .with("callee", span)
            .with("its parent", parent)
    })
}

fn is_linked(case: &Case, span: &Span, received: &[Parent]) -> bool {
    case.world.forest.lineage(span).any(|above| {
        above.has_unknown_links
            || above.links.iter().any(|link| received.iter().any(|it| it.trace == link.trace))
    })
}

pub fn could_have_called(caller: &Span, callee: &Span) -> bool {
    let (sent, served) = (caller.labels(), callee.labels());
    caller.kind == Kind::Client
        && sent.tool.as_ref().zip(served.tool.as_ref()).is_none_or(|(sent, served)| sent == served)
        && sent.session.zip(served.session).is_none_or(|(sent, served)| sent == served)
        && caller.start <= callee.start + LATE_WRITE
        && callee.start <= caller.end + LATE_WRITE
}
