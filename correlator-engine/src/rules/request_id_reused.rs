use compact_str::ToCompactString;

use super::{
    case::Case,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Lifecycle, Rule, phrase},
};

pub const TEXT: Text = Text {
    summary: "two open requests share one JSON-RPC id",
    help: "give each request of a session an id of its own; a gateway must map its clients' ids to new ones",
    finds: "Confirmed: two requests open at once with one id, in one session and direction. Over stdio, this \
        holds from the session's first reply, since a log of requests looks the same until then.",
    matters: "A reply is matched by id alone, so one caller can get the other's result, and the other none.",
    fix: "Draw ids from one counter for each session. A gateway that sends several clients' calls over one \
        upstream session must give them new ids, and map the replies back.",
    legitimate: "Never. An id may repeat in another session, in the other direction, where there is no session, on \
        each event of an A2A stream, and after a reply, a cancellation or a broken connection. None of these is \
        reported.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let earlier = case.world.calls.open(call.duplicates?)?;
    let (session, id) = (case.world.session(call)?.id, call.request.id.as_ref()?);
    let message =
        phrase!("request id {} is used again while its first use is unanswered", id.to_compact_string());
    let violation =
        Violation::new(Rule::RequestIdReused, Level::Confirmed, Subject::Session(session), message);
    Some(violation.call(call).lifecycle(Lifecycle::Session(session)).fact("open", earlier).fact("seen", call))
}
