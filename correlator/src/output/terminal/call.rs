//! One line for a call that has ended.

use std::fmt::{self, Display};

use super::style::{self, WARNING, printable};
use correlator_engine::{
    record::Call,
    wire::{Direction, Outcome},
};

pub fn call_line(call: &Call) -> impl Display {
    fmt::from_fn(|f| {
        let time = jiff::Timestamp::from_nanosecond(call.start.0.into()).unwrap_or_default();
        write!(f, "{} {} ", time.strftime("%H:%M:%S%.3f"), call.key)?;
        party(f, call.client_service.as_deref(), call.client_pid, "a client")?;
        f.write_str(if call.direction == Direction::ToServer { " -> " } else { " <- " })?;
        let address = call.server_address.map_or_else(|| "a server".into(), |address| address.to_string());
        party(f, call.server_service.as_deref(), call.server_pid, &address)?;

        write!(f, "  {}", printable(&call.request.method))?;
        if let Some(tool) = &call.request.tool {
            write!(f, " {}", printable(tool))?;
        }
        let colour = if call.outcome == Outcome::Ok { anstyle::Style::new() } else { WARNING };
        write!(f, "  {colour}{}{colour:#} {:.1?}  ", call.outcome.name(), call.duration)?;
        match call.request.context().map(|context| context.trace()) {
            Some(Some(trace)) => write!(f, "trace {trace}")?,
            Some(None) => f.write_str("malformed context")?,
            None => f.write_str("no context")?,
        }
        let Some(suspicion) = &call.suspicion else { return Ok(()) };
        let colour = style::of_level(suspicion.level);
        let rules: Vec<_> = suspicion.rules.iter().map(|rule| rule.name()).collect();
        write!(f, "  {colour}suspect: {}{colour:#}", rules.join(", "))
    })
}

fn party(f: &mut fmt::Formatter, service: Option<&str>, pid: Option<u32>, unobserved: &str) -> fmt::Result {
    match pid {
        Some(pid) => write!(f, "{}[{pid}]", printable(service.unwrap_or("process"))),
        None => printable(service.unwrap_or(unobserved)).fmt(f),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use correlator_engine::scenario::{Ask, Scenario, context};

    #[test]
    fn a_call_is_one_line_whatever_its_tool_is_named() {
        let scenario = Scenario::new();
        let tools = scenario.process("agent").http(&scenario.unobserved("tools"));
        tools.send(Ask::tool("a\n\x1b[2J").meta(context(1, 1))).fail();
        let line = call_line(scenario.finish().calls().next().unwrap()).to_string();
        let line = anstream::adapter::strip_str(&line).to_string();
        assert!(line.contains(" call-1 agent[101] -> 127.0.0.1:"), "{line}");
        assert!(line.contains(r"  tools/call a\n\u{1b}[2J  error "), "{line}");
        assert!(line.ends_with("trace 00000000000000000000000000000001"), "{line}");
    }
}
