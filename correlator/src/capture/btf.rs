//! Offsets of kernel structure members, from the running kernel's BTF.

use anyhow::{Context, Result};
use btf_rs::{Backend, Btf, Struct, Type};
use correlator_ebpf::Layout;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

pub fn layout() -> Result<Layout> {
    // Mapping is ten times quicker than parsing, but older kernels do not allow it.
    let btf = Btf::from_file_with_backend(PATH, Backend::Mmap)
        .or_else(|_| Btf::from_file(PATH))
        .with_context(|| format!("cannot parse {PATH}"))?;
    Layout::resolve(|members| {
        members.iter().find_map(|&(path, past)| Some(offset(&btf, path)? + past)).with_context(|| {
            format!("this kernel has no `{}`; please report its version to the developers", members[0].0)
        })
    })
}

fn offset(btf: &Btf, path: &str) -> Option<u32> {
    let (root, members) = path.split_once('.')?;
    btf.resolve_types_by_name(root).ok()?.into_iter().find_map(|mut current| {
        let mut total = 0;
        for name in members.split('.') {
            let (offset, inner) = member(btf, &aggregate(btf, current)?, name)?;
            (total, current) = (total + offset, inner);
        }
        Some(total)
    })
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
