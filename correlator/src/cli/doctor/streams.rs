//! Which of a process's open descriptors the probes would read.

use std::collections::{BTreeMap, HashMap};

use nix::libc::SOCK_STREAM;
use procfs::{
    ProcResult,
    net::TcpState,
    process::{FDTarget, Process},
};

use super::check::Check;
use crate::output::wording::counted;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Pipe,
    Unix,
    Tcp,
    Listener,
    OtherSocket,
    IoUring,
    Terminal,
    File,
}

impl Kind {
    fn noun(self) -> &'static str {
        match self {
            Self::Pipe => "pipe",
            Self::Unix => "Unix stream socket",
            Self::Tcp => "TCP connection",
            Self::Listener => "TCP listener",
            Self::OtherSocket => "datagram or other socket",
            Self::IoUring => "io_uring",
            Self::Terminal => "terminal",
            Self::File => "file or device",
        }
    }

    fn is_read(self) -> bool {
        matches!(self, Self::Pipe | Self::Unix | Self::Tcp | Self::Listener)
    }
}

pub fn checks(process: &Process) -> ProcResult<Vec<Check>> {
    let descriptors = descriptors(process)?;
    let mut counts = BTreeMap::new();
    descriptors.values().for_each(|&kind| *counts.entry(kind).or_insert(0) += 1);
    let list = |wanted: fn(Kind) -> bool| {
        let kinds = counts.iter().filter(|(kind, _)| wanted(**kind));
        kinds.map(|(kind, &count)| counted(count, kind.noun())).collect::<Vec<_>>().join(", ")
    };

    let standard = [(0, "input"), (1, "output")].map(|(number, name)| match descriptors.get(&number) {
        Some(kind) if kind.is_read() => format!("{name} is a {} (read)", kind.noun()),
        Some(kind) => format!("{name} is a {} (not read)", kind.noun()),
        None => format!("{name} is closed"),
    });
    let mut checks = vec![Check::ok("stdio", standard.join(", "))];
    checks.push(match list(Kind::is_read) {
        none if none.is_empty() => Check::warning(
            "streams",
            "it has no pipe or stream socket open now",
            "those that it opens later are read; if it only starts the agent, ask about that process",
        ),
        read => Check::ok("streams", format!("read: {read}")),
    });
    if counts.contains_key(&Kind::OtherSocket) {
        checks.push(Check::skipped("streams", &format!("not read: {}", list(|it| it == Kind::OtherSocket))));
    }
    if counts.contains_key(&Kind::IoUring) {
        checks.push(Check::warning(
            "streams",
            "it has an io_uring, and each pipe or socket that it uses through one is a gap",
            "if it uses that for pipes or sockets, turn it off or observe the other end; Node does not",
        ));
    }
    Ok(checks)
}

fn descriptors(process: &Process) -> ProcResult<BTreeMap<i32, Kind>> {
    // A kernel without IPv6 has no table for it.
    let tcp = process.tcp()?.into_iter().chain(process.tcp6().unwrap_or_default());
    let tcp = tcp.map(|it| (it.inode, if it.state == TcpState::Listen { Kind::Listener } else { Kind::Tcp }));
    let unix = process.unix()?.into_iter().filter(|it| i32::from(it.socket_type) == SOCK_STREAM);
    let sockets: HashMap<_, _> = tcp.chain(unix.map(|it| (it.inode, Kind::Unix))).collect();
    let is_fifo = |number| {
        let file = std::fs::metadata(format!("/proc/{}/fd/{number}", process.pid));
        file.is_ok_and(|file| std::os::unix::fs::FileTypeExt::is_fifo(&file.file_type()))
    };
    let kind = |number, target| match target {
        FDTarget::Pipe(_) => Kind::Pipe,
        FDTarget::Socket(inode) => sockets.get(&inode).copied().unwrap_or(Kind::OtherSocket),
        FDTarget::AnonInode(name) if name.contains("io_uring") => Kind::IoUring,
        FDTarget::Path(path)
            if ["/dev/pts/", "/dev/tty"].iter().any(|it| path.to_string_lossy().starts_with(it)) =>
        {
            Kind::Terminal
        }
        FDTarget::Path(_) if is_fifo(number) => Kind::Pipe,
        _ => Kind::File,
    };
    // One that is closed meanwhile gives an error.
    Ok(process.fd()?.flatten().map(|open| (open.fd, kind(open.fd, open.target))).collect())
}
