//! TLS connections older than the probes, where one end was already waiting in a read.

use correlator_ebpf::UNTIED;

use super::{
    samples::*,
    wire::{End, Judged},
};
use crate::wire::Flow::{Read, Write};

/// Counts the calls among three, when the server or else the client misses its first read.
fn calls(server_waits: bool, is_read_first: bool, is_one_connection: bool) -> usize {
    let (mut client, mut server) = (End::connection(0).0, End::connection(1).1);
    client.at.descriptor |= UNTIED;
    server.at.descriptor |= UNTIED;
    let mut judged = Judged::new();
    if server_waits {
        judged.transfer(&mut client, Write, post(call(1)));
    } else {
        judged.transfer(&mut server, Write, ok(reply(1)));
    }
    let exchanges = [2, 3].map(|id| [(true, post(call(id))), (false, ok(reply(id)))]);
    let first_reply = server_waits.then(|| (false, ok(reply(1))));
    for (index, (is_request, bytes)) in first_reply.into_iter().chain(exchanges.concat()).enumerate() {
        let (writer, reader) =
            if is_request { (&mut client, &mut server) } else { (&mut server, &mut client) };
        let read = if is_one_connection {
            bytes.clone()
        } else {
            String::from_utf8_lossy(&bytes).replacen("Type", "type", 1).into()
        };
        let mut steps = [(writer, Write, bytes), (reader, Read, read)];
        if is_read_first && index == 0 {
            steps.reverse();
        }
        steps.into_iter().for_each(|(end, flow, bytes)| judged.transfer(end, flow, bytes));
    }
    judged.records().iter().filter(|record| record.starts_with("tools/call")).count()
}

#[test]
fn each_call_counts_once_whichever_end_waited() {
    for is_read_first in [false, true] {
        assert_eq!([true, false].map(|server_waits| calls(server_waits, is_read_first, true)), [3, 2]);
    }
}

#[test]
fn ends_whose_records_differ_stay_apart() {
    assert_eq!([true, false].map(|server_waits| calls(server_waits, false, false)), [5, 4]);
}

/// The server was waiting for the head of the first request, and is seen to read its body.
#[test]
fn each_call_counts_once_when_only_a_head_was_missed() {
    let (mut client, mut server) = (End::connection(0).0, End::connection(1).1);
    client.at.descriptor |= UNTIED;
    server.at.descriptor |= UNTIED;
    let mut judged = Judged::new();
    for id in 1..=3 {
        judged.transfer(&mut client, Write, post(call(id)));
        judged.transfer(&mut server, Read, if id == 1 { call(id).into() } else { post(call(id)) });
        judged.transfer(&mut server, Write, ok(reply(id)));
        judged.transfer(&mut client, Read, ok(reply(id)));
    }
    assert_eq!(judged.records(), ["tools/call Http Ok"; 3]);
}
