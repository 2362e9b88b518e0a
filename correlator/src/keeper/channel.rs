//! Messages between the two processes: a length, JSON, and any descriptors.

use std::{
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use anyhow::{Context, Result, anyhow};
use rustix::{
    io::retry_on_intr,
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
        SendFlags, recvmsg, sendmsg,
    },
};
use serde::{Serialize, de::DeserializeOwned};

const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(8));
/// The keeper does not trust the process that asks. The longest real request holds two paths.
const MAX_REQUEST: u64 = 1 << 18;
const GONE: &str = "correlator's privileged process has ended";

pub struct Channel(UnixStream);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    /// Makes a request that has no answer.
    pub fn tell(&self, request: &impl Serialize) -> Result<()> {
        self.send(request, &[]).context(GONE)
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &impl Serialize) -> Result<T> {
        self.tell(request)?;
        Ok(self.await_answer()?.0)
    }

    pub fn await_answer<T: DeserializeOwned>(&self) -> Result<(T, Vec<OwnedFd>)> {
        let (answer, descriptors): (Result<T, String>, _) = self.receive(u64::MAX).context(GONE)?;
        Ok((answer.map_err(|error| anyhow!(error))?, descriptors))
    }

    /// Gives nothing once the other process has ended, or has sent what is no request.
    pub fn next_request<T: DeserializeOwned>(&self) -> Option<T> {
        Some(self.receive(MAX_REQUEST).ok()?.0)
    }

    /// A failure shows at the next request.
    pub fn answer<T: Serialize>(&self, answer: Result<T>, descriptors: &[BorrowedFd]) {
        let _ = self.send(&answer.map_err(|error| format!("{error:#}")), descriptors);
    }

    /// Whoever waits here for a request gets none.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }

    fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let bytes = [&(json.len() as u64).to_ne_bytes(), &json[..]].concat();
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        let sent =
            retry_on_intr(|| sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL))?;
        (&self.0).write_all(&bytes[sent..])
    }

    fn receive<T: DeserializeOwned>(&self, limit: u64) -> io::Result<(T, Vec<OwnedFd>)> {
        let (mut space, mut length) = ([MaybeUninit::uninit(); CONTROL_SPACE], [0; 8]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(&mut length)];
        let received = retry_on_intr(|| recvmsg(&self.0, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC))?;
        (&self.0).read_exact(&mut length[received.bytes..])?;
        let descriptors = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
            _ => Vec::new(),
        };
        let mut json = vec![0; u64::from_ne_bytes(length).min(limit) as usize];
        (&self.0).read_exact(&mut json)?;
        Ok((serde_json::from_slice(&json)?, descriptors))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_brings_its_descriptors_or_its_error() {
        let (asker, keeper) = Channel::pair().unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        keeper.answer(Ok(7), &[writer.as_fd()]);
        keeper.answer::<u8>(Err(anyhow!("cause").context("effect")), &[]);
        drop((writer, keeper));

        let (seven, mut descriptors) = asker.await_answer::<u8>().unwrap();
        std::fs::File::from(descriptors.remove(0)).write_all(&[seven]).unwrap();
        let mut byte = [0];
        reader.read_exact(&mut byte).unwrap();
        assert_eq!(byte, [7]);
        assert_eq!(asker.await_answer::<u8>().unwrap_err().to_string(), "effect: cause");
        assert_eq!(asker.await_answer::<u8>().unwrap_err().to_string(), GONE);
    }

    #[test]
    fn a_request_that_claims_any_length_takes_bounded_memory() {
        let (asker, keeper) = Channel::pair().unwrap();
        (&asker.0).write_all(&u64::MAX.to_ne_bytes()).unwrap();
        asker.hang_up();
        assert_eq!(keeper.next_request::<u8>(), None);
    }
}
