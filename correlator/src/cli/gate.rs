//! `correlator gate`: checks and forwards spans, with no probes and no privilege.

use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};

use super::{
    access::Access, descriptors::Limit, exit::Failure, reporting::Reporting, service::Service, signals,
};
use crate::{
    keeper::{Demotion, Keeper},
    output::{Listen, Outputs, terminal::Notices},
};
use correlator_engine::{Engine, record::Summary, wire::Time};

/// The metrics need a sign of life, and what the rules wait for falls due with no new export too.
const IDLE_PAUSE_MS: u16 = 1000;

#[derive(clap::Args)]
pub struct Gate {
    /// Receive OTLP over HTTP and gRPC here; a bare port is on loopback
    #[arg(long, value_name = "ADDR")]
    listen: Listen,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    access: Access,
}

impl Gate {
    pub fn execute(mut self) -> Result<u8, Failure> {
        Limit::raise()?;
        self.reporting.is_service = true;
        let mut prepared = self.reporting.prepare(None, Some(self.listen), &self.access)?;
        let mut service = Service::prepare(self.reporting.config())?;
        let signals = signals::receive(Service::signals())?;
        let gate = prepared.take_gate().expect("it was prepared with one");
        let _keeper =
            Keeper::start(Some(prepared.hand_over_files()?), |channel| _ = channel.next_request::<()>())?;
        let demotion = Demotion::begin(false, || true)?;
        let mut engine = Engine::new(self.reporting.rules());
        let mut outputs = self.reporting.complete(Outputs::new(Notices::AtOnce)?, prepared)?;
        demotion.complete()?.iter().for_each(|warning| outputs.warn(warning));
        let mut gate = gate.start()?;
        outputs.tls = gate.tls.clone();
        outputs.say(&format!("the gate listens on {}", gate.address));
        let now = || Time(jiff::Timestamp::now().as_nanosecond() as u64);
        let mut updates = self.reporting.updates();
        updates.has_no_wire = true;
        service.begin(&outputs)?;
        while service.goes_on(signals.read_signal()?, &mut outputs) {
            if let Some(reload) = service.reloaded(&mut outputs) {
                service.adopt(reload, &mut engine, &mut outputs);
            }
            updates.give_if_due(&mut engine, &mut outputs);
            outputs.refresh(|| engine.summary());
            outputs.flush();
            let mut awaited = [gate.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut awaited, IDLE_PAUSE_MS) {
                Ok(_) | Err(nix::Error::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let now = now();
            engine.advance(now);
            gate.serve(&mut engine, now, now);
            engine.records().for_each(|record| outputs.record(&record));
        }
        outputs.note_stopping();
        outputs.say(&gate.finish(&mut engine, now()));
        engine.finish(now());
        engine.records().for_each(|record| outputs.record(&record));
        Ok(self.reporting.conclude(outputs, &Summary { has_no_wire: true, ..engine.summary() }, None))
    }
}
