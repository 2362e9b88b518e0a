//! What `watch` and `gate` do to run for months: they reload, open their files again, and give signs of life.

mod hangup;
mod manager;
mod reader;

use anyhow::Result;
use hangup::Hangups;
use manager::Manager;
use nix::sys::{
    signal::{SigSet, Signal},
    signalfd::siginfo,
};
use reader::Reader;

use super::config::{
    Config,
    source::{self, Source},
};
use crate::output::Outputs;
use correlator_engine::Engine;

/// The keys and tables that a reload changes. Any other needs a restart.
const RELOADED: [&str; 3] = ["rules", "suppress", "targets"];

pub struct Service {
    hangups: Hangups,
    manager: Manager,
    /// As it was at the start.
    source: Option<Source>,
    reader: Option<Reader>,
}

/// A configuration that has been read again. Give it to [`Service::adopt`] or to [`Service::refuse`].
pub struct Reload {
    config: Config,
    needs_restart: Vec<String>,
}

impl Service {
    /// Call it before the signals are blocked, and while the manager's socket can be reached by its path.
    pub fn prepare(config: &Config) -> Result<Self> {
        let (hangups, manager) = (Hangups::new(), Manager::connect()?);
        Ok(Self { hangups, manager, source: config.source.clone(), reader: None })
    }

    /// Those that [`Self::goes_on`] takes.
    pub fn signals() -> SigSet {
        [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().collect()
    }

    /// Tells the manager that nothing more is missed.
    pub fn begin(&mut self, outputs: &Outputs) -> Result<()> {
        let start = |source: &Source| Reader::start(outputs.custody.clone(), source.location.clone());
        self.reader = self.source.as_ref().map(start).transpose()?;
        self.manager.ready(None);
        Ok(())
    }

    /// Call it at each turn of the main loop, with the signal that has come.
    pub fn goes_on(&mut self, signal: Option<siginfo>, outputs: &mut Outputs) -> bool {
        self.manager.show_life();
        self.hangups.look_for_terminal();
        let Some(signal) = signal else { return true };
        if signal.ssi_signo != Signal::SIGHUP as u32 || self.hangups.are_endings() {
            self.manager.stopping();
            return false;
        }
        self.manager.reloading();
        outputs.reopen_files();
        match &self.reader {
            Some(reader) => reader.ask(),
            None => self.manager.ready(None),
        }
        true
    }

    /// Gives a configuration that has been read since the last call, and that loads.
    pub fn reloaded(&mut self, outputs: &mut Outputs) -> Option<Reload> {
        let (text, first) = (self.reader.as_ref()?.take()?, &self.source.as_ref()?.text);
        let reload = text.and_then(|text| {
            let mut needs_restart = source::changed_keys(first, &text);
            needs_restart.retain(|key| !RELOADED.contains(&key.split('.').next().unwrap_or(key)));
            Ok(Reload { config: Config::parse(&text)?, needs_restart })
        });
        reload.inspect_err(|cause| self.refuse(cause, outputs)).ok()
    }

    pub fn adopt(&mut self, reload: Reload, engine: &mut Engine, outputs: &mut Outputs) {
        let Reload { config, needs_restart } = reload;
        engine.set_policy(config.rules().policy);
        outputs.status.note_reload(!needs_restart.is_empty());
        let mut news = format!("{} is reloaded", self.name());
        if needs_restart.is_empty() {
            outputs.say(&news);
        } else {
            news += &format!(", but a restart is needed for {}", needs_restart.join(", "));
            outputs.warn(&news);
        }
        self.manager.ready(Some(&news));
    }

    pub fn refuse(&mut self, cause: &str, outputs: &mut Outputs) {
        let news = format!("{} is refused, and the old settings stay: {cause}", self.name());
        outputs.status.note_refusal();
        outputs.warn(&news);
        self.manager.ready(Some(&news));
    }

    fn name(&self) -> String {
        self.source.iter().map(|source| source.path.display().to_string()).collect()
    }
}
