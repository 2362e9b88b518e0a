use std::net::IpAddr;

use super::{
    case::Case,
    hop,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, MAX_CONSULTED},
    record::{Level, Rule},
    wire::Format,
};

pub const TEXT: Text = Text {
    summary: "a hop continues a trace and leaves its `baggage` behind",
    help: "make the baggage of each request current along with its span, and inject both",
    example: "",
    finds: "Notice, once for each program: every request that a process is serving in a trace has `baggage`, and it \
        sends an operation or a plain request in that trace with a `traceparent` and no `baggage` at all.",
    matters: "What lies behind the hop no longer knows the tenant, the user or the experiment that it works for, though \
        the trace is whole.",
    fix: "Use the global propagator, with `OTEL_PROPAGATORS=tracecontext,baggage`, on both sides of the hop. \
        Make the whole extracted context current, and not only its span. Python's `mcp` 2.4.1 takes only the \
        parent span from `_meta`, so a tool must extract and attach the baggage itself. Check the header \
        allow-lists of proxies.",
    legitimate: "Baggage should be withheld from a party that is not trusted with it, so requests to public addresses \
        are not reported. Neither is the removal of some members, or of Sentry's.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let (parent, sent) = call.request.carriers().next().filter(|_| !call.request.has_baggage)?;
    let sender = case.world.sender(call).filter(|sender| sender.is_busy())?;
    let served = || case.world.serving(sender).within(parent.trace).take(MAX_CONSULTED);
    let work = served().next().filter(|_| served().all(|work| work.request.has_baggage))?;
    // Other formats have their own headers for baggage.
    if sent.format != Format::W3c || call.address().is_some_and(|address| is_public(address.ip())) {
        return None;
    }
    hop::mildest(case, call, |_, _| Some((Level::Confirmed, ())))
        .filter(|(level, ..)| *level == Level::Confirmed)?;
    let program = sender.program.as_ref().map(|program| Subject::Program(program.command));
    let subject = program.unwrap_or(Subject::Process(sender.id));
    let message = "a request's baggage is not passed on with its trace";
    Some(
        Violation::new(Rule::BaggageDropped, Level::Notice, subject, message)
            .call(call)
            .serving(Some(work))
            .seen(call),
    )
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => {
            // Clusters also take their addresses from the range for carriers, 100.64.0.0/10.
            let is_shared = matches!(it.octets(), [100, 64..128, ..]);
            !(it.is_loopback() || it.is_private() || it.is_link_local() || is_shared)
        }
        IpAddr::V6(it) => !(it.is_loopback() || it.is_unique_local() || it.is_unicast_link_local()),
    }
}
