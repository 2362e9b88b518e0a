//! A call is one call, with both of its ends, when its ends have different addresses for it.

use super::{faults::faults, *};
use crate::{record::Call, scenario::Network, wire::Outcome};

/// What must not depend on the network or the hosts: the findings, and each call's ends, outcome and verdict.
pub fn gist(verdict: &Verdict) -> Vec<String> {
    let name = |it: &Call| {
        // A client may hang up within the error of two clocks, and so before its request seems to be read.
        let server = it.server_pid.filter(|_| it.outcome != Outcome::Unanswered);
        let ends = [it.client_pid, server].map(|pid| pid.map(|pid| pid % 10_000_000));
        format!("{} {:?} {ends:?}", it.request.method, it.request.id.as_ref().map(ToString::to_string))
    };
    let calls = verdict.calls().map(|it| format!("{} {:?} {:?}", name(it), it.outcome, it.task_id));
    let judged = verdict.judged().into_iter().zip(verdict.judgements());
    let mut all = verdict.lines();
    all.extend(calls.chain(judged.map(|(call, judgement)| format!("{} {judgement}", name(call)))));
    all.sort();
    all
}

/// Each line that is in only one of two gists, with a sign that says in which.
pub fn differences(label: &str, seen: Vec<String>, mut expected: Vec<String>) -> Vec<String> {
    let mut all = Vec::new();
    for line in seen {
        match expected.iter().position(|it| *it == line) {
            Some(index) => _ = expected.remove(index),
            None => all.push(format!("{label}: + {line}")),
        }
    }
    all.into_iter().chain(expected.iter().map(|line| format!("{label}: - {line}"))).collect()
}

#[test]
fn every_fault_is_told_alike() {
    let direct: Vec<_> = faults().iter().map(gist).collect();
    for network in Network::TRANSLATED {
        for (index, verdict) in network.carry(faults).iter().enumerate() {
            let label = format!("fault {index} on {network:?}");
            assert_eq!(differences(&label, gist(verdict), direct[index].clone()), [""; 0]);
        }
    }
}

/// Two replicas open their sessions at once with the same bytes, and each then makes a call of its own.
pub fn replicas(is_reader_first: bool, has_one_server: bool) -> Verdict {
    let scenario = Scenario::new();
    scenario.see_reader_first(is_reader_first);
    let first = scenario.process("tools");
    let second = if has_one_server { first.clone() } else { scenario.process("tools").on_port_of(&first) };
    let peers = [first, second].map(|server| scenario.process("agent").session(&server));
    let [one, other] = [0, 1].map(|it| peers[it].write(Ask::initialize().id(0)));
    // They are read in the other order than they were written.
    let (other, one) = (other(), one());
    one.done();
    other.done();
    for (peer, trace) in peers.iter().zip(1..) {
        peer.call(tool(context(trace, 1)));
    }
    scenario.finish()
}

/// Each call's two pids, with its session's number among the sessions of the run.
pub fn parties(verdict: &Verdict) -> Vec<(Option<u32>, Option<u32>, usize)> {
    let mut calls: Vec<_> = verdict.calls().collect();
    calls.sort_by_key(|call| call.client_pid.map(|pid| pid % 10_000_000));
    let session = |session| calls.iter().position(|call| call.session == session).unwrap();
    let pid = |pid: Option<u32>| pid.map(|pid| pid % 10_000_000);
    calls.iter().map(|call| (pid(call.client_pid), pid(call.server_pid), session(call.session))).collect()
}

#[test]
fn equal_requests_of_two_replicas_are_neither_merged_nor_crossed() {
    for (is_reader_first, has_one_server) in [(false, false), (false, true), (true, false), (true, true)] {
        let direct = parties(&replicas(is_reader_first, has_one_server));
        assert_eq!(direct.iter().map(|&(.., session)| session).collect::<Vec<_>>(), [0, 0, 2, 2]);
        for network in Network::TRANSLATED.into_iter().chain([Network::Namespaces]) {
            let verdict = network.carry(|| replicas(is_reader_first, has_one_server));
            assert_eq!(parties(verdict.expect_quiet()), direct, "{network:?}");
        }
    }
}

/// An observed client calls a remote replica, while a remote client calls the observed one.
fn past_each_other(connect: fn(&Process, &Process) -> Peer, ask: Ask, pause: u64) -> Vec<[bool; 2]> {
    let scenario = Scenario::new();
    let local = scenario.process("tools");
    let outgoing = connect(&scenario.process("agent"), &scenario.unobserved("tools").on_port_of(&local));
    let incoming = connect(&scenario.unobserved("agent"), &local);
    let (one, other) = (outgoing.send(ask.clone()), incoming.send(ask));
    one.done();
    scenario.wait(pause);
    other.done();
    scenario.finish().calls().map(|call| [call.client_pid.is_some(), call.server_pid.is_some()]).collect()
}

