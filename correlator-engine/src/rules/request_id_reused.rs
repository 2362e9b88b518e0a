use compact_str::ToCompactString;

use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, QUICKEST_TIMEOUT},
    record::{Level, Lifecycle, Rule, phrase},
    wire::{Direction, Transport},
};

pub const TEXT: Text = Text {
    summary: "two open requests share one JSON-RPC id",
    help: "give each request of a session an id of its own; a gateway must map its clients' ids to new ones",
    example: "A gateway forwards the calls of two clients over one upstream session, and keeps their \
        JSON-RPC ids. Both clients send a call with the id 1 at the same time. The gateway cannot tell the \
        two replies apart, so one client may get the other's result.",
    finds: "Two requests with the same id are open at once, in the same session and direction. Over stdio, \
        this is reported only after the session's first reply, because until then a log of requests looks \
        the same.\n\n\
        The level depends on whether the second request could be a retry, after the client silently gave up \
        on the first:\n\n\
        - A different request within 100 ms of the first is confirmed.\n\
        - A request that comes more than 100 ms later is suspected. It is confirmed if it asks for something \
        else, and either the first HTTP request is still open or both requests are answered.\n\
        - The very same request within 100 ms is suspected, and is confirmed once both are answered.",
    matters: "A reply is matched to its request by the id alone. One caller can get the other's result, \
        while the other caller gets none.",
    fix: "Take ids from one counter for each session. A gateway that sends the calls of several clients over \
        one upstream session must give the calls new ids, and map the replies back.",
    legitimate: "A retry after a timeout stays suspected. A repeated id is not reported in these cases:\n\n\
        - The two requests are in different sessions or directions, or there is no session.\n\
        - The id repeats on each event of an A2A stream, or a resumed stream delivers a request again.\n\
        - The first request has ended with a reply, a cancellation, a redirect, an HTTP error or a broken \
        connection.\n\
        - correlator may have missed the first request's reply, because of a gap in the capture or a reply \
        that it could not match to a request.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let (world, earlier) = (case.world, case.world.calls.open(call.duplicates?)?);
    let mut ends = [earlier.sender, earlier.receiver].into_iter().filter_map(|end| world.processes.get(end?));
    if ends.any(|end| end.had_gap_since(earlier.began)) {
        return None;
    }
    let (session, id) = (world.session(call)?.id, call.request.id.as_ref()?);
    // A client that gives up on an HTTP request closes it.
    let is_awaited = (call.transport, call.direction) == (Transport::Http, Direction::ToServer);
    // The very same request may follow a reply that only its client could read.
    let is_certain = (is_hasty(call, earlier) && !call.request.repeats(&earlier.request))
        || (is_awaited && !may_retry(call, earlier));
    let message =
        phrase!("request id {} is used again while its first use is unanswered", id.to_compact_string());
    let violation = Violation::new(
        Rule::RequestIdReused,
        Level::confirmed_if(is_certain),
        Subject::Session(session),
        message,
    )
    .call(call)
    .lifecycle(Lifecycle::Session(session))
    .fact("open", earlier)
    .fact("seen", call)
    .doubt("the client had given up on the first; a new id for each attempt would settle it");
    Some(violation)
}

pub fn answered(case: &mut Case, call: &Call) {
    if call.duplicates_answered
        && case.findings.has_violated(call, Rule::RequestIdReused)
        && let Some(earlier) = call.duplicates.and_then(|earlier| case.world.calls.get(earlier))
        && let Some(session) =
            case.world.session(call).filter(|_| is_hasty(call, earlier) || !may_retry(call, earlier))
        && case.findings.level(Rule::RequestIdReused, Subject::Session(session.id)) == Some(Level::Suspected)
    {
        let witness = phrase!("{} and {} were both answered, and the second is no retry", earlier, call);
        case.findings.confirm(Rule::RequestIdReused, Subject::Session(session.id), witness);
    }
}

fn is_hasty(call: &Call, earlier: &Call) -> bool {
    call.began < earlier.began + QUICKEST_TIMEOUT
}

/// A retry may have a span of its own.
fn may_retry(call: &Call, earlier: &Call) -> bool {
    let [one, other] = [call, earlier].map(|it| &it.request);
    (&one.method, &one.tool, one.content) == (&other.method, &other.tool, other.content)
        && one.traces().next() == other.traces().next()
}
