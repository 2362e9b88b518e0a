use super::{Account, Case, Charge, Claimed, Rule, Subject, Text, shown, wording::named};
use crate::{model::Call, record::Level, wire::Flow};

pub const TEXT: Text = Text {
    summary: "a call runs under a session that has ended",
    help: "take a fresh context for each call, and open a new session when the server refuses the old one",
    finds: "Suspected: after a session has ended, an operation has its opener's trace id and parent id, and no \
        `resume_nonce`. Or operations go on under an ended session's id after the first refusal.\n\nConfirmed: the \
        first of those, where until then every traced request of that process in the trace had a parent id of its \
        own, and there were at least two.\n\nThe call is marked quarantined.",
    matters: "The call is filed under a session that was over, so its time and its errors count against work that \
        had finished.",
    fix: "Drop cached context and session ids when a session closes. After a 404, send `initialize` again. Work \
        that continues an old session on purpose can say so with a `resume_nonce` in `_meta` or `baggage`.",
    legitimate: "One span may enclose several sessions and all their calls; that stays suspected. It would be \
        confirmed wrongly if the opener and a later call are the only requests with no span of their own. A trace that \
        outlives a session, a context passed on from a request being served or from the environment, and the 404 \
        by which a client learns of an expiry are not reported.",
};

const NONCE: &str = "work under an ended session must carry a resume_nonce";

pub fn sent(case: &mut Case, call: &Call) -> Option<Claimed> {
    under_ended_opener(case, call).or_else(|| after_refusal(case, call))
}

fn under_ended_opener(case: &mut Case, call: &Call) -> Option<Claimed> {
    let world = case.world;
    let mut carriers = call.request.carriers().filter(|_| !call.request.has_resume_nonce);
    let (parent, context, departed) =
        carriers.find_map(|(parent, context)| Some((parent, context, world.departed(call.host, parent)?)))?;
    let (sender, session, opener) = (world.sender(call), world.session(call)?, &departed.opener);
    let has_revived = session.id == departed.session && session.ended.is_none();
    let is_given = sender.is_some_and(|sender| {
        sender.serving.passes_on(parent)
            || sender.is_still_on(opener, parent.trace, world.now)
            || sender.environment().is_some_and(|given| given.parent == Some(parent))
    });
    let is_lender = opener.is_borrowed && opener.sender != call.sender;
    if has_revived || is_lender || call.began <= departed.ended || (is_given && !case.strict) {
        return None;
    }
    let spans_each_request = sender.is_some_and(|sender| {
        let used = world.trace_use(sender.id, parent.trace).filter(|_| opener.sender == Some(sender.id));
        used.is_some_and(|used| used.sent >= 2 && !used.has_shared_parent)
            && !sender.had_recent_gap(world.now)
    });
    let level = if spans_each_request { Level::Confirmed } else { case.suspected_unless_strict() };
    let charge = Charge::new(Rule::GhostCall, level, Subject::Session(departed.session));
    case.charge(charge.context(context).call(call).lifecycle(&departed.session), || {
        Account::new(format_args!(
            "a call carries the context that opened {}, which has ended",
            departed.session
        ))
        .carried("opener", named(opener.call, &opener.request), Some(context))
        .with("ended", format_args!("{:.1?} before this call began", call.began.since(departed.ended)))
        .carried("seen", shown(call), Some(context))
        .with_some(
            "witness",
            spans_each_request.then_some("every earlier request in this trace had its own parent id"),
        )
        .house_rule(level == Level::Confirmed && !spans_each_request, NONCE)
        .doubt(
            level == Level::Suspected,
            "one span encloses both sessions; a span for each call would settle it",
        )
    })
}

fn after_refusal(case: &mut Case, call: &Call) -> Option<Claimed> {
    let session = case.world.session(call)?;
    // An observed client is to blame only once it has read the refusal.
    let refused = session.refused[if call.sender.is_some() { Flow::Read } else { Flow::Write } as usize];
    let refused = refused.filter(|&refused| refused < call.began)?;
    let strict = case.strict;
    let charge = Charge::new(Rule::GhostCall, case.suspected_unless_strict(), Subject::Session(session.id));
    case.charge(charge.call(call).lifecycle(&session.id), || {
        Account::new(format_args!("calls go on under {}, which the server has refused", session.id))
            .with(
                "refused",
                format_args!("with 404, {:.1?} before this call began", call.began.since(refused)),
            )
            .seen(call)
            .house_rule(strict, "nothing may be sent on an ended session")
            .doubt(!strict, "the call was already queued when the refusal came")
    })
}
