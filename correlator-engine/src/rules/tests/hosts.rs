//! A scenario that is spread over hosts with skewed clocks is judged as it is on one host.

use super::{
    faults::faults,
    translation::{differences, gist, parties, replicas},
    *,
};
use crate::{
    replay::tests::edited,
    scenario::{
        Network,
        hosts::{Skew, split},
        replay::{clocks, replay},
    },
};

pub const SKEWS: [Skew; 3] = [Skew::of(0, 0), Skew::of(-3600, 80), Skew::of(7, -40)];

pub fn on_hosts(whole: &Verdict, skews: &[Skew], parts_replicas: bool) -> Verdict {
    let recordings = split(&whole.recording, skews, parts_replicas);
    replay(&recordings.iter().map(String::as_str).collect::<Vec<_>>()).0
}

#[test]
fn every_fault_is_told_alike() {
    for network in [Network::Loopback, Network::Masquerade] {
        let (mut all, mut tied) = (Vec::new(), 0);
        for (index, whole) in network.carry(faults).iter().enumerate() {
            // House rules are an option of the replay, so the whole is replayed too.
            let [seen, expected] =
                [on_hosts(whole, &SKEWS, true), replay(&[&whole.recording]).0].map(|it| gist(&it));
            all.extend(differences(&format!("fault {index}"), seen, expected));
            let told = clocks(&split(&whole.recording, &SKEWS, true));
            tied += usize::from(told.iter().any(|it| it.starts_with("the clock")));
        }
        // A call that is never answered ties no clocks, so its server's end may stay apart.
        all.retain(|line| !line.contains("+ SendMessage Some(\"1\") [None, None]"));
        // No call shows that the entries of two memory servers are equal, or the commands of two hosts' workers.
        let expected = [
            "fault 6: - confirmed tainted_read 1",
            "fault 52: + notice baggage_dropped 2",
            "fault 52: + notice baggage_dropped 2",
            "fault 52: - notice baggage_dropped 4",
        ];
        assert_eq!((all, tied > 30), (expected.map(String::from).into(), true), "{network:?}");
    }
}

#[test]
fn a_busy_host_has_every_call_joined() {
    let whole = Network::Service.carry(|| {
        let scenario = Scenario::new();
        let (agent, tools) = (scenario.process("agent"), scenario.process("tools"));
        let (remote, peers) =
            (agent.http(&scenario.unobserved("remote")), [(); 3].map(|()| agent.http(&tools)));
        for round in 1..=100 {
            remote.call(tool(context(round, 1)));
            let open = peers.each_ref().map(|peer| peer.send(Ask::rpc("tools/list", json!({})).id(1)));
            open.into_iter().for_each(Pending::done);
            peers[0].call(tool(context(round, 2)));
        }
        scenario.finish()
    });
    assert_eq!(differences("", gist(&on_hosts(&whole, &SKEWS, true)), gist(&whole)), [""; 0]);
}

#[test]
fn a_taint_is_followed_through_a_memory_server_on_a_third_host() {
    let play = |content| {
        let scenario = Scenario::new();
        let [worker, store, reader] = ["worker", "memory", "reader"].map(|name| scenario.process(name));
        let tasks = scenario.unobserved("planner").a2a(&worker, Dialect::JsonRpc10);
        let [writing, reading] =
            [worker, reader].map(|client| opened(client.session(&store), context(STARTUP, 1)));
        tasks.send(Ask::message().header(context(1, 1))).task("t", "working");
        tasks.send(Ask::cancel_task("t")).task("t", "canceled");
        scenario.wait(200);
        writing.send(write(context(1, 2))).reply(holding(entities("plan", "half done")));
        reading.send(Ask::tool("read_graph").meta(context(2, 1))).reply(holding(entities(content, content)));
        reading
            .send(Ask::tool("read_graph").meta(context(3, 1)))
            .reply(holding(entities(content, "half done")));
        on_hosts(&scenario.finish(), &SKEWS, true).faults()
    };
    assert_eq!(play("plan"), ["confirmed write_after_cancel 1", "confirmed tainted_read 2"]);
    assert_eq!(play("other"), ["confirmed write_after_cancel 1"]);
}

#[test]
fn equal_requests_of_two_replicas_are_not_crossed() {
    for has_one_server in [false, true] {
        let whole = Network::Service.carry(|| replicas(false, has_one_server));
        let skews = [SKEWS[0], SKEWS[1], SKEWS[2], Skew::of(90, 0)];
        assert_eq!(parties(on_hosts(&whole, &skews, true).expect_quiet()), parties(&whole));
    }
}

