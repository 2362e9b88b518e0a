//! Reading the kernel's structures, at the offsets that correlator found in BTF.

use core::{arch::asm, ffi::c_void, ptr};

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_probe_read_kernel, bpf_probe_read_user, generated};
use bytemuck::Zeroable;
use correlator_ebpf::{FOREIGN_PID, Settings};

#[unsafe(no_mangle)]
pub static SETTINGS: Settings = zeroed();

/// The value that the loader wrote, not the zero that the compiler sees.
macro_rules! setting {
    ($($field:ident).+) => {
        $crate::kernel::volatile(&$crate::kernel::SETTINGS.$($field).+)
    };
}

macro_rules! at {
    ($member:ident) => {
        setting!(layout.$member) as u64
    };
}

#[inline(always)]
pub fn volatile<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { ptr::read_volatile(value) }
}

/// For a static from which new map entries are copied, since the stack has no room to make them.
pub const fn zeroed<T: Zeroable>() -> T {
    // SAFETY: that is what `Zeroable` promises.
    unsafe { core::mem::zeroed() }
}

/// Writes a word that other CPUs read, whole and in its turn.
#[inline(always)]
pub fn store<T: Copy>(place: &mut T, value: T) {
    // SAFETY: a reference is valid for writes.
    unsafe { ptr::write_volatile(place, value) }
}

/// Copies a structure of whole words. The compiler's own way is a loop over its bytes.
#[inline(always)]
pub fn copy_words<T: Copy>(to: &mut T, from: &T) {
    const { assert!(align_of::<T>() == 8) };
    let (to, from) = (ptr::from_mut(to).cast::<u64>(), ptr::from_ref(from).cast::<u64>());
    for index in 0..size_of::<T>() / 8 {
        // SAFETY: both are references to that many words.
        unsafe { to.add(index).write_volatile(from.add(index).read_volatile()) };
    }
}

/// Hides a value's origin from the compiler, so that a bound is checked on the register then used.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: the instruction changes nothing. With none, two lines would share an address, and the
    // kernel refuses such line information.
    unsafe { asm!("{0} += 0", inout(reg) value, options(nomem, nostack)) };
    value
}

/// `AtomicU64::fetch_add` does not compile for this target.
#[inline(always)]
pub fn fetch_add(counter: *mut u64, mut amount: u64) -> u64 {
    // SAFETY: the verifier proves that `counter` points into a map value.
    unsafe {
        asm!("{v} = atomic_fetch_add((u64 *)({p} + 0), {v})", v = inout(reg) amount, p = in(reg) counter);
    }
    amount
}

/// A direct load, for pointers whose type the verifier knows. Much cheaper than [`read`].
#[inline(always)]
fn load<T: Copy>(base: *const u8, offset: u64) -> T {
    // SAFETY: the verifier checks the access against BTF, and the kernel turns a fault into zero.
    unsafe { base.add(offset as usize).cast::<T>().read_volatile() }
}

/// Reads any kernel address; a fault gives zero.
#[inline(always)]
pub fn read<T: Default>(address: u64) -> T {
    // SAFETY: the helper handles faults, and every `T` here is plain integers.
    unsafe { bpf_probe_read_kernel(address as *const T) }.unwrap_or_default()
}

/// Reads the current process's memory; a fault gives zero.
#[inline(always)]
pub fn read_user<T: Default>(address: u64) -> T {
    // SAFETY: the helper handles faults, and every `T` here is plain integers.
    unsafe { bpf_probe_read_user(address as *const T) }.unwrap_or_default()
}

/// Calls `step` until it returns non-zero, at most `limit` times.
#[inline(always)]
pub fn repeat<T>(limit: u32, step: extern "C" fn(u64, &mut T) -> i64, state: &mut T) {
    // SAFETY: `state` outlives the call, and has the type that `step` expects.
    unsafe { generated::bpf_loop(limit, step as *mut c_void, ptr::from_mut(state).cast(), 0) };
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { generated::bpf_ktime_get_ns() }
}

/// The saved user registers, which still hold a system call's arguments when it returns.
#[derive(Clone, Copy)]
pub struct Registers(pub *const u8);

