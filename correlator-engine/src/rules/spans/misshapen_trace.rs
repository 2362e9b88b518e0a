use crate::{
    model::{Call, ROUNDING, StoredSpan, World},
    record::{Level, Rule},
    rules::{
        case::Case,
        text::Text,
        violation::{Subject, Violation},
    },
    table::{Attached, only},
    wire::{Digest, Role, Span, SpanKind},
};

pub const TEXT: Text = Text {
    summary: "spans are in the right trace, and its tree has the wrong shape",
    help: "make one span for each step of a call, export it, and send its id on in every carrier",
    example: "A gateway records a span for each call, and writes that span's id into the `traceparent` \
        header. It forwards `_meta` unchanged, and the server takes its parent from `_meta`. The server's \
        span then appears beside the gateway's span instead of under it.",
    finds: "A notice, given once for each program and each of these three shapes:\n\n\
        - An intermediary's span is the sibling of the server's span. The intermediary records a span, but \
        forwards the parent id that it received, in the carrier that the server reads.\n\
        - Parent spans are never exported. Two or more spans have parent ids that a process created and did \
        not export, although its enclosing span arrived 20 seconds ago or the process has exited. A parent \
        that arrives later is taken off the count.\n\
        - A call is instrumented twice. One process has two client spans, or two server spans, for the same \
        call.",
    matters: "The backend shows an intermediary beside the work that it waited for, spans with no parent, or \
        each call twice. Service graphs, request rates and the time of each step are then wrong.",
    fix: "Each shape has its own remedy:\n\n\
        - In a gateway, replace the `traceparent` in `_meta` as well as in the header.\n\
        - Send only the ids of spans that are recorded, and let no filter drop a span that has children.\n\
        - If an SDK traces its calls by itself, remove the extra instrumentation around it.",
    legitimate: "These cases are not reported:\n\n\
        - A proxy records no span, and forwards the context unchanged.\n\
        - A client exports nothing, and makes up its ids.\n\
        - A call has a second span because it was retried.\n\
        - A span without the call's id wraps a span that has the id.\n\n\
        A proxy that records a span and cannot rewrite `_meta` does get the notice about siblings. Have its \
        clients send the context in the header only, or suppress the notice.",
};

/// What a program has one notice for.
pub fn subject(case: &Case, shape: &'static str, maker: &Span) -> Subject {
    Subject::Program(Digest(case.findings.hasher.hash_one((shape, maker.resource.digest))))
}

#[derive(Default)]
pub struct Shapes {
    counted: Attached<StoredSpan, ()>,
    /// The spans whose process passed their parent on. It may have exited when the callee's span comes.
    hops: Attached<StoredSpan, ()>,
}

impl Shapes {
    pub fn span_arrived<'a>(&mut self, case: &mut Case<'a>, span: &'a Span) {
        let world = case.world;
        if let Some(handle) = world.forest.handle(span.id).filter(|_| passes_parent_on(world, span)) {
            self.hops.insert(handle, ());
        }
        let was_hop = |hop: &Span| world.forest.handle(hop.id).is_some_and(|it| self.hops.get(it).is_some());
        let passes_on = |hop: &Span| was_hop(hop) || passes_parent_on(world, hop);
        let siblings = hop_and_callee(world, span, passes_on).map(|pair| {
            ("a hop's span is the sibling of its callee's, and not its parent", ["hop", "callee"], pair)
        });
        let twins = twin(world, span).or_else(|| unnamed_twin(world, span)).map(|other| {
            let pair = if (span.start, span.id.span.0) > (other.start, other.id.span.0) {
                [span, other]
            } else {
                [other, span]
            };
            ("one call has two spans in one process", ["seen", "and"], pair)
        });
        for (message, [label, other_label], [own, other]) in siblings.into_iter().chain(twins) {
            if let Some(handle) = world.forest.handle(own.id).filter(|&it| self.counted.get(it).is_none()) {
                self.counted.insert(handle, ());
                let notice =
                    Violation::new(Rule::MisshapenTrace, Level::Notice, subject(case, message, own), message);
                case.findings.report(world, notice.span(own).fact(label, own).fact(other_label, other));
            }
        }
    }
}

fn passes_parent_on(world: &World, hop: &Span) -> bool {
    let used = || world.trace_use(world.exporter(hop)?.id, hop.id.trace);
    hop.parent
        .is_some_and(|parent| used().is_some_and(|used| used.has_borrowed(parent) && used.has_sent(parent)))
}

/// The span may be either, whichever came last.
fn hop_and_callee<'a>(
    world: &'a World,
    span: &'a Span,
    passes_on: impl Fn(&Span) -> bool,
) -> Option<[&'a Span; 2]> {
    let parent = span.parent()?;
    let is_callee_of = |callee: &Span, hop: &Span| {
        callee.kind == SpanKind::Server
            && !callee.shares_process_with(hop)
            && hop.start <= callee.start + ROUNDING
            && callee.start <= hop.end
    };
    if passes_on(span)
        && let Some(callee) = world.forest.children(parent).find(|it| is_callee_of(it, span))
    {
        return Some([span, callee]);
    }
    let mut siblings = (span.kind == SpanKind::Server).then(|| world.forest.children(parent))?;
    Some([siblings.find(|hop| is_callee_of(span, hop) && passes_on(hop))?, span])
}

/// Another span that its process made for the same end of the same call.
fn twin<'a>(world: &'a World, span: &'a Span) -> Option<&'a Span> {
    let name = span.operation_name().filter(|_| span.kind != SpanKind::Other)?;
    let is_alike = |other: &&Span| {
        (other.id.trace, other.kind) == (span.id.trace, span.kind)
            && other.id != span.id
            && other.shares_process_with(span)
            && other.start < span.end
            && span.start < other.end
    };
    // Two sessions can have one id at one time, so only the wire shows that there was one call.
    let is_of_one_call = |other: &&Span| match span.exporter {
        Some(exporter) => {
            let (start, end) = (span.start.min(other.start), span.end.max(other.end));
            let is_during = |call: &&Call| {
                let party = if span.kind == SpanKind::Client { call.sender } else { call.receiver };
                party.is_some_and(|it| it.pid == exporter)
                    && start <= call.ended() + ROUNDING
                    && call.began <= end
            };
            only(world.calls_named(&name, end).filter(is_during)).is_some()
        }
        None => span.labels().session.is_some() && span.labels().session == other.labels().session,
    };
    world.forest.of_call(&name).filter(is_alike).find(is_of_one_call)
}

/// The same for two with no id, which must be siblings, since a framework may wrap a call's span in one of its own.
fn unnamed_twin<'a>(world: &'a World, span: &'a Span) -> Option<&'a Span> {
    let call_of = |span: &'a Span| match span.kind {
        _ if span.role() != Some(Role::Operation) || span.call_name().is_some() => None,
        SpanKind::Client => Some(world.call_sent_in(span)?.id),
        SpanKind::Server => Some(only(world.calls_fitting(span).into_iter())?.id),
        SpanKind::Other => None,
    };
    let (parent, call) = (span.parent()?, call_of(span)?);
    let overlaps = |other: &&Span| other.id != span.id && other.start < span.end && span.start < other.end;
    world
        .forest
        .children(parent)
        .filter(overlaps)
        .find(|other| other.kind == span.kind && call_of(other) == Some(call))
}
