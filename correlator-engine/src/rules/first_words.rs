//! The finding that one violation makes, before anything has been counted in it.

use super::violation::Violation;
use crate::{
    model::{Party, World},
    record::{Finding, Identity, Revision, Sample},
    wire::{Actor, Context, Pid},
};

impl Violation<'_> {
    /// Also gives the process whose share of the findings it is.
    pub fn finding(&self, world: &World, serial: u64) -> (Finding, Pid) {
        let (process, span) = (self.culprit(world), self.span);
        let sender = process.as_ref().map(|it| it.id).or_else(|| self.call?.sender);
        let pid = sender.map(|id| id.pid).or_else(|| span?.exporter);
        let mut finding = Finding {
            key: format!("{}-{serial}", self.rule.name()),
            rule: self.rule,
            level: self.level,
            count: 0,
            message: self.message.clone(),
            time: world.now,
            context: self.context.cloned().or_else(|| Some(Context::of(span?.id))),
            intended: self.intended,
            host: None,
            pid: pid.map(|pid| pid.shown()),
            program: process
                .as_ref()
                .and_then(Party::name)
                .or_else(|| span?.resource.service.as_ref())
                .cloned(),
            identity: Identity::default(),
            tests: Vec::new(),
            place: process.as_ref().and_then(|process| process.program.as_ref()?.place.clone()),
            lifecycle: self.lifecycle.clone(),
            sample: self.call.or(self.about).map(|call| Sample {
                request: call.request.clone(),
                protocol: call.protocol,
                transport: call.transport,
            }),
            calls: Vec::new(),
            all_calls: Vec::new(),
            intended_parents: Vec::new(),
            evidence: self.evidence.clone(),
            chain: self.chain.clone(),
            written: self.written,
            revision: Revision::First,
        };
        if let Some(afar) = &self.afar {
            let Actor { host, pid, program, place, .. } = &*afar.culprit;
            (finding.host, finding.pid, finding.context) = (Some(host.clone()), *pid, afar.context.clone());
            (finding.program, finding.place) = (program.clone(), place.clone());
        }
        (finding, pid.map_or(0, |pid| pid.pid))
    }
}
