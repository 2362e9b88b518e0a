//! `correlator watch`: observes process trees and cgroups that run already.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::{
    descriptors::Limit,
    exit::Failure,
    observer::{self, Observer},
    service::Service,
};
use crate::{
    capture::{Cgroup, Targets},
    output::terminal::Notices,
};
use correlator_engine::wire::Pid;

pub const NO_TARGET: &str =
    "nothing to watch; give --pid or --cgroup, or fill in [targets] in the configuration";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("targets").arg("config").required(true).multiple(true))]
pub struct Watch {
    /// A process, with its present and future descendants; repeatable
    #[arg(long, group = "targets", value_parser = clap::value_parser!(Pid).range(1..=i64::from(i32::MAX)))]
    pid: Vec<Pid>,
    /// A cgroup v2 directory, with its sub-groups; repeatable
    #[arg(long, group = "targets", value_name = "PATH")]
    cgroup: Vec<PathBuf>,
    #[command(flatten)]
    options: observer::Options,
}

impl Watch {
    pub fn execute(mut self) -> Result<u8, Failure> {
        Limit::raise()?;
        self.options.reporting.is_service = true;
        self.complete_targets()?;
        let cgroups = self.cgroup.iter().map(|path| Cgroup::open(path)).collect::<Result<_>>()?;
        let targets = Targets::running(&self.pid, cgroups)?;
        let mut service = Service::prepare(self.options.reporting.config())?;
        let mut observer =
            Observer::start(&self.options, &targets, Service::signals(), Notices::AtOnce, |_| Ok(()))?;
        if !self.options.reporting.uses_standard_output() {
            observer.outputs.add_status_line();
        }
        observer.outputs.say("watching; Ctrl-C ends with a summary");
        service.begin(&observer.outputs)?;
        while service.goes_on(observer.step()?, &mut observer.outputs)
            && (!self.cgroup.is_empty() || observer.capture.has_trees())
        {
            if let Some(reload) = service.reloaded(&mut observer.outputs) {
                service.adopt(reload, &mut observer.engine, &mut observer.outputs);
            }
        }
        Ok(observer.finish(None)?)
    }

    /// Targets from flags replace all those of the file.
    fn complete_targets(&mut self) -> Result<(), Failure> {
        let configured = &self.options.reporting.config().targets;
        if let Some(configured) = configured
            && self.pid.is_empty()
            && self.cgroup.is_empty()
        {
            self.pid.extend(configured.pids.iter().map(|pid| pid.0));
            self.cgroup.extend(configured.cgroups.iter().map(|path| path.0.clone()));
        }
        if self.pid.is_empty() && self.cgroup.is_empty() {
            return Err(Failure::usage(anyhow!(NO_TARGET)));
        }
        Ok(())
    }
}
