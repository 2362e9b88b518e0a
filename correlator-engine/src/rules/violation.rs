//! What a rule holds against whom, and why.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
};

use compact_str::CompactString;

use super::values::named;
use crate::{
    model::{Call, Party, Process, ProcessId, TaskKey, Work, World},
    record::{Chain, Evidence, Label, Level, Lifecycle, Phrase, Rule, Value, Written, phrase},
    wire::{Actor, CallId, Context, Digest, Parent, SessionId, Span},
};

/// What is at fault. A rule has one finding for each.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Session(SessionId),
    Process(ProcessId),
    Task(TaskKey),
    Program(Digest),
    /// A client, if it is observed, and a server.
    Pair(Option<ProcessId>, Digest),
    /// One that was cancelled.
    Call(CallId),
    /// Who has read what a cancelled task or call stored, with the hash of that subject.
    Reader(Option<ProcessId>, u64),
}

impl Subject {
    /// A call's sender, or its server's callers if that is not observed.
    pub fn sender_of(call: &Call) -> Self {
        call.sender.map_or(Self::Pair(None, call.server), Self::Process)
    }

    /// The program that made a span.
    pub fn maker_of(span: &Span) -> Self {
        Self::Program(span.resource.digest)
    }
}

/// All of a violation that later evidence can change.
#[derive(Clone, Copy, PartialEq)]
pub struct Claim {
    pub rule: Rule,
    pub subject: Subject,
    pub level: Level,
    pub written: Option<Written>,
    is_quarantined: bool,
    /// Of the fixed words of its evidence.
    wording: u64,
}

/// One rule's verdict on one call, span or process. It is boxed, since most checks give none.
pub struct Violation<'a>(Box<Details<'a>>);

pub struct Details<'a> {
    pub rule: Rule,
    pub level: Level,
    pub subject: Subject,
    pub message: Phrase,
    pub evidence: Vec<Evidence>,
    pub call: Option<&'a Call>,
    pub span: Option<&'a Span>,
    pub about: Option<&'a Call>,
    pub blamed: Option<Party>,
    pub afar: Option<Box<Afar>>,
    pub is_quarantined: bool,
    pub written: Option<Written>,
    pub context: Option<&'a Rc<Context>>,
    pub intended: Option<Parent>,
    pub lifecycle: Option<Lifecycle>,
    pub is_repeat: bool,
    pub outranks: bool,
    /// It rests on the cause of its call, and stands or falls with that alone.
    pub is_by_cause: bool,
    pub chain: Option<Rc<Chain>>,
    pub earlier: EarlierCalls,
    pub replaces: Option<(Rule, Subject)>,
}

/// A call that other hosts have told of, in place of one that was seen here.
pub struct Afar {
    pub culprit: Rc<Actor>,
    pub server: Option<CompactString>,
    pub tool: Option<CompactString>,
    pub context: Option<Rc<Context>>,
}

/// Calls that prove to have been affected too: the first few, and how many in all.
#[derive(Default)]
pub struct EarlierCalls {
    pub named: Vec<CallId>,
    pub count: u64,
}

impl<'a> std::ops::Deref for Violation<'a> {
    type Target = Details<'a>;

    fn deref(&self) -> &Details<'a> {
        &self.0
    }
}

/// What it is about.
impl<'a> Violation<'a> {
    pub fn new(rule: Rule, level: Level, subject: Subject, message: impl Into<Phrase>) -> Self {
        Self(Box::new(Details {
            rule,
            level,
            subject,
            message: message.into(),
            evidence: Vec::new(),
            call: None,
            span: None,
            about: None,
            blamed: None,
            afar: None,
            is_quarantined: rule.quarantines(),
            written: None,
            context: None,
            intended: None,
            lifecycle: None,
            is_repeat: false,
            outranks: false,
            is_by_cause: false,
            chain: None,
            earlier: EarlierCalls::default(),
            replaces: None,
        }))
    }

    pub fn claim(&self) -> Claim {
        let Details { rule, subject, level, written, is_quarantined, .. } = **self;
        let mut wording = DefaultHasher::new();
        for Evidence { phrase, .. } in &self.evidence {
            phrase.template.hash(&mut wording);
            for value in &phrase.values {
                if let Value::Words(words) = value {
                    words.hash(&mut wording);
                }
            }
        }
        Claim { rule, subject, level, written, is_quarantined, wording: wording.finish() }
    }

    pub fn culprit(&self, world: &World) -> Option<Party> {
        let process = || self.call.and_then(|call| world.sender(call)).or_else(|| world.exporter(self.span?));
        self.blamed.clone().or_else(|| process().map(Process::party))
    }

    /// Counts the call, and makes it suspect.
    pub fn call(mut self, call: &'a Call) -> Self {
        (self.0.call, self.0.context) = (Some(call), self.context.or(call.request.context()));
        self
    }

