//! `correlator run`: starts a command, and stays out of its way.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use nix::{
    libc,
    sys::signal::{SigSet, Signal, Signal::*, kill},
    unistd::{Pid, dup2_stdin, dup2_stdout},
};

use super::{
    Failure, exit,
    invoker::Invoker,
    observer::{self, Observer},
};
use crate::{
    capture::{Targets, privilege},
    output::terminal::{self, Notices},
};

const PASSED_ON: [Signal; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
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
        let command = self.prepare()?;
        let signals = PASSED_ON.into_iter().chain([SIGCHLD]).collect();
        let mut observer =
            Observer::start(&self.options, &Targets::own_children(), signals, Notices::AtTheEnd)?;
        let mut child = spawn(command)?;
        release_standard_streams()?;
        match follow(&mut observer, &mut child) {
            Ok(code) => Ok(observer.finish(Some(code))?),
            Err(error) => {
                // The command's caller must not take our failure for the command's end.
                terminal::report_error(&error);
                drop(observer);
                signals.thread_unblock()?;
                Ok(Some(exit_code(child.wait()?)).filter(|&code| code != 0).unwrap_or(exit::FAILED))
            }
        }
    }

    /// The command gets the signal mask that we were given, and none of our privilege.
    #[expect(unsafe_code, reason = "only `pre_exec` can change the child alone")]
    fn prepare(&self) -> Result<Command> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let (invoker, mask) = (Invoker::of_sudo()?, SigSet::thread_get_mask()?);
        if let Some(invoker) = &invoker {
            invoker.restore_environment(&mut command);
        }
        // SAFETY: the closure makes system calls only, with no allocation or lock.
        unsafe {
            command.pre_exec(move || {
                privilege::keep_from_children()?;
                invoker.as_ref().map_or(Ok(()), Invoker::assume)?;
                Ok(mask.thread_set_mask()?)
            });
        }
        Ok(command)
    }
}

fn spawn(mut command: Command) -> Result<Child, Failure> {
    command.spawn().map_err(|cause| {
        let program = command.get_program().display();
        if cause.kind() == io::ErrorKind::NotFound {
            let remedy = r#"under sudo, keep your PATH: sudo -E env "PATH=$PATH" correlator run …"#;
            Failure { code: exit::NOT_FOUND, error: anyhow!("cannot find {program}; {remedy}") }
        } else {
            Failure { code: exit::CANNOT_RUN, error: anyhow!("cannot run {program}: {cause}") }
        }
    })
}

/// With our copies open, the command's peers would not see it close its input or output.
fn release_standard_streams() -> Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    Ok(dup2_stdin(&null).and(dup2_stdout(&null))?)
}

/// Gives the command's exit code.
fn follow(observer: &mut Observer, child: &mut Child) -> Result<u8> {
    let status = loop {
        let received = observer.step()?;
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let Some(received) = received else { continue };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        // A key at the terminal signals the whole foreground group, the command too.
        let is_from_keyboard = received.ssi_code == libc::SI_KERNEL && [SIGINT, SIGQUIT].contains(&signal);
        if signal != SIGCHLD && !is_from_keyboard {
            // It fails only if the command has become another user's.
            let _ = kill(Pid::from_raw(child.id() as i32), signal);
        }
    };
    let ended = Instant::now();
    while observer.capture.has_trees() {
        if ended.elapsed() > GRACE {
            observer.outputs.say("processes that the command left running are no longer observed");
            break;
        }
        observer.step()?;
    }
    Ok(exit_code(status))
}

fn exit_code(status: std::process::ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(exit::FAILED, |code| code as u8)
}
