//! What goes over the socket: the environment, each open descriptor, and then one byte for each signal.

use std::{
    ffi::{OsStr, OsString},
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd, RawFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};

/// Follows the subcommand, with the socket's name.
pub const OPTION: &str = "--handover=";
/// More than `execve` takes.
const MAX_ENVIRONMENT: u64 = 8 << 20;
const END: RawFd = -1;

pub struct Parcel {
    pub environment: Vec<(OsString, OsString)>,
    /// Each with the number that it had.
    pub descriptors: Vec<(RawFd, OwnedFd)>,
}

pub fn send(mut socket: &UnixStream, descriptors: &[(RawFd, OwnedFd)]) -> io::Result<()> {
    let texts = std::env::vars_os().flat_map(<[OsString; 2]>::from);
    let environment: Vec<_> =
        texts.flat_map(|text| text.into_encoded_bytes().into_iter().chain([0])).collect();
    socket.write_all(&(environment.len() as u64).to_ne_bytes())?;
    socket.write_all(&environment)?;
    for (number, descriptor) in descriptors {
        let (mut space, rights) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [descriptor.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&rights));
        sendmsg(socket, &[IoSlice::new(&number.to_ne_bytes())], &mut control, SendFlags::empty())?;
    }
    socket.write_all(&END.to_ne_bytes())
}

pub fn receive(mut socket: &UnixStream) -> io::Result<Parcel> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_ne_bytes(length).min(MAX_ENVIRONMENT) as usize];
    socket.read_exact(&mut bytes)?;
    let mut texts = bytes.split(|&byte| byte == 0).map(|text| OsStr::from_bytes(text).to_owned());
    let environment = std::iter::from_fn(|| texts.next().zip(texts.next())).collect();
    let mut descriptors = Vec::new();
    loop {
        let (mut space, mut number) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [0; 4]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        recvmsg(socket, &mut [IoSliceMut::new(&mut number)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let Some(RecvAncillaryMessage::ScmRights(received)) = control.drain().next() else {
            return Ok(Parcel { environment, descriptors });
        };
        descriptors.extend(received.map(|descriptor| (RawFd::from_ne_bytes(number), descriptor)));
    }
}