#[test]
fn equal_calls_to_and_from_other_hosts_stay_two() {
    for network in Network::TRANSLATED {
        for (connect, ask, pause) in [
            (Process::session as fn(&Process, &Process) -> Peer, Ask::initialize(), 0),
            (Process::session, Ask::initialize().meta(context(1, 1)), 0),
            (Process::http, Ask::rpc("tools/list", json!({})), 200),
        ] {
            let ends = network.carry(|| past_each_other(connect, ask, pause));
            assert_eq!(ends, [[true, false], [false, true]], "{network:?}");
        }
    }
}

#[test]
fn calls_that_nothing_tells_apart_are_joined_only_if_it_makes_no_difference() {
    let count = |has_one_server| {
        let scenario = Scenario::new();
        let first = scenario.process("tools");
        let second =
            if has_one_server { first.clone() } else { scenario.process("tools").on_port_of(&first) };
        let peers = [first, second].map(|server| scenario.process("agent").http(&server));
        peers.map(|peer| peer.send(Ask::rpc("tools/list", json!({})))).into_iter().for_each(Pending::done);
        scenario.finish().summary.calls
    };
    assert_eq!(Network::Masquerade.carry(|| [true, false].map(count)), [2, 4]);
    assert_eq!(Network::Service.carry(|| [true, false].map(count)), [2, 2]);
}

#[test]
fn a_process_may_call_itself_and_a_server_may_read_late() {
    for network in Network::TRANSLATED {
        let verdict = network.carry(|| {
            let scenario = Scenario::new();
            let agent = scenario.process("agent");
            let own = opened(agent.session(&agent.another_thread()), context(1, 1));
            let read = own.used_by(&agent).write(tool(context(2, 1)));
            scenario.wait(20_000);
            read().done();
            scenario.finish()
        });
        assert_eq!(parties(verdict.expect_quiet()), [(Some(101), Some(101), 0); 2], "{network:?}");
    }
}

#[test]
fn a_relay_between_two_translations_adds_no_call() {
    let play = |is_client_observed| {
        let scenario = Scenario::new();
        let agent = if is_client_observed { scenario.process("agent") } else { scenario.unobserved("agent") };
        let tools = agent.session(&scenario.process("tools")).through(&scenario.process("relay"));
        opened(tools, context(1, 1)).call(tool(context(2, 1)));
        gist(&scenario.finish())
    };
    for network in Network::TRANSLATED {
        assert_eq!(network.carry(|| [true, false].map(play)), [true, false].map(play), "{network:?}");
    }
}

#[test]
fn a_relay_is_not_taken_to_call_itself_with_the_next_equal_request() {
    let list = || Ask::rpc("tools/list", json!({})).id(1);
    let relayed = || {
        let scenario = Scenario::new();
        let (relay, tools) = (scenario.process("relay"), scenario.unobserved("tools"));
        let peers = [(); 4].map(|()| scenario.unobserved("agent").http(&tools).through(&relay));
        for _ in 0..5 {
            peers.each_ref().map(|peer| peer.send(list())).into_iter().for_each(Pending::done);
        }
        scenario.finish().summary.calls
    };
    let to_itself = || {
        let scenario = Scenario::new();
        let agent = scenario.process("agent");
        let own = agent.http(&agent.another_thread());
        (0..20).for_each(|_| own.call(list()));
        scenario.finish().summary.calls
    };
    for network in Network::TRANSLATED {
        assert_eq!(network.carry(|| [relayed(), to_itself()]), [20, 20], "{network:?}");
    }
}

#[test]
fn a_task_is_one_for_a_client_that_is_observed_and_one_that_is_not() {
    for network in Network::TRANSLATED {
        let verdict = network.carry(|| {
            let team = Team::new();
            let operator = team.tasks.used_by(&team.scenario.unobserved("operator"));
            operator.send(Ask::message().header(context(1, 1))).task("theirs", "working");
            team.begin(context(2, 1)).task("ours", "working");
            team.cancel("theirs");
            operator.send(Ask::cancel_task("ours")).task("ours", "canceled");
            team.scenario.wait(200);
            [1, 2].into_iter().for_each(|trace| team.memory.call(write(context(trace, 2))));
            team.finish()
        });
        verdict.expect(&["confirmed write_after_cancel 1"; 2]);
    }
}
