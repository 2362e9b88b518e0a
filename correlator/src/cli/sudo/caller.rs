//! The process that the user started. It runs `sudo`, and stands in for the one that has the privilege.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, IsTerminal, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd, RawFd},
        linux::net::SocketAddrExt,
        unix::{
            fs::FileTypeExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow};
use nix::{
    libc::SI_KERNEL,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid, getpgrp, tcgetpgrp},
};
use rustix::{
    io::{FdFlags, fcntl_setfd},
    net::sockopt::socket_peercred,
};

use super::parcel;
use crate::{
    capture::privilege,
    cli::{
        descriptors::{inherited_descriptors, release_standard_streams},
        exit::{self, Failure},
        relay::PASSED_ON,
        signals,
    },
};

const PROMPT: &str = "[sudo] correlator needs root to load its probes. Password for %p: ";

/// Whoever has granted some capability has chosen that way, and is told which are missing.
pub fn is_needed(arguments: &[OsString]) -> bool {
    let observes = arguments.get(1).is_some_and(|command| command == "run" || command == "watch");
    observes && !Uid::effective().is_root() && privilege::PROBES.is_wholly_missing()
}

/// Gives the exit code of the second process.
pub fn run(arguments: &[OsString]) -> Result<u8, Failure> {
    let sudo = which::which("sudo").map_err(|_| refusal("there is no sudo"))?;
    let mut sudo = Command::new(sudo);
    let descriptors = withhold_descriptors(&mut sudo)?;
    let name = format!("correlator-{:032x}", fastrand::u128(..));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    listener.set_nonblocking(true)?;
    let mut sudo = sudo
        .args(if may_prompt() { &["-p", PROMPT, "--"][..] } else { &["-n", "--"] })
        .arg(std::env::current_exe()?)
        .arg(&arguments[1])
        .arg(format!("{}{name}", parcel::OPTION))
        .args(&arguments[2..])
        .spawn()
        .map_err(|cause| refusal(&format!("sudo cannot be run: {cause}")))?;
    let signals = signals::receive(PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect())?;
    release_standard_streams()?;
    drop((sudo.stdin.take(), sudo.stdout.take()));

    let (mut descriptors, mut elevated) = (Some(descriptors), None::<UnixStream>);
    loop {
        if let Some(status) = sudo.try_wait()? {
            return elevated.map(|_| exit::of(status)).ok_or_else(|| refusal("sudo did not grant that"));
        }
        let mut awaited = [signals.as_fd(), listener.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut awaited, PollTimeout::NONE) {
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        // Anyone can connect, and the environment holds the user's secrets.
        if let Ok((socket, _)) = listener.accept()
            && socket_peercred(&socket).is_ok_and(|peer| peer.uid.is_root())
            && let Some(descriptors) = descriptors.take()
        {
            parcel::send(&socket, &descriptors)
                .context("cannot hand over to the process that sudo started")?;
            elevated = Some(socket);
        }
        let Some(received) = signals.read_signal()? else { continue };
        match (Signal::try_from(received.ssi_signo as i32)?, elevated.as_ref()) {
            (Signal::SIGCHLD, _) => {}
            // A key at the terminal reaches the second process by itself.
            (Signal::SIGINT | Signal::SIGQUIT, Some(_)) if received.ssi_code == SI_KERNEL => {}
            // If that has ended, its exit code is about to be read.
            (signal, Some(mut socket)) => _ = socket.write_all(&[signal as u8]),
            (signal, None) => {
                let _ = kill(Pid::from_raw(sudo.id() as i32), signal);
                let error = anyhow!("{signal} came before sudo had granted root");
                return Err(Failure { code: 128 + signal as u8, error });
            }
        }
    }
}

/// Gives each with its number. While `sudo` held a copy, no peer would see the command close one.
fn withhold_descriptors(sudo: &mut Command) -> io::Result<Vec<(RawFd, OwnedFd)>> {
    let mut withheld = Vec::new();
    for descriptor in inherited_descriptors() {
        fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
        withheld.push((descriptor.as_raw_fd(), descriptor));
    }
    for (number, stream) in (0..).zip([io::stdin().as_fd(), io::stdout().as_fd()]) {
        let stream = File::from(stream.try_clone_to_owned()?);
        let kind = stream.metadata()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            // A pipe in its place tells sudo to leave the terminal to the rest of the pipeline.
            let replace = if number == 0 { Command::stdin } else { Command::stdout };
            replace(sudo, Stdio::piped());
            withheld.push((number, stream.into()));
        }
    }
    Ok(withheld)
}

/// Only if a person is there to answer. Some CI servers give their jobs a terminal.
fn may_prompt() -> bool {
    let is_in_foreground = tcgetpgrp(io::stdin()).is_ok_and(|group| group == getpgrp());
    is_in_foreground && io::stderr().is_terminal() && std::env::var_os("CI").is_none()
}

fn refusal(cause: &str) -> Failure {
    let remedy = "grant CAP_PERFMON and CAP_BPF, or run as root, or let this user run correlator through sudo; \
                  with no terminal to ask on, that takes NOPASSWD in sudoers";
    anyhow!("loading eBPF probes needs root, and {cause}; {remedy}").into()
}
