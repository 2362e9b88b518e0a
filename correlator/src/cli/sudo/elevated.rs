//! The process that `sudo` started. It takes on what the first had, and then goes on as if started by hand.

use std::{
    ffi::OsString,
    io::Read,
    os::{
        fd::{AsRawFd, IntoRawFd},
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    thread,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::{
        signal::{SigSet, SigmaskHow, Signal, kill},
        stat::{Mode, umask},
    },
    unistd::{Gid, Pid, Uid, dup2_raw},
};
use rustix::{io::fcntl_dupfd_cloexec, net::sockopt::socket_peercred};

use super::parcel::{self, Parcel};
use crate::cli::{invoker::Invoker, relay::PASSED_ON};

/// Does nothing unless the arguments have the option, which it removes. Call it before any thread starts or any
/// file is opened.
pub fn take_over(arguments: &mut Vec<OsString>) -> Result<bool> {
    let Some(name) = arguments.get(2).and_then(|it| it.to_str()?.strip_prefix(parcel::OPTION)) else {
        return Ok(false);
    };
    let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?);
    adopt(socket.context("the correlator that called sudo has gone")?)?;
    arguments.remove(2);
    Ok(true)
}

#[expect(unsafe_code, reason = "it replaces this process's variables and descriptors")]
fn adopt(socket: UnixStream) -> Result<()> {
    // Who the caller is comes from the kernel, and never from its own word.
    let peer = socket_peercred(&socket)?;
    let (uid, gid) = (Uid::from_raw(peer.uid.as_raw()), Gid::from_raw(peer.gid.as_raw()));
    let invoker = Invoker::of_sudo()?.filter(|invoker| invoker.uid == uid);
    ensure!(invoker.is_some(), "{} is only for correlator's own use of sudo", parcel::OPTION);
    let status = procfs::process::Process::new(peer.pid.as_raw_pid()).and_then(|caller| caller.status()).ok();
    let groups = status
        .as_ref()
        .filter(|it| it.ruid == uid.as_raw())
        .map(|it| it.groups.iter().map(|&id| Gid::from_raw(id)).collect());
    invoker.into_iter().for_each(|invoker| invoker.stands_as(gid, groups.clone()));
    status
        .and_then(|status| status.umask)
        .into_iter()
        .for_each(|mask| _ = umask(Mode::from_bits_truncate(mask)));

    let Parcel { environment, descriptors } = parcel::receive(&socket)?;
    // All that we hold moves above the numbers that are wanted.
    let free = descriptors.iter().map(|(number, _)| number + 1).fold(socket.as_raw_fd(), i32::max);
    let moved = descriptors.into_iter().map(|(number, it)| Ok((number, fcntl_dupfd_cloexec(it, free)?)));
    let (descriptors, socket) = (moved.collect::<Result<Vec<_>>>()?, fcntl_dupfd_cloexec(socket, free)?);
    // SAFETY: no other thread has been started, and nothing owns the numbers below `free`.
    unsafe {
        std::env::vars_os().for_each(|(name, _)| std::env::remove_var(name));
        for (name, value) in environment.iter().filter(|(name, _)| is_valid(name)) {
            std::env::set_var(name, value);
        }
        for (number, descriptor) in descriptors {
            let _ = dup2_raw(descriptor, number)?.into_raw_fd();
        }
    }
    follow_signals(socket.into())
}

fn is_valid(name: &OsString) -> bool {
    !name.is_empty() && !name.as_encoded_bytes().contains(&b'=')
}

/// What is sent to the first process happens to this one, even a kill.
fn follow_signals(mut socket: UnixStream) -> Result<()> {
    // The thread inherits the mask, and must not be the one to take a signal.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let started = thread::Builder::new().name("caller".into()).spawn(move || {
        let mut number = [0];
        while socket.read_exact(&mut number).is_ok() {
            let signal = PASSED_ON.into_iter().find(|&signal| signal as u8 == number[0]);
            let _ = kill(Pid::this(), signal);
        }
        kill(Pid::this(), Signal::SIGKILL)
    });
    mask.thread_set_mask()?;
    Ok(started.map(drop)?)
}
