use smallvec::SmallVec;

use super::{
    fanout_mismatch,
    relatives::{could_have_called, has_callee, is_answered_by},
};
use crate::{
    model::{Call, StoredSpan, World},
    record::{Level, Rule, Value},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    table::Attached,
    wire::{Format, LATE_WRITE, Parent, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "a callee's span does not continue the context that its call carried",
    help: "extract the context from each request, and start the server's span under it",
    example: "A client sends a tool call with a correct `traceparent` in `_meta`. The server never extracts \
        it, and starts a root span for the call. The client's trace ends at the call, and the server's work \
        is in a separate trace.",
    finds: "Confirmed when the server's span for a call neither descends from a parent id that the call \
        carried, nor links to the call's trace. correlator matches a span to its call by process and time, \
        and by either the method and JSON-RPC id or the A2A message id.\n\n\
        Only suspected in any of these cases:\n\n\
        - correlator did not see the call arrive in the process that exported the span.\n\
        - The span starts a new trace for a caller on another host, and nothing is known about that caller. \
        The server may be a public entry point that restarts traces on purpose.\n\
        - The span has no request or message id. Its parent is wrong for every call that fits its name or \
        attributes and that its process was serving when the span began.\n\
        - correlator sees only spans and no traffic. A client span has no server span under it, and a server \
        span for the same call, within the client span's time, is in another trace.",
    matters: "The context arrived and was thrown away. The caller's trace ends at the call, and the server's \
        work stands alone or under an unrelated span.",
    fix: "For each request, extract the context from `_meta`, or else from the HTTP headers, and start the \
        server's span under it. Some SDKs do this for you, such as Python's `mcp` 2.x. A server that \
        restarts traces on purpose should add a span link to the context that it received.",
    legitimate: "The server's span may descend from the context in `_meta` or from the context in the \
        header, with any number of spans in between. A new trace with a link is not reported, and neither is \
        a span whose ancestors correlator has not seen.",
};

/// Client spans whose callee seemed to be elsewhere, with the finding that rests on that.
#[derive(Default)]
pub struct Callees(Attached<StoredSpan, Box<(Rule, Subject)>>);

impl Callees {
    pub fn check<'a>(&mut self, case: &Case<'a>, span: &'a Span) -> Option<Violation<'a>> {
        let calls: SmallVec<[_; 1]> = case.world.calls_served_by(span).collect();
        match span.call_name() {
            None => by_fit(case.world, span),
            Some(_) if calls.is_empty() => self.by_spans_alone(case.world, span),
            Some(_) => by_wire(case.world, span, &calls),
        }
    }

    /// The true callee has come after all, so the other span was of another client's call.
    pub fn clear_caller(&mut self, case: &mut Case, span: &Span) {
        if span.kind != SpanKind::Server || self.0.is_empty() {
            return;
        }
        let forest = &case.world.forest;
        let namesakes = span.call_name().into_iter().flat_map(|name| forest.of_call(&name));
        for caller in forest.lineage(span).chain(namesakes.filter(|caller| is_answered_by(caller, span))) {
            if let Some(finding) = forest.handle(caller.id).and_then(|caller| self.0.take(caller)) {
                case.findings.discount(finding.0, finding.1, 1);
            }
        }
    }

    fn by_spans_alone<'a>(&mut self, world: &'a World, span: &'a Span) -> Option<Violation<'a>> {
        let (forest, name) = (&world.forest, span.callee_name()?);
        let mut callers = forest.of_call(&name).filter(|caller| could_have_called(caller, span));
        let caller =
            callers.next().filter(|caller| callers.next().is_none() && caller.id.trace != span.id.trace)?;
        // A call has one callee, so a second stray is no further evidence.
        let handle = forest.handle(caller.id).filter(|&caller| self.0.get(caller).is_none())?;
        // A parent that has not come may be the true caller's span.
        let is_adrift = forest.lineage(span).last()?.parent.is_none()
            && forest.lineage(span).all(|it| it.shares_process_with(span));
        if !is_adrift || is_linked(world, span, &[caller.id]) || has_callee(world, caller) {
            return None;
        }
        let alone = || {
            let message = "a callee's span is outside its caller's trace";
            Violation::new(Rule::MisparentedSpan, Level::Suspected, Subject::maker_of(span), message)
        };
        let violation = fanout_mismatch::check(world, caller)
            .unwrap_or_else(alone)
            .span(span)
            .intended(Some(caller.id))
            .fact("caller", caller)
            .fact("callee", span)
            .doubt("another client made the same call at that moment; `run` or `watch` would settle it");
        self.0.insert(handle, (violation.rule, violation.subject).into());
        Some(violation)
    }
}

/// For a span with no id. Of several that are for one call, the outermost speaks, unless one of them has the id.
fn by_fit<'a>(world: &'a World, span: &'a Span) -> Option<Violation<'a>> {
    let calls = world.calls_fitting(span);
    let is_labelled = |it: &Span| it.may_be_of_operation();
    let mut above = world.forest.lineage(span).skip(1).take_while(|it| it.shares_process_with(span));
    if calls.is_empty()
        || above.any(is_labelled)
        || world
            .forest
            .close_below(span.id)
            .any(|it| it.callee_name().is_some() && it.shares_process_with(span))
    {
        return None;
    }
    by_wire(world, span, &calls)
}

/// Where several calls fit the span, it must be wrong for each.
fn by_wire<'a>(world: &'a World, span: &'a Span, calls: &[&'a Call]) -> Option<Violation<'a>> {
    let received: SmallVec<[_; 2]> =
        calls.iter().flat_map(|call| call.request.offers()).map(|(parent, _)| parent).collect();
    let is_received =
        |own: Parent| received.iter().any(|it| it.span == own.span && own.trace.continues(it.trace));
    let is_binding = |call: &Call| match world.exporter(span) {
        Some(process) => process.is_bound_by(&call.request),
        None => call.request.offers().any(|(_, context)| !context.may_be_front_ends()),
    };
    if !calls.iter().all(|call| is_binding(call))
        || world.forest.lineage(span).filter_map(Span::parent).any(is_received)
        || !is_ancestry_known(world, span, &received)
        || is_linked(world, span, &received)
        || world.may_lack_call_of(span)
    {
        return None;
    }
    let seen_arriving = calls.iter().find(|call| is_received_by(call, span));
    let call = *seen_arriving.or(calls.first())?;
    // A public edge may refuse the contexts of strangers.
    let may_be_edge = call.sender.is_none()
        && (call.address().is_some_and(|address| !address.ip().is_loopback())
            || call.request.offers().all(|(_, context)| context.format != Format::W3c))
        && world
            .forest
            .lineage(span)
            .last()
            .is_some_and(|root| root.parent.is_none() && call.began <= root.start + LATE_WRITE)
        && received.iter().all(|&caller| world.forest.get(caller).is_none());
    let (level, message) = (
        Level::confirmed_if(seen_arriving.is_some() && !may_be_edge && span.call_name().is_some()),
        "a callee's span does not continue the context that its call carried",
    );
    let violation = Violation::new(Rule::MisparentedSpan, level, Subject::maker_of(span), message)
        .span(span)
        .about(call)
        .intended(call.request.carriers().next().map(|(parent, _)| parent))
        .carried("call", call, call.request.context())
        .fact("callee", span)
        .fact("its parent", span.parent.map_or("none: it is a root".into(), Value::from))
        .doubt(match seen_arriving {
            _ if span.call_name().is_none() => {
                "the span is for other work; the call's id on it would settle it"
            }
            Some(_) => "this is a public edge that starts a trace for each request; a link would settle it",
            None => "a hop on the way changed the context; observing the callee would settle it",
        });
    Some(violation)
}

/// Whether no span that is yet to come could lead up to a received parent, or link to one.
fn is_ancestry_known(world: &World, span: &Span, received: &[Parent]) -> bool {
    let is_in_another_trace = received.iter().all(|it| !span.id.trace.continues(it.trace));
    world.forest.lineage(span).any(|above| {
        above.parent().is_none_or(|parent| {
            (above.has_remote_parent && is_in_another_trace)
                || world.calls_carrying(parent).any(|call| is_received_by(call, span))
        })
    })
}

fn is_received_by(call: &Call, span: &Span) -> bool {
    call.receiver.is_some_and(|receiver| Some(receiver.pid) == span.exporter)
}

fn is_linked(world: &World, span: &Span, received: &[Parent]) -> bool {
    world.forest.lineage(span).any(|above| {
        above.has_unknown_links
            || above.links.iter().any(|link| received.iter().any(|it| it.trace == link.trace))
    })
}
