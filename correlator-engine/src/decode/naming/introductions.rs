//! The names that programs give themselves. An SDK's default says nothing of who they are, and counts as none.

use compact_str::CompactString;

use crate::{
    decode::framing::json::{Value, name},
    wire::{ClientInfo, Language, RawProgram, Software},
};

/// MCP's `clientInfo`.
pub fn client(info: Value) -> ClientInfo {
    let [name, version] = info.fields(["name", "version"]).map(|it| it?.name().filter(|it| !it.is_empty()));
    if (name.as_deref(), version.as_deref()) == (Some("mcp"), Some("0.1.0")) {
        return ClientInfo { name: None, software: Software::in_language(Some(Language::Python)) };
    }
    let mut software = Software::default();
    name.iter().zip(&version).for_each(|(name, version)| software.add(name, version));
    ClientInfo { name, software }
}

/// The name in MCP's `serverInfo`, or an empty one.
pub fn server(given: &[u8]) -> CompactString {
    // FastMCP ends its default in four random digits.
    let is_default = match given.split_last_chunk() {
        _ if matches!(given, b"FastMCP" | b"mcp-server") => true,
        Some((start, [b'-', _, _, _, _])) => start.starts_with(b"FastMCP"),
        _ => false,
    };
    if is_default { CompactString::default() } else { name(given) }
}

/// The service that a program's variables name, as an OpenTelemetry SDK reads them.
pub fn configured(program: &RawProgram) -> Option<CompactString> {
    let by_name = program.service_name.as_deref().map(<[u8]>::trim_ascii).filter(|it| !it.is_empty());
    by_name.map(name).or_else(|| {
        let attributes = program.resource_attributes.as_deref()?.split(|&byte| byte == b',');
        let mut values = attributes.filter_map(|it| {
            it.trim_ascii().strip_prefix(b"service.name")?.trim_ascii_start().strip_prefix(b"=")
        });
        let decoded: Vec<_> = percent_encoding::percent_decode(values.next_back()?.trim_ascii()).collect();
        Some(name(&decoded)).filter(|it| !it.is_empty())
    })
}
