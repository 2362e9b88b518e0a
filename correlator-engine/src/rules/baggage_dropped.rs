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
    example: "A request reaches an agent with `baggage: tenant=acme`. The agent makes only the extracted \
        span current, and calls a tool. The tool call has the right `traceparent` and no `baggage`, so the \
        tool server cannot tell which tenant it works for.",
    finds: "A notice, given once for each program, when both of these hold:\n\n\
        - Every request that a process is serving in some trace came with `baggage`.\n\
        - The process sends an operation or a plain HTTP or gRPC request in that trace, with a `traceparent` \
        and no `baggage` at all.",
    matters: "The trace stays whole, but the services downstream no longer know the tenant, the user or the \
        experiment that they work for.",
    fix: "Use the global propagator, with `OTEL_PROPAGATORS=tracecontext,baggage`, both to extract and to \
        inject. Make the whole extracted context current, and not only its span. Check that the header \
        allow-lists of your proxies include `baggage`.\n\n\
        If your MCP SDK takes only the parent span from `_meta`, extract and attach the baggage in the tool \
        itself. docs/advisories.md lists the library versions that need this.",
    legitimate: "Baggage should be withheld from a party that is not trusted with it, so requests to public \
        IP addresses are not reported. Removing only some baggage members, or only Sentry's members, is not \
        reported either.",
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
