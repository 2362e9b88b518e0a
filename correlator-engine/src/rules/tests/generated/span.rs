//! The contexts that jobs send, and the spans that they export.

use super::*;

/// A span, and the context that it would send.
#[derive(Clone)]
pub struct Span {
    pub trace: u64,
    pub id: u64,
    flags: u8,
    members: Vec<String>,
}

impl Span {
    pub fn root(fleet: &Fleet) -> Self {
        let members = (0..fleet.dice.below(4)).map(|n| format!("vendor{n}={}", fleet.dice.fresh())).collect();
        Self { trace: fleet.dice.fresh(), id: fleet.dice.fresh(), flags: fleet.dice.below(4) as u8, members }
    }

    /// With a new id, and any edit that W3C Trace Context allows along with one.
    pub fn child(&self, fleet: &Fleet) -> Self {
        let mut child = Self { id: fleet.dice.fresh(), ..self.clone() };
        let (members, any) = (&mut child.members, fleet.dice.below(self.members.len().max(1)));
        match fleet.dice.below(10) {
            0 => members.insert(0, format!("added{}=1", child.id)),
            1 if !members.is_empty() => {
                let updated = members.remove(any);
                members.insert(0, format!("{}={}", updated.split_once('=').unwrap().0, child.id));
            }
            2 if !members.is_empty() => drop(members.remove(any)),
            3 => members.truncate(any),
            4 => child.flags ^= 1,
            _ => {}
        }
        child
    }

    pub fn context(&self) -> Context {
        let context = context(self.trace, self.id).flags(self.flags);
        if self.members.is_empty() { context } else { context.state(&self.members.join(",")) }
    }

    /// Starts it in a process, for export when it ends.
    pub fn start(&self, fleet: &Fleet, process: &Process) -> Draft {
        fleet.spans.span(process, self.trace, self.id)
    }
}
