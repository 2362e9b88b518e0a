//! Offsets of kernel structure members, from the running kernel's BTF.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::Write,
    os::fd::AsRawFd,
};

use anyhow::{Context, Result};
use btf_rs::{Backend, Btf, Struct, Type};
use correlator_ebpf::Layout;
use nix::sys::memfd::{MFdFlags, memfd_create};

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

pub fn layout() -> Result<Layout> {
    // Mapping is ten times quicker than parsing, but older kernels do not allow it on the file itself.
    let btf = Btf::from_file_with_backend(PATH, Backend::Mmap)
        .or_else(|_| map_a_copy())
        .or_else(|_| Btf::from_file(PATH))
        .with_context(|| format!("cannot parse {PATH}"))?;
    let mut types = Types { btf, known: HashMap::new() };
    Layout::resolve(|members| {
        members.iter().find_map(|&(path, past)| Some(types.offset(path)? + past)).with_context(|| {
            format!("this kernel has no `{}`; please report its version to the developers", members[0].0)
        })
    })
}

fn map_a_copy() -> Result<Btf> {
    let mut copy = File::from(memfd_create("btf", MFdFlags::MFD_CLOEXEC)?);
    copy.write_all(&fs::read(PATH)?)?;
    Ok(Btf::from_file_with_backend(format!("/proc/self/fd/{}", copy.as_raw_fd()), Backend::Mmap)?)
}

struct Types {
    btf: Btf,
    /// A search by name reads every type. Most structures need none, since an earlier member points to them.
    known: HashMap<String, Vec<Type>>,
}

impl Types {
    fn offset(&mut self, path: &str) -> Option<u32> {
        let (root, members) = path.split_once('.')?;
        let btf = &self.btf;
        let search = || btf.resolve_types_by_name(root).unwrap_or_default();
        let roots = self.known.entry(root.into()).or_insert_with(search);
        let (offset, kind) = roots.iter().find_map(|root| {
            members.split('.').try_fold((0, root.clone()), |(total, current), name| {
                let (offset, inner) = member(btf, &aggregate(btf, current)?, name)?;
                Some((total + offset, inner))
            })
        })?;
        self.note_target(kind);
        Some(offset)
    }

    fn note_target(&mut self, pointer: Type) -> Option<()> {
        let target = self.btf.chained_type_iter(pointer.as_btf_type()?).last()?;
        if let Type::Struct(structure) = &target {
            self.known.entry(self.btf.resolve_name(structure).ok()?).or_insert(vec![target]);
        }
        Some(())
    }
}

/// Looks inside anonymous structures and unions too.
fn member(btf: &Btf, parent: &Struct, name: &str) -> Option<(u32, Type)> {
    parent.members.iter().find_map(|candidate| {
        let (offset, kind) = (candidate.bit_offset() / 8, btf.resolve_chained_type(candidate).ok()?);
        match btf.resolve_name(candidate).unwrap_or_default().as_str() {
            "" => member(btf, &aggregate(btf, kind)?, name).map(|(inner, kind)| (offset + inner, kind)),
            found => (found == name).then_some((offset, kind)),
        }
    })
}

fn aggregate(btf: &Btf, kind: Type) -> Option<Struct> {
    match kind {
        Type::Struct(aggregate) | Type::Union(aggregate) => Some(aggregate),
        Type::Ptr(_) => None,
        alias => aggregate(btf, btf.resolve_chained_type(alias.as_btf_type()?).ok()?),
    }
}
