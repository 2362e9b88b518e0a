//! `correlator run`: starts a command, and stays out of its way.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use nix::{
    libc,
    sys::{
        signal::{SigHandler, SigSet, Signal, Signal::SIGCHLD, signal},
        signalfd::SignalFd,
    },
};

use super::{
    descriptors::{Limit, inherited_descriptors, release_standard_streams},
    exit::{self, Failure},
    invoker::Invoker,
    observer::{self, Observer},
    relay::{PASSED_ON, Relay},
};
use crate::{
    capture::{Targets, privilege},
    output::{export::OWN_HEADERS, terminal::Notices},
};

/// How long descendants are still observed after the command, since servers end when their input does.
const GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: observer::Options,
}

impl Run {
    pub fn execute(self) -> Result<u8, Failure> {
        if self.options.reporting.uses_standard_output() {
            let error = anyhow!("`--json -` would mix with the command's standard output; give a file");
            return Err(Failure::usage(error));
        }
        let inherited = inherited_descriptors();
        let mut command = self.prepare()?;
        locate(command.get_program())?;
        let signals = PASSED_ON.into_iter().chain([SIGCHLD]).collect();
        let mut targets = Targets::own_children();
        targets.command = self.command.clone();
        let mut observer =
            Observer::start(&self.options, &targets, signals, Notices::AtTheEnd, unless_signalled)?;
        if let Some(line) = observer.capture.take_start_line() {
            line.hold(&mut command);
        }
        let mut child = spawn(command)?;
        drop(inherited);
        release_standard_streams()?;
        match follow(&mut observer, &mut child) {
            Ok(code) => Ok(observer.finish(Some(code))?),
            Err(error) => {
                // The command's caller must not take our failure for the command's end.
                let failed = observer.abort(&error);
                signals.thread_unblock()?;
                Ok(Some(exit::of(child.wait()?)).filter(|&code| code != 0).unwrap_or(failed))
            }
        }
    }

    /// The command gets the signal state and the limits that we were given, and none of our privilege.
    #[expect(unsafe_code, reason = "only `pre_exec` can change the child alone")]
    fn prepare(&self) -> Result<Command> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env_remove(OWN_HEADERS);
        let (invoker, mask, limit) = (Invoker::of_sudo()?, SigSet::thread_get_mask()?, Limit::raise()?);
        if let Some(invoker) = &invoker {
            invoker.restore_environment(&mut command);
        }
        // SAFETY: no handler is installed, and the closure makes system calls only, with no allocation or lock.
        unsafe {
            // Were it ignored, the kernel would throw the command's exit code away.
            let on_child_exit = signal(SIGCHLD, SigHandler::SigDfl)?;
            command.pre_exec(move || {
                limit.restore()?;
                privilege::keep_from_children()?;
                invoker.as_ref().map_or(Ok(()), Invoker::assume)?;
                signal(SIGCHLD, on_child_exit)?;
                Ok(mask.thread_set_mask()?)
            });
        }
        Ok(command)
    }
}

/// A misspelt name must not cost the files of an earlier run.
fn locate(program: &OsStr) -> Result<(), Failure> {
    let is_present = program.as_encoded_bytes().contains(&b'/') && Path::new(program).exists();
    let cause = if is_present { libc::EACCES } else { libc::ENOENT };
    which::which(program).map(drop).map_err(|_| refusal(program, io::Error::from_raw_os_error(cause)))
}

fn unless_signalled(signals: &SignalFd) -> Result<(), Failure> {
    while let Some(early) = signals.read_signal()? {
        let signal = Signal::try_from(early.ssi_signo as i32)?;
        if signal != SIGCHLD {
            let error = anyhow!("{signal} came first, so the command was not started");
            return Err(Failure { code: 128 + signal as u8, error });
        }
    }
    Ok(())
}

fn spawn(mut command: Command) -> Result<Child, Failure> {
    command.spawn().map_err(|cause| refusal(command.get_program(), cause))
}

fn refusal(program: &OsStr, cause: io::Error) -> Failure {
    let program = program.display();
    if cause.kind() == io::ErrorKind::NotFound {
        let remedy = match std::env::var_os("SUDO_COMMAND") {
            Some(_) => "sudo has replaced your PATH, so leave it out: correlator calls sudo by itself",
            None => "check its name, and your PATH",
        };
        Failure { code: exit::NOT_FOUND, error: anyhow!("cannot find {program}; {remedy}") }
    } else {
        Failure { code: exit::CANNOT_RUN, error: anyhow!("cannot run {program}: {cause}") }
    }
}

/// Gives the command's exit code.
fn follow(observer: &mut Observer, child: &mut Child) -> Result<u8> {
    observer.demote()?;
    let mut relay = Relay::to(child.id());
    let status = loop {
        if relay.is_waiting() {
            observer.hurry();
        }
        if let Some(received) = observer.step()? {
            relay.receive(Signal::try_from(received.ssi_signo as i32)?);
        }
        if let Some(status) = child.try_wait()? {
            break status;
        }
        relay.pass_on(&observer.capture)?;
    };
    let ended = Instant::now();
    while observer.capture.has_targets()? && ended.elapsed() <= GRACE {
        observer.step()?;
    }
    Ok(exit::of(status))
}
