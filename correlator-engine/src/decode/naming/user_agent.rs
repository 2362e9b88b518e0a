//! What a `User-Agent` says of its sender. Only the products below are taken from it.

use crate::wire::{
    Language::{self, Node, Python},
    Software,
};

const MAX_LENGTH: usize = 512;

/// How each product begins in lower case, its language, and the package whose version follows.
const PRODUCTS: [(&str, Option<Language>, Option<&str>); 22] = [
    ("agents/python ", Some(Python), Some("openai-agents")),
    ("pydantic-ai/", Some(Python), Some("pydantic-ai-slim")),
    ("strands-agents/", None, Some("strands-agents")),
    ("google-adk/", None, Some("google-adk")),
    ("otel-otlp-exporter-python/", Some(Python), Some("opentelemetry-exporter-otlp")),
    ("python-httpx/", Some(Python), Some("httpx")),
    ("python-httpx2/", Some(Python), Some("httpx2")),
    ("python-requests/", Some(Python), None),
    ("python-urllib", Some(Python), None),
    ("python/", Some(Python), None),
    ("grpc-python", Some(Python), None),
    ("agents/javascript ", Some(Node), Some("@openai/agents")),
    ("ai/", None, Some("ai")),
    ("ai-sdk/mcp/", Some(Node), Some("@ai-sdk/mcp")),
    ("otel-otlp-exporter-javascript/", Some(Node), Some("@opentelemetry/otlp-exporter-base")),
    ("claude-code/", None, Some("claude-code")),
    ("node ", Some(Node), None),
    ("node.js/", Some(Node), None),
    ("node-fetch", Some(Node), None),
    ("undici", Some(Node), None),
    ("axios/", Some(Node), None),
    ("grpc-node", Some(Node), None),
];

pub fn read(value: &[u8]) -> Software {
    let text = String::from_utf8_lossy(&value[..value.len().min(MAX_LENGTH)]).to_lowercase() + " ";
    let mut software = Software::default();
    let starts = std::iter::once(0).chain(text.match_indices(' ').map(|(index, _)| index + 1));
    for from_word in starts.map(|start| &text[start..]) {
        for (product, language, library) in PRODUCTS {
            let Some(rest) = from_word.strip_prefix(product) else { continue };
            software.language = software.language.or(language);
            if let Some((library, version)) = library.zip(rest.split([' ', ',', ';']).next()) {
                software.add(library, version);
            }
        }
    }
    software
}
