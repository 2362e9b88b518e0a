//! The keeper's life: it is forked, and ends when its first channel is closed, even if that is by a SIGKILL.

use std::{
    fs::{self, File},
    io,
    os::fd::{AsFd, AsRawFd, RawFd},
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use nix::{
    libc,
    sys::{prctl, signal::SigSet, wait::waitpid},
    unistd::{ForkResult, Pid, dup2_stdin, dup2_stdout, fork},
};

use super::channel::Channel;

/// A further job for the keeper, with a thread of its own, so that a slow disk cannot hold up the first job.
pub struct Errand {
    /// The keeper's end.
    pub channel: Channel,
    /// Those that `serve` owns, which become the keeper's alone.
    pub descriptors: Vec<RawFd>,
    pub serve: Box<dyn FnOnce(&Channel) + Send>,
}

pub struct Keeper {
    pub channel: Channel,
    /// Dropped after the channel, which tells it to end.
    _child: Child,
}

struct Child(Pid);

impl Keeper {
    /// `serve` runs in the child, which has no descriptor of ours but standard error. Call it while no other thread
    /// can hold a lock.
    #[expect(unsafe_code, reason = "it forks, and each side closes descriptors that have owners")]
    pub fn start(errand: Option<Errand>, serve: impl FnOnce(&Channel)) -> io::Result<Self> {
        let (channel, keepers_end) = Channel::pair()?;
        // SAFETY: the caller has said that no lock is held.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            if let Some(Errand { descriptors, serve, .. }) = errand {
                // To drop it would clean up after what the keeper is still to do.
                std::mem::forget(serve);
                // SAFETY: their owner has been forgotten.
                descriptors.into_iter().for_each(|number| _ = unsafe { libc::close(number) });
            }
            return Ok(Self { channel, _child: Child(child) });
        }
        let work = AssertUnwindSafe(|| -> io::Result<()> {
            // A signal to the whole group is for the other process, which still has a summary to make.
            SigSet::all().thread_block()?;
            prctl::set_name(c"correlator-keep")?;
            let null = File::options().read(true).write(true).open("/dev/null")?;
            dup2_stdin(&null).and(dup2_stdout(&null))?;
            let channels = [&keepers_end].into_iter().chain(errand.as_ref().map(|it| &it.channel));
            let mut kept: Vec<_> =
                channels.map(|it| it.as_fd().as_raw_fd()).chain([null.as_raw_fd()]).collect();
            kept.extend(errand.iter().flat_map(|it| &it.descriptors));
            let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
            let open: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
            for number in open.into_iter().filter(|number| *number > 2 && !kept.contains(number)) {
                // SAFETY: the owners are in frames to which this process never returns.
                unsafe { libc::close(number) };
            }
            let Some(Errand { channel, serve: run_errand, .. }) = errand else {
                serve(&keepers_end);
                return Ok(());
            };
            thread::scope(|scope| {
                thread::Builder::new().name("errand".into()).spawn_scoped(scope, || run_errand(&channel))?;
                let served = catch_unwind(AssertUnwindSafe(|| serve(&keepers_end)));
                channel.hang_up();
                served.map_err(|_| io::ErrorKind::Other.into())
            })
        });
        let has_failed = !matches!(catch_unwind(work), Ok(Ok(())));
        // SAFETY: it ends the process, without the clean-up that is the parent's to do.
        unsafe { libc::_exit(has_failed.into()) }
    }
}

impl Drop for Child {
    /// Whoever has waited for correlator can rely on its probes being gone.
    fn drop(&mut self) {
        while waitpid(self.0, None) == Err(nix::Error::EINTR) {}
    }
}
