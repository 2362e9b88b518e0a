use std::rc::Rc;

use super::{
    case::{Case, MAX_EVIDENCE},
    text::Text,
    values::tracestate,
    violation::{Subject, Violation},
};
use crate::{
    model::{Call, Predecessor, Process, ProcessId},
    record::{Level, Rule, Value, phrase},
    table::{Ledger, Table},
    wire::{Context, TraceId},
};

pub const TEXT: Text = Text {
    summary: "a restarted process keeps the trace and loses its `tracestate`",
    help: "save and restore TRACESTATE wherever TRACEPARENT is saved and restored",
    example: "A supervisor starts a worker with both `TRACEPARENT` and `TRACESTATE`. The worker crashes, and \
        the supervisor restarts it from a checkpoint that holds only `TRACEPARENT`. The new worker continues \
        the trace without its sampling threshold.",
    finds: "A process counts as a restart if it starts after another process has exited, with the same \
        program and arguments, under the same parent or in the same cgroup.\n\n\
        Confirmed in either of these cases:\n\n\
        - The new process's environment has the old process's trace, but not its `TRACESTATE`. The finding \
        then names the launcher (the process that started the new one), if that is observed. It also counts \
        the launcher's own calls that lack the `tracestate`.\n\
        - The new process's operations in that trace lack the `tracestate` that the old process's operations \
        carried. No request in that trace reached the new process without a `tracestate`.\n\n\
        Only suspected in either of these cases:\n\n\
        - Only some of the `tracestate` members are gone.\n\
        - The two processes share only their cgroup, and neither a parent process nor a `traceparent`.\n\n\
        `--strict` confirms any change of `tracestate` across a restart.",
    matters: "`tracestate` holds sampling thresholds and vendors' routing data. The trace stays connected, \
        but its second half is sampled, counted or routed differently from its first half.",
    fix: "Treat the two values as one context: pass both in the environment, and store both in a checkpoint. \
        The stdio clients of the MCP SDKs pass neither variable to a server unless you list it in `env`.",
    legitimate: "A supervisor may remove single members on purpose, so that stays suspected. These cases are \
        not reported:\n\n\
        - The new process is in a new trace, or the old process had no `tracestate`.\n\
        - The second process starts while the first is still running.\n\
        - A pool recycles one of its workers.\n\
        - The launcher was itself called both with and without a `tracestate`.",
};

pub struct Respawns {
    /// Those at fault in each trace. Their descendants share their finding, since a wrapper and the program under
    /// it lose the state once.
    successors: Table<(ProcessId, TraceId), Subject>,
    /// Those that have started one of them without it.
    launchers: Table<(ProcessId, TraceId), Subject>,
}

