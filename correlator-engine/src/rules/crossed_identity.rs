use smallvec::SmallVec;

use super::{
    case::{Case, MAX_EVIDENCE},
    story,
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Job},
    record::{Level, Rule, phrase},
    table::{Handle, Ledger, Table, push_recent},
    wire::{CredentialKind, Digest},
};

pub const TEXT: Text = Text {
    summary: "a call made for one caller carries another caller's credential or baggage",
    help: "take credentials and baggage from the request being served, and keep none on a shared session or client",
    example: "An agent opens one MCP session with the first user's `Authorization` header, and reuses the \
        session for everyone. A second user asks for their orders. The tool call goes out with the first \
        user's token, and the server returns the first user's orders.",
    finds: "One caller's request causes a call or a plain HTTP request, and that carries a value which only \
        another caller had sent. correlator checks `authorization`, cookies, headers for API keys and \
        tokens, similar keys in `_meta`, and `baggage`. The finding names the header, and never its \
        value.\n\n\
        A caller is identified by the subject of its JSON Web Token. Any other credential is opaque, and \
        counts as a caller by itself.\n\n\
        If the content does not show which request caused a call, correlator takes the request that is being \
        served in the call's trace. If the call has no trace either, several such calls are needed. Each \
        must be tied to a request that waited for the call, sent it from the request's own thread, or \
        supplied its values.\n\n\
        Confirmed in either of these cases:\n\n\
        - The two tokens name different subjects.\n\
        - Such calls mix up three opaque credentials that were in use together, which means that their \
        requests overlapped or alternated.\n\n\
        Only suspected in any of these cases:\n\n\
        - Fewer than three such opaque credentials were in use together.\n\
        - Only values tie the calls to their requests, and the credential's owner was being served at the \
        same time.\n\
        - The call's own request came with no credential.\n\
        - No request of the other caller has led to a prompt or a call.",
    matters: "The server acts for the wrong user. It shows or changes another user's data, and its audit log \
        blames that other user.",
    fix: "Set credentials and baggage for each call, from the request being served, or open a separate \
        session for each caller. A session or an HTTP client that users share keeps the headers with which \
        it was created.\n\n\
        If a credential has been exposed in this way, find out what was done with it.",
    legitimate: "A service's own token, an exchanged token, a key that several callers send, and another \
        token of the same subject are not reported. Two correct cases stay suspected:\n\n\
        - One user has two opaque tokens, after a renewal or on a second device.\n\
        - A service's timer calls the service with the service's own token. This can be confirmed wrongly if \
        the timer's request leads to prompts or calls, as a user's request does.",
};

/// One user can hold two opaque tokens.
const FEWEST_CALLERS: usize = 3;
const MAX_PAIRS: usize = 32;
const MAX_SUSPECTS: usize = 256;

/// For each process, the callers whose credentials have been crossed.
pub struct Crossings(Table<Subject, Crossed>);

#[derive(Default)]
struct Crossed {
    /// Whose call it was, and whose credential it had.
    pairs: SmallVec<[[Digest; 2]; 1]>,
    is_confirmed: bool,
    /// The calls that have been suspected so far.
    suspects: SmallVec<[Handle<Call>; 1]>,
}

impl Crossed {
    /// Returns the callers that crossings now connect with these. Those of other pairs may be other users.
    fn join(&mut self, pair: [Digest; 2]) -> Vec<Digest> {
        self.pairs.retain(|known| *known != pair);
        push_recent(&mut self.pairs, MAX_PAIRS, pair);
        let mut joined = pair.to_vec();
        while let Some(next) =
            self.pairs.iter().find(|[one, other]| joined.contains(one) != joined.contains(other))
        {
            joined.push(next[usize::from(joined.contains(&next[0]))]);
        }
        joined
    }
}

impl Crossings {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self(Table::new(ledger.recent("crossed callers", MAX_EVIDENCE)))
    }

    /// The call is made for `job`. The suspects that this confirms too are added to `again`.
    pub fn check<'a>(
        &mut self,
        case: &Case<'a>,
        call: &'a Call,
        job: &'a Job,
        again: &mut Vec<Handle<Call>>,
    ) -> Option<Violation<'a>> {
        let (world, subject) = (case.world, Subject::Process(job.process));
        let crossing = world.crossing(call, job)?;
        let has_own = crossing.callers[0].is_some();
        let crossed = self.0.touch_or_default(subject);
        if let [Some(own), Some(other)] = crossing.callers
            && crossing.is_a_users
            && !crossing.is_stated
            && !crossed.is_confirmed
        {
            crossed.is_confirmed = world.most_together(job, &crossed.join([own, other])) >= FEWEST_CALLERS;
            if crossed.is_confirmed {
                again.extend(std::mem::take(&mut crossed.suspects));
            } else if !crossed.suspects.contains(&call.handle) {
                push_recent(&mut crossed.suspects, MAX_SUSPECTS, call.handle);
            }
        }
        let field = crossing.credential.field.clone();
        let message = match crossing.credential.kind {
            CredentialKind::Baggage => {
                phrase!("a call made for one caller carries another's `{}`", field.clone())
            }
            _ => phrase!("a call made for one caller carries another's credential, in `{}`", field.clone()),
        };
        let may_be_owners = world.may_be_owners(call);
        let level = Level::confirmed_if(
            crossing.is_a_users
                && !may_be_owners
                && (crossing.is_stated || (has_own && crossed.is_confirmed)),
        );
        let why = match (level, crossing.is_stated) {
            (Level::Confirmed, true) => Some("the two tokens name different subjects"),
            (Level::Confirmed, false) => Some("three or more such credentials were in use together"),
            _ => None,
        };
        let violation = Violation::new(Rule::CrossedIdentity, level, subject, message);
        let violation = match world.causes.job_of(call).is_some_and(|cause| cause.handle == job.handle) {
            true => story::tell(violation, world, call, crossing.brought_by),
            false => story::tell_by_circumstance(violation, world, call, job),
        };
        let violation = violation
            .optional_fact(
                "other",
                crossing.brought_by.map(|other| {
                    phrase!(
                        "{}  {}, whose `{}` it is",
                        story::context(world, other).as_ref(),
                        story::name(other),
                        field
                    )
                }),
            )
            .optional_fact("callers", why)
            .doubt(match has_own {
                _ if !crossing.is_a_users => "it is the service's own, with which it also calls itself",
                _ if may_be_owners => {
                    "it is the call of the credential's owner, who looks up the other's values"
                }
                true => "one user holds both credentials, or has renewed one",
                false => "the request is that caller's too, and needs no credential",
            });
        Some(violation)
    }
}
