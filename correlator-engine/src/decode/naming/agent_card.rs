//! An A2A agent's card: its name, and the requests that are for it.

use compact_str::CompactString;

use crate::{
    decode::{digest::Digester, framing::json::Value, http::servers, protocols::a2a},
    wire::{AgentCard, Digest},
};

const MAX_INTERFACES: usize = 8;

/// The path under which the agent lives, if this is that of its card.
pub fn base(path: &str) -> Option<CompactString> {
    let (base, file) = path.rsplit_once("/.well-known/")?;
    matches!(file, "agent-card.json" | "agent.json").then(|| base.into())
}

pub fn read(body: &[u8], server: Digest, base: &str, digester: &Digester) -> Option<AgentCard> {
    let keys = ["name", "url", "supportedInterfaces", "additionalInterfaces"];
    let [name, url, supported, additional] = Value(body).fields(keys);
    let mut urls = Vec::from_iter(url);
    for interfaces in supported.into_iter().chain(additional) {
        interfaces.cursor().array(|cursor| {
            let url = cursor.value()?.field("url");
            urls.extend(url.filter(|_| urls.len() < MAX_INTERFACES));
            Some(())
        });
    }
    let urls = urls.iter().filter_map(|url| url.name());
    let mut agents = Vec::from_iter(base.is_empty().then(Digest::default));
    for url in urls.chain([base.into()]) {
        let (path, query) = servers::split_target(&url);
        let by_json_rpc = [servers::endpoint(server, path, digester), digester.of(query)];
        agents.push(a2a::agent(by_json_rpc, None, digester));
        agents.push(a2a::rest_agent(path.trim_end_matches('/'), digester));
    }
    Some(AgentCard { name: name?.name().filter(|name| !name.is_empty())?, server, agents })
}
