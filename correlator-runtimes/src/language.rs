//! Which language's runtime a file holds, for people to read.

use crate::{elf::Elf, go, java};

/// Bun and Deno offer Node's interface for add-ons too, so they are asked first.
pub fn of(elf: &Elf) -> Option<String> {
    let named = |name: &str, is_present: bool| is_present.then(|| name.to_owned());
    go::name(elf)
        .or_else(|| user_agent(elf, "Bun"))
        .or_else(|| user_agent(elf, "Deno"))
        .or_else(|| named("Node", elf.has_function("node_module_register")))
        .or_else(|| named("Python", elf.has_function("Py_Initialize")))
        .or_else(|| named("Java", java::is_virtual_machine(elf)))
        .or_else(|| named("Rust", !elf.find_constant(b"/rustc/").is_empty()))
}

/// The name and version with which the runtime's HTTP client introduces itself.
fn user_agent(elf: &Elf, name: &str) -> Option<String> {
    let found = elf.find_constant(format!("{name}/").as_bytes());
    // Its parts have versions of their own, which begin with zero.
    found.into_iter().find_map(|address| {
        let text = elf.bytes(address + name.len() as u64 + 1, 12)?;
        let version = text.iter().take_while(|&&it| it.is_ascii_digit() || it == b'.');
        let version = String::from_iter(version.map(|&it| char::from(it)));
        (version.split('.').count() == 3 && !version.starts_with('0')).then(|| format!("{name} {version}"))
    })
}
