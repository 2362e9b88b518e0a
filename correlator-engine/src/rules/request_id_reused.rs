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
    example: "",
    finds: "Confirmed: two requests open at once with one id, in one session and direction. Over stdio, this \
        holds from the session's first reply, since a log of requests looks the same until \
        then.\n\nSuspected: the second comes over 100 ms after the first, so the client may have given up on \
        that without a word. It is confirmed all the same if it asks something else, and either the first \
        one's HTTP request is still open or both are answered. The very same request again within that time \
        is suspected until both are answered.",
    matters: "A reply is matched by id alone, so one caller can get the other's result, and the other none.",
    fix: "Draw ids from one counter for each session. A gateway that sends several clients' calls over one \
        upstream session must give them new ids, and map the replies back.",
    legitimate: "A retry after a timeout stays suspected. An id may repeat in another session, in the other \
        direction, where there is no session, on each event of an A2A stream, and when a resumed stream \
        delivers a request again. It is free after a reply, a cancellation, a redirect, an HTTP error, a \
        broken connection, a gap, and any reply that could not be paired. None of these is reported.",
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