impl Registers {
    #[inline(always)]
    pub fn number(self) -> u32 {
        load(self.0, at!(regs_number))
    }

    #[inline(always)]
    pub fn arguments(self) -> [u64; 4] {
        [
            load(self.0, at!(regs_arg0)),
            load(self.0, at!(regs_arg1)),
            load(self.0, at!(regs_arg2)),
            load(self.0, at!(regs_arg3)),
        ]
    }

    /// A 32-bit program numbers its system calls differently.
    #[inline(always)]
    pub fn is_32_bit(self) -> bool {
        const USER32_CS: u16 = 0x23;
        const PSR_MODE32_BIT: u16 = 0x10;
        let mode: u16 = load(self.0, at!(regs_mode));
        if cfg!(bpf_target_arch = "x86_64") { mode == USER32_CS } else { mode & PSR_MODE32_BIT != 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Task(pub *const u8);

impl Task {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper has no preconditions.
        Self(unsafe { generated::bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(load(self.0, at!(task_parent)))
    }

    #[inline(always)]
    pub fn thread(self) -> u32 {
        load(self.0, at!(task_thread))
    }

    #[inline(always)]
    pub fn is_leader(self) -> bool {
        self.thread() == load::<u32>(self.0, at!(task_tgid))
    }

    #[inline(always)]
    pub fn is_last_thread(self) -> bool {
        load::<u32>(load(self.0, at!(task_signal)), at!(signal_live)) == 0
    }

    #[inline(always)]
    pub fn name(self) -> [u8; 16] {
        read(self.0 as u64 + at!(task_name))
    }

    /// The process id as correlator's own PID namespace numbers it.
    #[inline(always)]
    pub fn pid(self) -> u32 {
        let global = load(self.0, at!(task_tgid));
        if setting!(pid_namespace) == 0 {
            return global;
        }
        let leader: u64 = read(self.0 as u64 + at!(task_leader));
        let mut search =
            Numbering { pid: read(leader + at!(task_pid)), found: u64::from(global | FOREIGN_PID) };
        // The kernel's own helper fails for a process in a namespace nested below ours.
        repeat(read::<u32>(search.pid + at!(pid_level)) + 1, number_at_level, &mut search);
        search.found as u32
    }

    /// The `struct file` behind a descriptor, or zero.
    #[inline(always)]
    pub fn file(self, descriptor: u32) -> u64 {
        let table: *const u8 = load(load(self.0, at!(task_files)), at!(files_table));
        if descriptor >= load::<u32>(table, at!(table_size)) {
            return 0;
        }
        read(load::<u64>(table, at!(table_files)) + u64::from(descriptor) * 8)
    }

    /// The latest work that it has to do before it returns to user space, or zero.
    #[inline(always)]
    pub fn deferred_work(self) -> u64 {
        // To the verifier it is a pointer, which allows no arithmetic.
        if load::<u64>(self.0, at!(task_works)) == 0 { 0 } else { read(self.0 as u64 + at!(task_works)) }
    }

    /// Where the command line lies in user memory.
    #[inline(always)]
    pub fn arguments(self) -> (u64, u64) {
        let mm = load(self.0, at!(task_mm));
        (load(mm, at!(mm_arg_start)), load(mm, at!(mm_arg_end)))
    }

    /// Where the environment lies in user memory.
    #[inline(always)]
    pub fn environment(self) -> (u64, u64) {
        let mm = load(self.0, at!(task_mm));
        (load(mm, at!(mm_env_start)), load(mm, at!(mm_env_end)))
    }
}

#[inline(always)]
pub fn current_pid() -> u32 {
    if setting!(pid_namespace) == 0 {
        (bpf_get_current_pid_tgid() >> 32) as u32
    } else {
        Task::current().pid()
    }
}

struct Numbering {
    pid: u64,
    found: u64,
}

extern "C" fn number_at_level(level: u64, search: &mut Numbering) -> i64 {
    let upid = search.pid + at!(pid_numbers) + level * at!(upid_size);
    let namespace: u64 = read(upid + at!(upid_namespace));
    if read::<u32>(namespace + at!(pid_namespace_inode)) != setting!(pid_namespace) {
        return 0;
    }
    search.found = u64::from(read::<u32>(upid + at!(upid_number)));
    1
}