    /// Counts the span, and makes it suspect.
    pub fn span(mut self, span: &'a Span) -> Self {
        self.0.span = Some(span);
        self
    }

    /// Counts a call on other hosts.
    pub fn afar(mut self, afar: Afar) -> Self {
        self.0.afar = Some(afar.into());
        self
    }

    /// Names a call that is not itself at fault.
    pub fn about(mut self, call: &'a Call) -> Self {
        self.0.about = Some(call);
        self
    }

    /// Who is at fault, if not the sender of a call.
    pub fn process(self, process: Option<&Process>) -> Self {
        self.blame(process.map(Process::party))
    }

    /// The same, of a process that may have exited.
    pub fn blame(mut self, party: Option<Party>) -> Self {
        self.0.blamed = party;
        self
    }

    pub fn quarantine_if(mut self, is_quarantined: bool) -> Self {
        self.0.is_quarantined = is_quarantined;
        self
    }

    /// The write whose entry the call has read.
    pub fn written(mut self, written: Written) -> Self {
        self.0.written = Some(written);
        self
    }

    /// The context at fault, if it need not be the call's first.
    pub fn context(mut self, context: impl Into<Option<&'a Rc<Context>>>) -> Self {
        self.0.context = context.into();
        self
    }

    /// Where the call or span belongs.
    pub fn intended(mut self, intended: Option<Parent>) -> Self {
        self.0.intended = intended;
        self
    }

    /// The session or task that owns the context.
    pub fn lifecycle(mut self, lifecycle: impl Into<Option<Lifecycle>>) -> Self {
        self.0.lifecycle = lifecycle.into();
        self
    }

    /// If its call has been counted already, a span is only made suspect.
    pub fn repeat_if(mut self, is_repeat: bool) -> Self {
        self.0.is_repeat = is_repeat;
        self
    }

    pub fn by_cause(mut self) -> Self {
        (self.0.is_by_cause, self.0.outranks) = (true, true);
        self
    }

    pub fn chain(mut self, chain: Option<Chain>) -> Self {
        self.0.chain = chain.map(Rc::new);
        self
    }

    /// It speaks for its call in place of a milder violation.
    pub fn outranking(mut self) -> Self {
        self.0.outranks = true;
        self
    }

    /// It counts in another rule's finding, which has found its cause.
    pub fn counted_in(mut self, rule: Rule, subject: Subject) -> Self {
        (self.0.rule, self.0.subject) = (rule, subject);
        self
    }

    /// Also counts earlier calls, and withdraws a finding that explained them less well.
    pub fn taking_over(mut self, earlier: EarlierCalls, replaces: (Rule, Subject)) -> Self {
        (self.0.earlier, self.0.replaces) = (earlier, Some(replaces));
        self
    }
}

/// Its evidence, in the order in which it is shown.
impl Violation<'_> {
    pub fn fact(self, label: &'static str, phrase: impl Into<Phrase>) -> Self {
        self.add(Label::Fact(label), Some(phrase))
    }

    pub fn facts(mut self, facts: &[Evidence]) -> Self {
        self.0.evidence.extend_from_slice(facts);
        self
    }

    pub fn optional_fact(self, label: &'static str, phrase: Option<impl Into<Phrase>>) -> Self {
        self.add(Label::Fact(label), phrase)
    }

    /// A request and the context that it carried.
    pub fn carried(
        self,
        label: &'static str,
        request: impl Into<Value>,
        context: Option<&Rc<Context>>,
    ) -> Self {
        self.fact(label, phrase!("{}  {}", context, request.into()))
    }

    pub fn seen(self, call: &Call) -> Self {
        self.carried("seen", call, call.request.context())
    }

    pub fn serving(self, work: Option<&Work>) -> Self {
        match work {
            Some(work) => self.carried("serving", named(work.call, &work.request), work.request.context()),
            None => self,
        }
    }

    pub fn witness(self, witness: Option<impl Into<Phrase>>) -> Self {
        self.add(Label::Witness, witness)
    }

    /// Says why something legal is confirmed.
    pub fn house_rule_if(self, applies: bool, rule: &'static str) -> Self {
        self.add(Label::HouseRule, applies.then_some(rule))
    }

    /// Names the correct program that it may be, if it is only suspected.
    pub fn doubt(self, doubt: &'static str) -> Self {
        let applies = self.level == Level::Suspected;
        self.doubt_if(applies, doubt)
    }

    pub fn doubt_if(self, applies: bool, doubt: &'static str) -> Self {
        self.add(Label::Doubt, applies.then_some(doubt))
    }

    fn add(mut self, label: Label, phrase: Option<impl Into<Phrase>>) -> Self {
        self.0.evidence.extend(phrase.map(|phrase| Evidence { label, phrase: phrase.into() }));
        self
    }
}