impl Respawns {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            successors: Table::new(ledger.recent("respawns", MAX_EVIDENCE)),
            launchers: Table::new(ledger.recent("launchers", MAX_EVIDENCE)),
        }
    }

    pub fn check_start<'a>(&mut self, case: &Case<'a>, successor: &'a Process) -> Option<Violation<'a>> {
        let (given, is_complete) = (successor.environment()?, successor.program.as_ref()?.is_complete);
        let (predecessor, before) =
            latest(successor, given, |predecessor| predecessor.environment.as_slice())?;
        let loss = Loss::between(predecessor, before, successor, given, case.strict)?;
        if !is_complete || self.is_launched_so(case, successor, given) {
            return None;
        }
        let trace = given.trace()?;
        let is_inherited =
            successor.ancestors.iter().any(|&ancestor| self.successors.get(&(ancestor, trace)).is_some());
        let subject = self.blame(successor, trace)?;
        let violation = violation(subject, loss, predecessor, [before, given], "in the environment".into())
            .fact("started", successor);
        // A wrapper that was not given it either has only passed on what it had.
        let is_wrapper = |process: &&Process| {
            process.environment_in(trace).is_some_and(|it| it.has_same_state(given)) && is_inherited
        };
        let launcher = successor
            .lineage()
            .skip(1)
            .filter_map(|it| case.world.processes.get(it))
            .find(|it| !is_wrapper(it));
        if let Some(launcher) = launcher {
            self.launchers.insert((launcher.id, trace), subject);
        }
        Some(violation.process(launcher.or(Some(successor))).context(given))
    }

    /// A launcher that has lost the `tracestate` for a server has lost it for its calls too.
    pub fn adopt<'a>(&self, call: &Call, dropped: Violation<'a>) -> Violation<'a> {
        let launch = call.sender.zip(call.request.traces().next());
        match launch.and_then(|launch| self.launchers.get(&launch)) {
            Some(&subject) => dropped.counted_in(Rule::TracestateLostOnRespawn, subject),
            None => dropped,
        }
    }

    pub fn check<'a>(&mut self, case: &Case<'a>, call: &'a Call) -> Option<Violation<'a>> {
        let (successor, (parent, context)) = (case.world.sender(call)?, call.request.carriers().next()?);
        if successor.predecessors.is_empty() {
            return None;
        }
        let (predecessor, before) =
            latest(successor, context, |predecessor| &predecessor.sent).or_else(|| {
                // What a successor was not given, it cannot send.
                self.successors.get(&(successor.id, parent.trace))?;
                latest(successor, context, |predecessor| predecessor.environment.as_slice())
            })?;
        let loss = Loss::between(predecessor, before, successor, context, case.strict)?;
        // If the trace came to it in a request, the loss is that caller's, or a matter for the hop's rules.
        let used = case.world.trace_use(successor.id, parent.trace);
        let came_so = used
            .is_some_and(|used| used.received_without_state || (used.has_received() && context.has_state()));
        if came_so
            || self.is_launched_so(case, successor, context)
            || successor.had_recent_gap(case.world.now)
            || case.world.has_forgotten(successor.id, parent.trace)
        {
            return None;
        }
        let subject = self.blame(successor, parent.trace)?;
        Some(violation(subject, loss, predecessor, [before, context], call.into()).call(call))
    }

    /// Whether its launcher got the trace both with and without a `tracestate`, and so may pass on either.
    fn is_launched_so(&self, case: &Case, successor: &Process, context: &Context) -> bool {
        let Some(trace) =
            context.trace().filter(|&trace| self.successors.get(&(successor.id, trace)).is_none())
        else {
            return false;
        };
        let mut launchers = successor.ancestors.iter().filter_map(|&id| case.world.trace_use(id, trace));
        launchers.any(|used| used.received_with_state && used.received_without_state)
    }

    fn blame(&mut self, successor: &Process, trace: TraceId) -> Option<Subject> {
        let inherited = successor.lineage().find_map(|process| {
            self.successors.get(&(process, trace)).or_else(|| self.launchers.get(&(process, trace))).copied()
        });
        let subject = inherited.unwrap_or(Subject::Program(successor.program.as_ref()?.command));
        self.successors.insert((successor.id, trace), subject);
        Some(subject)
    }
}

/// The latest predecessor with a context in the same trace.
fn latest<'a>(
    successor: &'a Process,
    now: &Context,
    contexts: impl Fn(&'a Predecessor) -> &'a [Rc<Context>],
) -> Option<(&'a Predecessor, &'a Rc<Context>)> {
    successor.predecessors.iter().rev().find_map(|predecessor| {
        Some((&**predecessor, contexts(predecessor).iter().find(|before| before.trace() == now.trace())?))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Certain,
    Partial,
    /// The two processes may be unrelated runs of one program.
    InCgroup,
}

impl Loss {
    fn between(
        predecessor: &Predecessor,
        before: &Context,
        successor: &Process,
        after: &Context,
        strict: bool,
    ) -> Option<Self> {
        let given = predecessor.environment.as_ref().zip(successor.environment());
        let is_restart = successor.program.as_ref().is_some_and(|it| it.parent == predecessor.parent)
            || given.is_some_and(|(one, other)| one.parent == other.parent)
            || before.parent == after.parent;
        if !before.has_state() || !after.can_have_state() {
            None
        } else if after.lacks_state() || (strict && !before.has_same_state(after)) {
            Some(if is_restart || strict { Self::Certain } else { Self::InCgroup })
        } else {
            let is_gone = |(key, _)| after.members().all(|(kept, _)| kept != key);
            before.members().any(is_gone).then_some(Self::Partial)
        }
    }
}

fn violation<'a>(
    subject: Subject,
    loss: Loss,
    predecessor: &Predecessor,
    [before, after]: [&Rc<Context>; 2],
    place: Value,
) -> Violation<'a> {
    let how = match (after.has_state(), loss) {
        (false, _) => "without its tracestate",
        (true, Loss::Partial) => "without part of its tracestate",
        (true, _) => "with another tracestate",
    };
    let doubt = match loss {
        Loss::Partial => "those members were removed on purpose",
        _ => "the two have different parents, and run for different branches of the trace",
    };
    let (level, pid) = (Level::confirmed_if(loss == Loss::Certain), predecessor.pid.shown() as usize);
    Violation::new(
        Rule::TracestateLostOnRespawn,
        level,
        subject,
        phrase!("a restarted process continues a trace {}", how),
    )
    .fact("before", phrase!("{}  {}  in pid {}, which exited", before, tracestate(before), pid))
    .fact("seen", phrase!("{}  {}  {}", after, tracestate(after), place))
    .house_rule_if(
        loss == Loss::Certain && after.has_state(),
        "tracestate must be identical across a respawn",
    )
    .doubt(doubt)
}
