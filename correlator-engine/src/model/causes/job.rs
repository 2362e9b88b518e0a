//! Jobs, and the sets of them that may have caused something.

use std::{ops::RangeInclusive, rc::Rc};

use smallvec::SmallVec;
use thin_vec::ThinVec;

use crate::{
    model::state::{call::Call, process::ProcessId, task::TaskKey},
    table::{Handle, Links},
    wire::{CallId, Credential, Digest, Origin, Parent, Request, Role, Time},
};

/// With more candidates than this, all that is known is that there are many.
pub const MAX_CANDIDATES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum JobKey {
    Request(CallId),
    /// By its first exchange.
    Conversation(Origin),
    /// The run of a tool, of which only the span is known.
    Span(Parent),
}

/// How a job's trace is known, the weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Two of its requests to the model carried it.
    Prompts,
    ToolSpan,
    ModelSpan,
    ServerSpan,
    Request,
}

/// The conversations that have begun with a request's text. If there are several, one may be another's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Talk {
    Single,
    /// Each began with the first, from an ask, or when the model had had its last word in another.
    Staged,
    Overlapping,
}

pub struct Job {
    pub handle: Handle<Job>,
    pub process: ProcessId,
    /// Absent unless it is a served request.
    pub request: Option<(CallId, Rc<Request>)>,
    pub began: Time,
    /// When its request was answered, or its turn ended. Its work may go on.
    pub ended: Option<Time>,
    /// Its reply says that it does.
    pub(super) is_unfinished: bool,
    /// It made calls in its own trace before that.
    pub(super) has_own_calls: bool,
    /// The servers that it has called with no context and its own caller's credential.
    pub(super) authorised_at: SmallVec<[Digest; 1]>,
    pub(super) task: Option<TaskKey>,
    pub(super) trace: Option<(Basis, Parent)>,
    /// A prompt has been its own, so it does more than approve or share another's work.
    pub(super) has_conversation: bool,
    /// When a conversation with its text began that was counted as its own, or that of a request like it.
    pub(super) counted: Option<Time>,
    pub(super) talk: Talk,
    /// Its last prompt was refused.
    pub(super) may_retry: bool,
    /// When a model first answered it.
    pub first_answer: Option<Time>,
    /// When the model gave it a reply that asked for nothing, if that was the last.
    pub(super) concluded: Option<Time>,
    pub(super) last_prompt: Option<Parent>,
    /// When its asks were waiting to be acted on, as far as other requests came meanwhile. One may be an approval.
    pub(super) waits: ThinVec<RangeInclusive<Time>>,
    /// Those of the requests that brought no context, each with when the wait ended.
    pub(super) heirs: ThinVec<(Handle<Job>, Time)>,
    /// When it may first have passed to such a request that is not among them, or to a script's next step.
    pub(super) resumed: Option<Time>,
    /// When it went on after each ask that had no call, and took long enough for a person.
    pub(super) pauses: ThinVec<Time>,
    /// When a call first waited that long, or too much went on to tell.
    pub(super) held: Option<Time>,
    /// Earlier jobs with the same text, which seemed to be done.
    pub(super) twins: ThinVec<Handle<Job>>,
    /// The later jobs with its text whose calls went into its trace.
    pub(super) afterthoughts: ThinVec<Handle<Job>>,
    /// Of a conversation, the request that had been answered when its text went into the first prompt.
    pub(super) quoted: Option<Handle<Job>>,
    /// The latest, of those that have no other candidate.
    pub(super) calls: SmallVec<[Handle<Call>; 2]>,
    pub(super) is_tallied: bool,
    pub(super) links: Links,
}

impl Job {
    pub(super) fn new(handle: Handle<Self>, process: ProcessId, began: Time) -> Self {
        Self {
            handle,
            process,
            request: None,
            began,
            ended: None,
            is_unfinished: false,
            has_own_calls: false,
            authorised_at: SmallVec::new(),
            task: None,
            trace: None,
            has_conversation: false,
            counted: None,
            talk: Talk::Single,
            may_retry: false,
            first_answer: None,
            concluded: None,
            last_prompt: None,
            waits: ThinVec::new(),
            heirs: ThinVec::new(),
            resumed: None,
            pauses: ThinVec::new(),
            held: None,
            twins: ThinVec::new(),
            afterthoughts: ThinVec::new(),
            quoted: None,
            calls: SmallVec::new(),
            is_tallied: false,
            links: Links::default(),
        }
    }

    pub fn is_served(&self) -> bool {
        self.request.is_some()
    }

    pub(super) fn is_fetch(&self) -> bool {
        self.request.iter().any(|(_, request)| request.role == Role::Fetch)
    }

    pub(super) fn is_open_at(&self, time: Time) -> bool {
        self.ended.is_none_or(|ended| time <= ended)
    }

    /// It brought its trace, and was answered before the other came.
    pub(super) fn has_ended_before(&self, other: &Self) -> bool {
        matches!(self.trace, Some((Basis::Request, _))) && !self.is_open_at(other.began)
    }

    pub(super) fn credentials(&self) -> &[Credential] {
        let clues = self.request.as_ref().and_then(|(_, request)| request.clues.as_deref());
        clues.map_or(&[], |clues| &clues.credentials)
    }

    /// The model had had its last word by the time that the request was answered.
    pub(super) fn is_done(&self) -> bool {
        self.concluded.is_some_and(|concluded| !self.is_served() || Some(concluded) <= self.ended)
    }
}

#[derive(Clone, Default)]
pub struct Candidates {
    pub jobs: SmallVec<[Handle<Job>; 2]>,
    /// There may be others.
    pub is_partial: bool,
}

impl Candidates {
    pub fn of(job: Handle<Job>) -> Self {
        Self { jobs: [job].into_iter().collect(), is_partial: false }
    }

    pub fn unknown() -> Self {
        Self { jobs: SmallVec::new(), is_partial: true }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && !self.is_partial
    }

    pub fn only(&self) -> Option<Handle<Job>> {
        if let ([only], false) = (&self.jobs[..], self.is_partial) { Some(*only) } else { None }
    }

    pub fn add(&mut self, other: &Self) {
        self.is_partial |= other.is_partial;
        for &job in &other.jobs {
            if self.jobs.len() == MAX_CANDIDATES {
                return self.is_partial = true;
            } else if !self.jobs.contains(&job) {
                self.jobs.push(job);
            }
        }
    }

    /// Those that two pieces of evidence both allow, if there are any. One that has nothing to say allows all.
    pub fn agreed(&self, other: &Self) -> Option<Self> {
        let is_silent = |it: &Self| it.jobs.is_empty() || it.is_partial;
        match (self.is_empty() || (is_silent(self) && !other.is_empty()), is_silent(other)) {
            (true, _) => Some(other.clone()),
            (false, true) => Some(self.clone()),
            (false, false) => {
                let jobs: SmallVec<_> =
                    self.jobs.iter().copied().filter(|job| other.jobs.contains(job)).collect();
                (!jobs.is_empty()).then_some(Self { jobs, is_partial: false })
            }
        }
    }

    /// The same or, if they disagree, all that either names.
    pub fn with(&self, other: &Self) -> Self {
        self.agreed(other).unwrap_or_else(|| {
            let mut all = self.clone();
            all.add(other);
            all
        })
    }
}
