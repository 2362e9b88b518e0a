//! What the nodes of a cluster export for the join, as a gate gets it: mixed by the Collector, in OTLP's protobuf.

use std::hash::{DefaultHasher, Hash, Hasher};

const NODES: u64 = 1000;
const PODS: u64 = 10 * NODES;
/// One call in so many loses its context on the way.
pub const FAULTY: u64 = 1000;

/// The spans of this call's records. Every second call is made for another, and every tenth writes to memory.
pub fn of_call(call: u64) -> Vec<Vec<u8>> {
    let [hop, trace, parent] = ["hop", "trace", "parent"].map(|name| id(name, call));
    let context = ("context", hex(&trace) + &hex(&id("span", call)[..8]));
    let (client, server) = (random(("client", call)) % PODS, random(("server", call)) % PODS);
    let arrived = if call.is_multiple_of(FAULTY) { &[][..] } else { std::slice::from_ref(&context) };
    let mut spans = vec![
        span(hop, "sent", call, client, std::slice::from_ref(&context)),
        span(hop, "received", call, server, arrived),
    ];
    let (named, after) = (("hop", hex(&hop)), ("after_us", (random(call) % 1_000_000).to_string()));
    if call.is_multiple_of(2) {
        let pairs = [named.clone(), context.clone(), ("parent", hex(&parent)), after.clone()];
        spans.push(span(trace, "delegated", call, client, &pairs));
    }
    if call % 10 == 1 {
        let pairs = [named, context, after, ("task", hex(&id("task", call)))];
        spans.extend([
            span(trace, "wrote", call, server, &pairs),
            span(hop, "wrote", call, server, &pairs[1..]),
        ]);
    }
    spans
}

/// Under any other scope than `correlator.join`, they stand for an application's spans.
pub fn export(scope: &str, spans: &[Vec<u8>]) -> Vec<u8> {
    let spans = spans.iter().flat_map(|span| field(2, span));
    let scope: Vec<_> = field(1, &field(1, scope.as_bytes())).into_iter().chain(spans).collect();
    let resource = field(1, &field(1, &attribute("service.name", "correlator")));
    field(1, &[resource, field(2, &scope)].concat())
}

fn span(filed_under: [u8; 16], kind: &str, call: u64, pod: u64, facts: &[(&str, String)]) -> Vec<u8> {
    let (workload, uid) = (format!("agent-{}", pod % 200), hex(&id("pod", pod)));
    let container = hex(&id("container", pod)) + &hex(&id("rest", pod));
    let slices = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable";
    let actor = [
        ("method", "SendMessage".into()),
        ("host", format!("node-{}.eu-west-1.compute.internal", pod % NODES)),
        ("pid", (10_000 + pod).to_string()),
        ("program", "python3".into()),
        ("service", workload.clone()),
        ("cgroup", format!("{slices}-pod{uid}.slice/cri-containerd-{container}.scope")),
        ("namespace", "agents".into()),
        ("pod", format!("{workload}-7d9f8b6c5d-{}", &uid[..5])),
        ("workload_kind", "Deployment".into()),
        ("workload", workload),
        ("container", "main".into()),
    ];
    let mut span =
        [field(1, &filed_under), field(2, &id(kind, call)[..8]), field(5, kind.as_bytes())].concat();
    for tag in [7, 8] {
        span.push(tag << 3 | 1);
        span.extend((1_800_000_000_000_000_000 + call * 100_003).to_le_bytes());
    }
    span.extend(facts.iter().chain(&actor).flat_map(|(key, value)| field(9, &attribute(key, value))));
    span
}

fn attribute(key: &str, value: &str) -> Vec<u8> {
    [field(1, key.as_bytes()), field(2, &field(1, value.as_bytes()))].concat()
}

fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut field, mut length) = (vec![tag << 3 | 2], bytes.len());
    while length > 0x7f {
        field.push(length as u8 | 0x80);
        length >>= 7;
    }
    field.push(length as u8);
    field.extend_from_slice(bytes);
    field
}

fn random(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

fn id(name: &str, number: u64) -> [u8; 16] {
    (u128::from(random((name, number))) << 64 | u128::from(random((number, name)))).to_be_bytes()
}

fn hex(bytes: &[u8]) -> String {
    format!("{:01$x}", bytes.iter().fold(0_u128, |all, &byte| all << 8 | u128::from(byte)), 2 * bytes.len())
}
