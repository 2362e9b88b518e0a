//! A standard stream is shared with others, and Node makes it non-blocking for all of them.

use std::{
    io::{self, Write},
    os::fd::AsFd,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Waits for room, whatever the descriptor's mode.
pub struct Blocking<W>(pub W);

impl<W: AsFd> Blocking<W> {
    fn retry<T>(&mut self, mut attempt: impl FnMut(&mut W) -> io::Result<T>) -> io::Result<T> {
        loop {
            match attempt(&mut self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    // The next attempt meets whatever went wrong here.
                    let _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                result => return result,
            }
        }
    }
}

impl<W: Write + AsFd> Write for Blocking<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(|sink| sink.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.retry(Write::flush)
    }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::net::UnixStream, thread};

    use super::*;

    #[test]
    fn a_non_blocking_stream_takes_more_than_it_has_room_for() {
        let (mut reader, writer) = UnixStream::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        let filled = std::iter::from_fn(|| (&writer).write(&[0; 4096]).ok()).sum::<usize>() as u64;
        let writing = thread::spawn(move || Blocking(writer).write_all(&vec![0; 8 << 20]));
        assert_eq!(io::copy(&mut reader, &mut io::sink()).unwrap(), filled + (8 << 20));
        writing.join().unwrap().unwrap();
    }
}
