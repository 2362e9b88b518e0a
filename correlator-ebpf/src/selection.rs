//! How a cgroup's path is matched against the selectors. The probes do that as a group is made, and correlator does
//! it for those that exist, so both take it from here. Each works a step at a time, as the verifier needs.

use bytemuck::{Pod, Zeroable};

/// The kernel's own limit for a cgroup's path in a tracepoint.
pub const MAX_PATH: usize = 1024;
/// With the zero that ends it.
pub const MAX_PATTERN: usize = 512;
pub const MAX_PATTERNS: u32 = 256;
/// For one pattern and one path. A real pair takes a few hundred.
pub const MAX_STEPS: u32 = 16_384;
/// Paths, units and pods that are named in full.
pub const MAX_KEYS: u32 = 16_384;
pub const MAX_WATCHED: u32 = 32_768;
pub const MAX_ROOTS: u32 = 64;

/// In a pattern, it stands for `**/`.
pub const ANY_DIRECTORIES: u8 = 1;

const POD: u64 = u64::from_be_bytes(*b"\0\0\0\0\0pod");
const SLICE: u64 = u64::from_be_bytes(*b"\0\0.slice");

/// The hashes under which a path may have been selected, as far as it has been read.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Keys {
    pub path: u64,
    /// Of the last name, if that can be a unit of the system's manager, which has only slices above it. Else zero.
    pub unit: u64,
    /// Of the uid in the last name, as in `pod<uid>` and `kubepods-burstable-pod<uid>.slice`. Else zero.
    pub pod: u64,
    /// Where the unit's name begins.
    pub unit_start: u64,
    length: u64,
    last_bytes: u64,
    is_in_uid: u64,
    is_below_others: u64,
}

impl Keys {
    /// For a path from the cgroup that has the id `root`.
    #[inline(always)]
    pub fn begin(&mut self, root: u64) {
        (self.path, self.unit, self.pod, self.unit_start) = (mix(0, root), 0, 0, 0);
        (self.length, self.last_bytes, self.is_in_uid, self.is_below_others) = (0, SLICE, 0, 0);
    }

    #[inline(always)]
    pub fn push(&mut self, byte: u8) {
        let before = self.last_bytes;
        self.last_bytes = before << 8 | u64::from(byte);
        self.length += 1;
        self.path = mix(self.path, byte.into());
        if byte == b'/' {
            self.is_below_others |= u64::from(before << 16 >> 16 != SLICE);
            self.unit = if self.is_below_others == 0 { mix(0, SLICE) } else { 0 };
            (self.unit_start, self.pod, self.is_in_uid) = (self.length, 0, 0);
            return;
        }
        // systemd puts `_` before a name that could be a controller's file, such as `memory.service`.
        if byte == b'_' && before as u8 == b'/' {
            self.unit_start = self.length;
        } else if self.unit != 0 {
            self.unit = mix(self.unit, byte.into());
        }
        if self.last_bytes & 0xff_ffff == POD {
            (self.pod, self.is_in_uid) = (mix(0, POD), 1);
        } else if byte == b'.' {
            self.is_in_uid = 0;
        } else if self.is_in_uid != 0 {
            // systemd keeps dashes for its own hierarchy.
            self.pod = mix(self.pod, if byte == b'_' { b'-' } else { byte }.into());
        }
    }
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

/// A value of `CGROUP_PATTERNS`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
pub struct Pattern {
    /// The id of the cgroup from which its path counts, or zero if it is a unit's name.
    pub root: u64,
    /// `*` and `?` stay within one name.
    pub text: [u8; MAX_PATTERN],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Cursor {
    pattern: u64,
    path: u64,
}

/// A match in progress. After a mismatch it lets the latest `*` take one more byte, or else the latest `**/` one
/// more directory.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Matching {
    at: Cursor,
    /// Each is unset while its place in the pattern is zero.
    star: Cursor,
    directories: Cursor,
}

impl Matching {
    #[inline(always)]
    pub fn begin(&mut self, start: u64) {
        (self.at.pattern, self.at.path, self.star.pattern, self.directories.pattern) = (0, start, 0, 0);
    }

    /// Gives the answer once it is known. `path` ends with a zero.
    #[inline(always)]
    pub fn step(&mut self, pattern: &[u8; MAX_PATTERN], path: &[u8; MAX_PATH]) -> Option<bool> {
        let byte_at = |cursor: Cursor| path[cursor.path as usize % MAX_PATH];
        let (wanted, byte) = (pattern[self.at.pattern as usize % MAX_PATTERN], byte_at(self.at));
        let is_in_name = |byte| byte != 0 && byte != b'/';
        if wanted == ANY_DIRECTORIES {
            self.at.pattern += 1;
            (self.directories, self.star.pattern) = (self.at, 0);
        } else if wanted == b'*' {
            self.at.pattern += 1;
            self.star = self.at;
        } else if wanted == 0 && byte == 0 {
            return Some(true);
        } else if wanted == byte || (wanted == b'?' && is_in_name(byte)) {
            self.at = Cursor { pattern: self.at.pattern + 1, path: self.at.path + 1 };
        } else if self.star.pattern != 0 && is_in_name(byte_at(self.star)) {
            self.star.path += 1;
            self.at = self.star;
        } else if self.directories.pattern != 0 && byte_at(self.directories) != 0 {
            let passed = byte_at(self.directories);
            self.directories.path += 1;
            if passed == b'/' {
                (self.at, self.star.pattern) = (self.directories, 0);
            }
        } else {
            return Some(false);
        }
        None
    }
}

/// A record of `CGROUP_NOTICES`. That of a group which was made goes on with its path from the hierarchy's root.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CgroupNotice {
    pub id: u64,
    /// The id of the mounted cgroup above it. Zero if the group was removed.
    pub root: u64,
    /// Where in the path the part below `root` begins.
    pub start: u64,
}
