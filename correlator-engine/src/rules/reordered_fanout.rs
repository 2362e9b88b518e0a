use super::{Account, Case, Charge, Claimed, MAX_EVIDENCE, Rule, Subject, Text, shown};
use crate::{
    model::Call,
    record::Level,
    table::Table,
    wire::{CallId, Time, TraceId, Transport},
};

pub const TEXT: Text = Text {
    summary: "sibling calls arrive in another order than they were sent",
    help: "order such calls by correlation.sequence, not by the server's timestamps",
    finds: "Notice, once for each client and server: of two calls that one thread sent in one trace, one thread of \
        the server read the later one first. Both ends must be observed.",
    matters: "The server's spans then start in the wrong order, which misleads whoever reads cause from time.",
    fix: "Nothing, if the calls are independent. If their order matters, await the first before sending the second.",
    legitimate: "Parallel calls travel on separate connections, and may always overtake each other.",
};

/// For a sending thread, a reading thread and a trace: the call that was sent last of those read so far.
pub struct Arrivals(Table<(u32, u32, TraceId), (Time, CallId)>);

impl Arrivals {
    pub fn new() -> Self {
        Self(Table::new("arrivals", MAX_EVIDENCE))
    }

    pub fn received(&mut self, case: &mut Case, call: &Call) -> Option<Claimed> {
        if !call.is_operation() || call.transport == Transport::Stdio {
            return None;
        }
        let ((writer, written), trace) = (call.written?, call.request.traces().next()?);
        let latest = self.0.touch_or_insert_with((writer.id, call.read_by?.id, trace), || (written, call.id));
        if latest.0 <= written {
            *latest = (written, call.id);
            return None;
        }
        let overtaker = latest.1;
        let charge =
            Charge::new(Rule::ReorderedFanout, Level::Notice, Subject::Pair(call.sender, call.server));
        case.charge(charge.call(call), || {
            Account::new("sibling calls arrive in another order than they were sent")
                .with("sent first", shown(call))
                .with("read first", overtaker)
        })
    }
}
