//! Links that hold many uprobes each, which aya cannot make yet. Perf events take a global lock for tens
//! of milliseconds as each is removed, so one process's exit would delay the next one's probes.
#![expect(unsafe_code, reason = "aya has no call for BPF_TRACE_UPROBE_MULTI")]

use std::{
    ffi::CString,
    os::fd::{AsFd, AsRawFd, OwnedFd},
};

use anyhow::{Context, Result};
use aya::{Ebpf, maps::Map};
use aya_obj::{
    Object, ProgramSection,
    generated::{
        BPF_F_SLEEPABLE, BPF_F_UPROBE_MULTI_RETURN, bpf_attach_type::BPF_TRACE_UPROBE_MULTI, bpf_cmd,
        bpf_prog_type::BPF_PROG_TYPE_KPROBE,
    },
};

use crate::capture::kernel::call::bpf;
use correlator_engine::wire::Pid;
use correlator_runtimes::Probe;

/// Loads programs of `object` so that they share the maps of `loaded`, which was made from it.
pub fn load(object: &[u8], loaded: &Ebpf, names: [&str; 3]) -> Result<[OwnedFd; 3]> {
    let mut object = Object::parse(object)?;
    let features = aya::features().btf().context("this kernel takes no BTF")?;
    let types = object.fixup_and_sanitize_btf(features)?.context("the probes lack BTF")?.to_bytes();
    let types = bpf(bpf_cmd::BPF_BTF_LOAD, |attributes| {
        attributes.__bindgen_anon_7.btf = types.as_ptr() as u64;
        attributes.__bindgen_anon_7.btf_size = types.len() as u32;
    })?;

    let definitions = std::mem::take(&mut object.maps);
    let maps = definitions.iter().filter_map(|(name, definition)| {
        use Map::*;
        let (Array(map) | CgroupArray(map) | HashMap(map) | LruHashMap(map) | PerCpuArray(map)
        | RingBuf(map)) = loaded.map(name)?
        else {
            return None;
        };
        Some((name.as_str(), map.fd().as_fd().as_raw_fd(), definition))
    });
    let text = object.functions.keys().map(|&(section, _)| section).collect();
    object.relocate_maps(maps, &text)?;
    object.relocate_calls(&text)?;

    let [first, second, third] = names.map(|name| -> Result<_> {
        let program = object.programs.get(name).with_context(|| format!("the probes lack {name}"))?;
        let code = &object.functions[&program.function_key()];
        let functions = code.func_info.func_info_bytes();
        let may_sleep = matches!(program.section, ProgramSection::UProbe { sleepable: true });
        let mut label = [0; 16];
        label.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as _);
        Ok(bpf(bpf_cmd::BPF_PROG_LOAD, |attributes| {
            attributes.__bindgen_anon_3.prog_type = BPF_PROG_TYPE_KPROBE as u32;
            attributes.__bindgen_anon_3.expected_attach_type = BPF_TRACE_UPROBE_MULTI as u32;
            attributes.__bindgen_anon_3.prog_flags = if may_sleep { BPF_F_SLEEPABLE } else { 0 };
            attributes.__bindgen_anon_3.prog_name = label;
            attributes.__bindgen_anon_3.license = program.license.as_ptr() as u64;
            attributes.__bindgen_anon_3.insns = code.instructions.as_ptr() as u64;
            attributes.__bindgen_anon_3.insn_cnt = code.instructions.len() as u32;
            attributes.__bindgen_anon_3.prog_btf_fd = types.as_raw_fd() as u32;
            attributes.__bindgen_anon_3.func_info = functions.as_ptr() as u64;
            attributes.__bindgen_anon_3.func_info_cnt = code.func_info.len() as u32;
            attributes.__bindgen_anon_3.func_info_rec_size = code.func_info_rec_size as u32;
        })?)
    });
    Ok([first?, second?, third?])
}

pub fn attach(program: &OwnedFd, path: &str, pid: Pid, places: &[Probe], on_return: bool) -> Result<OwnedFd> {
    let path = CString::new(path)?;
    let (offsets, cookies): (Vec<_>, Vec<_>) = places.iter().map(|it| (it.offset, it.cookie)).unzip();
    Ok(bpf(bpf_cmd::BPF_LINK_CREATE, |attributes| {
        // SAFETY: every member of these unions is plain integers.
        let probes = unsafe { &mut attributes.link_create.__bindgen_anon_3.uprobe_multi };
        (probes.path, probes.pid, probes.cnt) = (path.as_ptr() as u64, pid, offsets.len() as u32);
        (probes.offsets, probes.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
        probes.flags = if on_return { BPF_F_UPROBE_MULTI_RETURN } else { 0 };
        attributes.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        attributes.link_create.attach_type = BPF_TRACE_UPROBE_MULTI as u32;
    })?)
}
