use super::{
    text::Text,
    violation::{Subject, Violation},
};
use crate::{
    model::Call,
    record::{Level, Rule},
    table::{Ledger, Table},
    wire::{CallId, Host, Time, TraceId, Transport},
};

/// One call overtakes another within moments, so few traces need remembering.
const MAX_TRACES: usize = 4096;

pub const TEXT: Text = Text {
    summary: "sibling calls arrive in another order than they were sent",
    help: "order such calls by correlation.sequence, not by the server's timestamps",
    example: "An agent sends `reserve_seat` and then `charge_card` over HTTP, without waiting for the first \
        reply. The calls travel on two connections, and the server reads `charge_card` first. The trace \
        suggests that the agent charged the card before it asked for the seat.",
    finds: "A notice, given once for each pair of client and server. One client thread sends two calls in \
        the same trace, and one server thread reads the later call first. correlator must be observing both \
        the client and the server.",
    matters: "The server's spans start in the wrong order, which misleads anyone who infers cause and effect \
        from their times.",
    fix: "If the calls are independent, nothing needs fixing. If their order matters, wait for the first \
        reply before you send the second call.",
    legitimate: "Parallel calls travel on separate connections, so they may always overtake each other.",
};

/// For a sending thread, a reading thread and a trace: the call that was sent last of those read so far.
pub struct Arrivals(Table<(Host, u32, u32, TraceId), (Time, CallId)>);

impl Arrivals {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self(Table::new(ledger.recent("arrivals", MAX_TRACES)))
    }

    pub fn check<'a>(&mut self, call: &'a Call) -> Option<Violation<'a>> {
        if !call.is_operation() || matches!(call.transport, Transport::Stdio | Transport::Websocket) {
            return None;
        }
        let (write, trace) = (call.written?, call.request.traces().next()?);
        let own = (write.returned, call.id);
        let latest = self.0.touch_or_insert_with((call.host, write.thread, call.read_by?, trace), || own);
        if latest.0 <= write.returned {
            *latest = own;
            return None;
        }
        let message = "sibling calls arrive in another order than they were sent";
        let violation = Violation::new(
            Rule::ReorderedFanout,
            Level::Notice,
            Subject::Pair(call.sender, call.server),
            message,
        );
        Some(violation.call(call).fact("sent first", call).fact("read first", latest.1))
    }
}
