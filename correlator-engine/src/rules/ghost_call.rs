use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    values::named,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, EndedOpener, Refusal, Session},
    record::{Level, Lifecycle, Phrase, Rule, phrase},
    table::{Ledger, Table},
    wire::{Failure, Flow, SessionId},
};

pub const TEXT: Text = Text {
    summary: "a call runs under a session that has ended",
    help: "take a fresh context for each call, and open a new session when the server refuses the old one",
    example: "A client saves the `traceparent` of its `initialize` request, and puts it on every call. The \
        server restarts, and the client opens a new session but keeps the saved value. Its new calls appear \
        under the span of a session that has ended.",
    finds: "A call uses the context or the id of an MCP session that has ended. The call is marked as \
        quarantined.\n\n\
        Suspected in either of these cases:\n\n\
        - After a session has ended, an operation has the trace id and parent id of the request that opened \
        the session, and has no `resume_nonce`.\n\
        - A client keeps sending operations under a session id after the server has first refused that \
        id.\n\n\
        A refusal with 404 is clear. A 400 is less so, and so is a JSON-RPC error that calls the session \
        unknown or comes from a restarted server. After such an error, only operations that are refused as \
        well are counted, and the finding is withdrawn if the server serves one.\n\n\
        An operation that repeats the ended session's context is confirmed in either of these cases:\n\n\
        - Exported spans show that the parent id is the span of the opening request itself.\n\
        - The operation goes to a later session with the same server, which was opened under a different \
        span. Until then, the process had given each of its requests in that trace a parent id of its \
        own.\n\n\
        `--strict` also confirms any repeat of that context, and any call after a 404.",
    matters: "The call is filed under a session that was over, so its time and its errors count against work \
        that had already finished.",
    fix: "Drop the cached context and the session id when a session closes. After a 404, or any other \
        refusal of the session, send `initialize` again. If work continues an old session on purpose, send a \
        `resume_nonce` in `_meta` or `baggage`.",
    legitimate: "One span may enclose several sessions, their calls and the clean-up after them. That is \
        suspected at first, and withdrawn when correlator sees the span. These cases are not reported:\n\n\
        - A trace outlives a session, and its calls have new parent ids.\n\
        - The context was passed on from an incoming request or from the environment.\n\
        - The call is the one whose 404 tells the client that its session has expired.",
};

pub fn check<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    under_ended_opener(case, call).or_else(|| after_refusal(case, call))
}

fn under_ended_opener<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let world = case.world;
    let (parent, context, &EndedOpener { session: ended_session, ref opener, ended }) =
        call.request.carriers().find_map(|(parent, context)| {
            let mut hosts =
                world.hosts_from(call.host).filter(|&it| world.clocks.error(it, call.host).is_some());
            Some((parent, context, hosts.find_map(|host| world.sessions.ended_opener(host, parent))?))
        })?;
    let (sender, session) = (world.sender(call), world.session(call)?);
    let has_revived = session.id == ended_session && session.ended.is_none();
    let is_lender = opener.is_borrowed && opener.sender != call.sender;
    let is_given = sender.is_some_and(|sender| {
        world.serving(sender).passes_on(parent)
            || world
                .trace_use(sender.id, parent.trace)
                .is_some_and(|used| opener.call < used.last_served && used.has_borrowed(parent.span))
            || world.is_still_on(sender, opener, parent.trace)
            || sender.environment().is_some_and(|given| given.parent == Some(parent))
    });
    if call.request.has_resume_nonce
        || has_revived
        || is_lender
        || call.began <= ended
        || (is_given && !case.strict)
    {
        return None;
    }
    // A job's clean-up goes out under the job's span too, but so would the opener of a session made for it.
    let is_replacement = session.openers.last().is_some_and(|new| {
        !new.is_stand_in && new.server == opener.server && ended <= new.began && !new.has(parent)
    });
    let spans_each_request = sender.is_some_and(|sender| {
        is_replacement
            && opener.sender == Some(sender.id)
            && world
                .trace_use(sender.id, parent.trace)
                .is_some_and(|used| used.sent >= 2 && !used.has_shared_parent)
            && !world.has_forgotten(sender.id, parent.trace)
            && !sender.had_recent_gap(world.now)
    });
    let is_surely_later = ended + world.clocks.widest_error(call.host) < call.began;
    let level = Level::confirmed_if((spans_each_request || case.strict) && is_surely_later);
    let message = phrase!("a call carries the context that opened {}, which has ended", ended_session);
    let violation = Violation::new(Rule::GhostCall, level, Subject::Session(ended_session), message)
        .context(context)
        .call(call)
        .lifecycle(Lifecycle::Session(ended_session))
        .carried("opener", named(opener.call, &opener.request), Some(context))
        .fact("ended", phrase!("{} before this call began", call.began.since(ended)))
        .carried("seen", call, Some(context))
        .witness(spans_each_request.then_some("every earlier request in this trace had its own parent id"))
        .house_rule_if(
            case.strict && !spans_each_request,
            "work under an ended session must carry a resume_nonce",
        )
        .doubt_if(!is_surely_later, "the call came first, and the hosts' clocks cannot tell")
        .doubt("one span encloses both sessions; a span for each call would settle it");
    Some(violation)
}

fn after_refusal<'a>(case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
    let session = case.world.session(call)?;
    // An observed client is to blame only once it has read the refusal.
    let flow = if call.sender.is_some() { Flow::Read } else { Flow::Write };
    let refused = session.refused.as_ref()?[flow as usize].filter(|&refused| refused < call.began)?;
    let refusal = phrase!("with 404, {} before this call began", call.began.since(refused));
    let violation = on_refused_session(case.suspected_unless_strict(), call, session, refusal)
        .house_rule_if(case.strict, "nothing may be sent on an ended session")
        .doubt("the call was already queued when the refusal came");
    Some(violation)
}

fn on_refused_session<'a>(level: Level, call: &'a Call, session: &Session, refusal: Phrase) -> Violation<'a> {
    let message = phrase!("calls go on under {}, which the server has refused", session.id);
    Violation::new(Rule::GhostCall, level, Subject::Session(session.id), message)
        .call(call)
        .lifecycle(Lifecycle::Session(session.id))
        .fact("refused", refusal)
        .seen(call)
}

/// The sessions that are suspected only for errors which a bad call gets too, and how many calls each has had.
pub struct RefusedSessions(Table<SessionId, u64>);

impl RefusedSessions {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self(Table::new(ledger.recent("refused sessions", MAX_EVIDENCE)))
    }

    pub fn check<'a>(&mut self, case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
        let session = case.world.session(call).filter(|_| call.is_operation())?;
        let Refusal { call: first, ref request, failure, sent, read, .. } = **session.refusal.as_ref()?;
        let known = if call.sender.is_some() { read? } else { sent };
        if call.began <= known || case.findings.has_violated(call, Rule::GhostCall) {
            return None;
        }
        *self.0.touch_or_default(session.id) += 1;
        let how = if matches!(failure, Some(Failure::JsonRpc(_))) { "a JSON-RPC error" } else { "400" };
        let (first, since) = (named(first, request), call.began.since(known));
        let refusal = phrase!("{} with {}, {} before this call began", first, how, since);
        let violation = on_refused_session(Level::Suspected, call, session, refusal)
            .doubt("the server refuses each call for a fault of its own, and still knows the session");
        Some(violation)
    }

    pub fn readmit(&mut self, case: &mut Case, session: &Session) {
        let cleared = self.0.remove(&session.id).unwrap_or_default();
        case.findings.discount(Rule::GhostCall, Subject::Session(session.id), cleared);
    }
}
