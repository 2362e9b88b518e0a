//! The kernel structure members that the probes read. Rust probes have no CO-RE, so correlator
//! finds each offset in the running kernel's BTF.

use bytemuck::{Pod, Zeroable};

/// A path such as `task_struct.files`, and a number of bytes past it.
pub type Member = (&'static str, u32);

/// The offset of an optional member that this kernel lacks.
pub const ABSENT: u32 = u32::MAX;

macro_rules! layout {
    (
        $($field:ident: $($path:literal $(+ $past:literal)?)|+,)*
        @optional $($optional:ident: $($optional_path:literal)|+,)*
    ) => {
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub struct Layout {
            $(pub $field: u32,)*
            $(pub $optional: u32,)*
        }

        impl Layout {
            /// Asks for each field's offset, given the members that it may be on different kernels.
            pub fn resolve<E>(mut offset: impl FnMut(&[Member]) -> Result<u32, E>) -> Result<Self, E> {
                Ok(Self {
                    $($field: offset(&[$(($path, 0 $(+ $past)?)),+])?,)*
                    $($optional: offset(&[$(($optional_path, 0)),+]).unwrap_or(ABSENT),)*
                })
            }
        }
    };
}

layout! {
    // x86-64, then arm64, whose first register holds the return value by the time of `sys_exit`.
    regs_number: "pt_regs.orig_ax" | "pt_regs.syscallno",
    regs_mode: "pt_regs.cs" | "pt_regs.pstate",
    regs_arg0: "pt_regs.di" | "pt_regs.orig_x0",
    regs_arg1: "pt_regs.si" | "pt_regs.regs" + 8,
    regs_arg2: "pt_regs.dx" | "pt_regs.regs" + 16,
    regs_arg3: "pt_regs.r10" | "pt_regs.regs" + 24,

    task_tgid: "task_struct.tgid",
    task_thread: "task_struct.pid",
    task_name: "task_struct.comm",
    task_parent: "task_struct.real_parent",
    task_leader: "task_struct.group_leader",
    task_pid: "task_struct.thread_pid",
    task_signal: "task_struct.signal",
    task_files: "task_struct.files",
    task_mm: "task_struct.mm",
    task_works: "task_struct.task_works",
    signal_live: "signal_struct.live",
    pid_level: "pid.level",
    pid_numbers: "pid.numbers",
    upid_number: "upid.nr",
    upid_namespace: "upid.ns",
    upid_size: "upid.ns" + 8,
    pid_namespace_inode: "pid_namespace.ns.inum",
    mm_arg_start: "mm_struct.arg_start",
    mm_arg_end: "mm_struct.arg_end",
    mm_env_start: "mm_struct.env_start",
    mm_env_end: "mm_struct.env_end",

    // A cgroup begins with its `self`, so this also points to the parent cgroup.
    cgroup_parent: "cgroup.self.parent",
    cgroup_node: "cgroup.kn",
    cgroup_root: "cgroup.root",
    node_id: "kernfs_node.id",
    root_hierarchy: "cgroup_root.hierarchy_id",

    files_table: "files_struct.fdt",
    table_size: "fdtable.max_fds",
    table_files: "fdtable.fd",
    file_inode: "file.f_inode",
    file_mode: "file.f_mode",
    file_private: "file.private_data",
    file_release: "file.f_task_work" | "file.f_rcuhead" | "file.f_u",
    inode_mode: "inode.i_mode",
    inode_number: "inode.i_ino",
    inode_superblock: "inode.i_sb",

    // `tail` follows `head`, and `len` follows `offset`.
    pipe_head: "pipe_inode_info.head",
    pipe_slots: "pipe_inode_info.ring_size",
    pipe_buffers: "pipe_inode_info.bufs",
    buffer_offset: "pipe_buffer.offset",
    buffer_size: "pipe_buffer.private" + 8,

    socket_type: "socket.type",
    socket_sock: "socket.sk",
    sock_family: "sock_common.skc_family",
    sock_net: "sock_common.skc_net.net",
    sock_local4: "sock_common.skc_rcv_saddr",
    sock_peer4: "sock_common.skc_daddr",
    // A kernel without IPv6 has no such sockets, so its offsets are never used.
    sock_local6: "sock_common.skc_v6_rcv_saddr" | "sock_common.skc_rcv_saddr",
    sock_peer6: "sock_common.skc_v6_daddr" | "sock_common.skc_daddr",
    // Unlike `skc_num`, this outlives a reset.
    sock_local_port: "inet_sock.inet_sport",
    sock_peer_port: "sock_common.skc_dport",
    net_inode: "net.ns.inum",
    unix_peer: "unix_sock.peer",
    unix_name: "unix_sock.addr",

    @optional
    request_file: "io_kiocb.file",
    request_operation: "io_kiocb.opcode",
    request_flags: "io_kiocb.flags",
    request_descriptor: "io_kiocb.cqe.fd",
    request_ring: "io_kiocb.ctx",
    // A request points to its task before Linux 6.13, and to the task's `io_uring_task` from then on.
    request_task: "io_kiocb.task",
    request_submitter: "io_kiocb.tctx",
    submitter_task: "io_uring_task.task",
    ring_file_count: "io_ring_ctx.file_table.data.nr" | "io_ring_ctx.nr_user_files",
    ring_files: "io_ring_ctx.file_table.data.nodes" | "io_ring_ctx.file_table.files",
    // Before Linux 6.13, the table holds the files themselves.
    slot_file: "io_rsrc_node.file_ptr",
    splice_input: "io_splice.splice_fd_in",
    splice_flags: "io_splice.flags",
}

impl Layout {
    /// False if the kernel has no io_uring, or one that the probes do not know.
    pub fn knows_io_uring(&self) -> bool {
        ![
            self.request_file,
            self.request_operation,
            self.request_flags,
            self.request_descriptor,
            self.request_ring,
            self.request_task.min(self.request_submitter.max(self.submitter_task)),
            self.ring_file_count,
            self.ring_files,
            self.splice_input,
            self.splice_flags,
        ]
        .contains(&ABSENT)
    }
}
