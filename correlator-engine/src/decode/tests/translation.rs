//! HTTP/2, WebSocket and TLS, between two ends that have different addresses for their connection.

use correlator_ebpf::PLAINTEXT;

use super::{
    http2,
    samples::*,
    websocket,
    wire::{End, Judged, Script},
};
use crate::{
    record::Record,
    scenario::Network,
    wire::{
        Endpoints,
        Flow::{Read, Write},
        Time,
    },
};

/// Plays each step of a script on two connections. Gives each call's session and outcome, if it has both its ends.
fn calls(network: Network, script: &Script, is_tls: bool, is_read_first: bool) -> Vec<String> {
    let mut connections = [0, 1].map(|number| {
        let (mut client, mut server) = End::connection(number);
        let [[local, peer], [seen_client, seen_server]] = network.addresses(40_000 + number, 80);
        client.at.ends = Endpoints::Socket { local, peer };
        server.at.ends = Endpoints::Socket { local: seen_server, peer: seen_client };
        client.at.pid += 10 * u32::from(number);
        [&mut client, &mut server]
            .into_iter()
            .for_each(|end| end.at.descriptor |= if is_tls { PLAINTEXT } else { 0 });
        [client, server]
    });
    let (mut judged, mut now) = (Judged::new(), Time(1));
    for (flow, bytes) in script {
        for [client, server] in &mut connections {
            let (writer, reader) = if *flow == Write { (client, server) } else { (server, client) };
            let mut steps = [(writer, Write), (reader, Read)];
            steps.rotate_left(is_read_first.into());
            for (end, flow) in steps {
                (now, end.at.time) = (now.shifted(100_000), now);
                judged.transfer(end, flow, bytes);
            }
        }
    }
    judged.0.finish(now);
    let tell = |record| match record {
        Record::Call(it) => {
            Some(format!("{:?} {:?} {:?} {:?}", it.client_pid?, it.server_pid?, it.session, it.outcome))
        }
        Record::Finding(finding) => Some(format!("{:?}", finding.rule)),
        _ => None,
    };
    let mut told: Vec<_> = judged.0.records().filter_map(tell).collect();
    told.sort();
    assert_eq!(judged.0.summary().calls, 8, "{network:?}");
    told
}

#[test]
fn each_transport_gives_the_same_calls_as_without_translation() {
    let http1 = (1..=4).flat_map(|id| [(Write, post(call(id))), (Read, ok(reply(id)))]).collect();
    for (name, script) in
        [("HTTP/1", http1), ("HTTP/2", http2::conversation()), ("WebSocket", websocket::session(""))]
    {
        for (is_tls, is_read_first) in [(false, false), (false, true), (true, false), (true, true)] {
            let direct = calls(Network::Loopback, &script, is_tls, is_read_first);
            assert_eq!(direct.iter().filter(|it| it.ends_with("Ok")).count(), 8);
            for network in Network::TRANSLATED {
                assert_eq!(calls(network, &script, is_tls, is_read_first), direct, "{name} on {network:?}");
            }
        }
    }
}