/// The first calls the second, which calls the third, once a minute for an hour.
fn chain() -> Verdict {
    let scenario = Scenario::new();
    let [first, second, third] = ["gateway", "agent", "tools"].map(|name| scenario.process(name));
    let (outer, inner) = (first.http(&second), second.http(&third));
    for trace in 1..=60 {
        let request = outer.send(tool(context(trace, 1)));
        inner.call(tool(context(trace, 2)));
        request.done();
        scenario.wait(60_000);
    }
    scenario.finish()
}

#[test]
fn drift_is_followed_along_a_chain_of_hosts() {
    let whole = chain();
    assert_eq!(gist(&on_hosts(&whole, &SKEWS, true)), gist(whole.expect_quiet()));
    let told = clocks(&split(&whole.recording, &SKEWS, true));
    assert_eq!(
        told,
        [
            "the clock of it (test) is 3600.000 s behind that of it (test) at first, and 3599.717 s behind it at last, to within 1 ms",
            "the clock of it (test) is 7.000 s ahead of that of it (test) at first, and 6.858 s ahead of it at last, to within 3 ms",
        ]
    );
}

#[test]
fn a_step_of_one_clock_changes_nothing() {
    let whole = chain();
    let mut recordings = split(&whole.recording, &SKEWS, true);
    let mut clocks_seen = 0;
    recordings[1] = edited(&recordings[1], |line| {
        clocks_seen += u32::from(line["type"] == "clock");
        if line["type"] == "clock" && clocks_seen == 100 {
            (line["type"], line["ahead"]) = ("clock_step".into(), 3_600_000_000_000_i64.into());
        }
        true
    });
    assert!(recordings[1].contains("clock_step"));
    assert_eq!(gist(&replay(&[&recordings[0], &recordings[1], &recordings[2]]).0), gist(&whole));
}

#[test]
fn recordings_with_no_ports_and_no_spellings_are_joined_too() {
    let whole = Network::Service.carry(chain);
    let as_first_released = |recording: &String| {
        edited(recording, |line| {
            for (object, field) in
                [("/seen", "ports"), ("/message/request", "spelling"), ("/message/request", "clues")]
            {
                line.pointer_mut(object).and_then(Value::as_object_mut).map(|it| it.remove(field));
            }
            true
        })
    };
    let recordings: Vec<_> = split(&whole.recording, &SKEWS, true).iter().map(as_first_released).collect();
    assert!(!recordings[1].contains("ports") && !recordings[1].contains("spelling"));
    assert_eq!(parties(&replay(&[&recordings[0], &recordings[1], &recordings[2]]).0), parties(&whole));
}

#[test]
fn hosts_that_only_do_the_same_are_not_tied() {
    let play = |is_client_observed| {
        let scenario = Scenario::new();
        let start =
            |name, is_observed| if is_observed { scenario.process(name) } else { scenario.unobserved(name) };
        let tools = start("agent", is_client_observed).session(&start("tools", !is_client_observed));
        opened(tools, None).call(tool(None));
        scenario.finish().recording
    };
    let both_ends = chain().recording;
    for (recordings, calls) in [
        (Network::Masquerade.carry(|| [true, false].map(play)), 4),
        ([both_ends.clone(), edited(&both_ends, |_| true)], 240),
    ] {
        assert_eq!(replay(&[&recordings[0], &recordings[1]]).0.summary.calls, calls);
        assert!(clocks(&recordings).iter().all(|it| it.starts_with("no call ties")));
    }
}

/// The planner's cancel is not passed on, and the third agent writes so long after it. A message takes `latency`.
fn left_running(latency: u64, delay: u64) -> [Vec<String>; 2] {
    let scenario = Scenario::new();
    let [planner, front, worker] = ["planner", "front", "worker"].map(|name| scenario.process(name));
    let memory = opened(worker.stdio(&worker.spawn("memory", None)), None);
    let (outer, inner) = (planner.a2a(&front, Dialect::JsonRpc10), front.a2a(&worker, Dialect::JsonRpc10));
    let mut task = outer.send(Ask::stream().header(context(1, 1)));
    task.event("outer", "working");
    let read = inner.write(Ask::stream().header(context(1, 2)));
    scenario.wait(latency);
    let mut delegated = read();
    delegated.event("inner", "working");
    outer.send(Ask::cancel_task("outer")).task("outer", "canceled");
    scenario.wait(delay);
    memory.call(write(context(1, 3)));
    scenario.wait(20_000);
    let whole = scenario.finish();
    [whole.faults(), on_hosts(&whole, &SKEWS, true).faults()]
}

#[test]
fn an_order_is_confirmed_only_beyond_the_clocks_error() {
    let [confirmed, suspected] = ["confirmed write_after_cancel 1", "suspected write_after_cancel 1"];
    assert_eq!(left_running(0, 3500), [[confirmed]; 2]);
    assert_eq!(left_running(4000, 3500), [[confirmed], [suspected]]);
    assert_eq!(left_running(4000, 9000), [[confirmed]; 2]);
}
