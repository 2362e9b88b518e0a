//! `correlator watch`: observes processes that correlator did not start.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use super::{
    config::{Config, source},
    descriptors::Limit,
    exit::Failure,
    observer::{self, Observer},
    service::Service,
};
use crate::{
    capture::{PodFlags, Selectors, Targets, Unit, Wanted},
    output::terminal::Notices,
};
use correlator_engine::wire::Pid;

pub const NO_TARGET: &str =
    "nothing to watch; give a target, such as --pid or --unit, or fill in [targets] in the configuration";
/// The name under which a DaemonSet usually passes on `spec.nodeName`.
pub const NODE_VARIABLE: &str = "NODE_NAME";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("targets").arg("config").required(true).multiple(true))]
pub struct Watch {
    /// A process, with its present and future descendants; repeatable
    #[arg(long, group = "targets", value_parser = clap::value_parser!(Pid).range(1..=i64::from(i32::MAX)))]
    pid: Vec<Pid>,
    /// A cgroup v2 directory, with its sub-groups, or a pattern with *, ? and **; repeatable
    #[arg(long, group = "targets", value_name = "PATH")]
    cgroup: Vec<PathBuf>,
    /// A systemd unit, with * and ?; repeatable
    #[arg(long, group = "targets", value_name = "NAME")]
    unit: Vec<Unit>,
    /// A container's name, with * and ?; with a flag for pods, only in those; repeatable
    #[arg(long, group = "targets", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    container: Vec<String>,
    #[command(flatten)]
    pods: PodFlags,
    /// This node's name in Kubernetes [default: $NODE_NAME, or the host's name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    options: observer::Options,
}

impl Watch {
    pub fn execute(mut self) -> Result<u8, Failure> {
        Limit::raise()?;
        self.options.reporting.is_service = true;
        let targets = self.targets()?;
        let mut service = Service::prepare(self.options.reporting.config())?;
        let mut observer =
            Observer::start(&self.options, &targets, Service::signals(), Notices::AtOnce, |_| Ok(()))?;
        if !self.options.reporting.uses_standard_output() {
            observer.outputs.add_status_line();
        }
        observer.demote()?;
        observer.outputs.say("watching; Ctrl-C ends with a summary");
        service.begin(&observer.outputs)?;
        match follow(&mut observer, &mut service, &targets) {
            Ok(()) => Ok(observer.finish(None)?),
            Err(error) => Ok(observer.abort(&error)),
        }
    }

    /// Targets from flags replace all those of the file.
    fn targets(&self) -> Result<Targets, Failure> {
        let node = self.node.clone().or_else(|| std::env::var(NODE_VARIABLE).ok());
        let (mut targets, config) = (Targets::default(), self.options.reporting.config());
        targets.wanted = self.flagged(node.clone());
        if targets.wanted.is_empty() {
            targets.wanted = configured(config, node.clone()).map_err(Failure::usage)?;
            if let Some(path) = config.source.as_ref().map(|source| source.path.clone()) {
                let load = move || Config::parse(&source::read(&path)?);
                let reread = move || configured(&load().map_err(anyhow::Error::msg)?, node.clone());
                targets.reread = Some(Box::new(reread));
            }
        }
        targets.wanted.check_pids()?;
        Ok(targets)
    }

    fn flagged(&self, node: Option<String>) -> Wanted {
        let pods = self.pods.selectors(&self.container);
        let containers = if pods.is_empty() { self.container.clone() } else { Vec::new() };
        let selectors =
            Selectors { cgroups: self.cgroup.clone(), units: self.unit.clone(), containers, pods, node };
        Wanted { pids: self.pid.clone(), selectors }
    }
}

fn follow(observer: &mut Observer, service: &mut Service, targets: &Targets) -> Result<()> {
    while service.goes_on(observer.step()?, &mut observer.outputs) && observer.capture.has_targets()? {
        let Observer { capture, engine, outputs, .. } = observer;
        let Some(reload) = service.reloaded(outputs) else { continue };
        match if targets.reread.is_some() { capture.retarget(engine) } else { Ok(()) } {
            Ok(()) => service.adopt(reload, engine, outputs),
            Err(error) => service.refuse(&format!("{error:#}"), outputs),
        }
    }
    Ok(())
}

fn configured(config: &Config, node: Option<String>) -> Result<Wanted> {
    let wanted = config.targets.as_ref().map(|targets| targets.wanted(node)).unwrap_or_default();
    ensure!(!wanted.is_empty(), NO_TARGET);
    Ok(wanted)
}
