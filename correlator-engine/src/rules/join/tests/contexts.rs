//! A context that is lost between two hosts.

use super::*;

const ENDS: &[&[&str]] = &[&["planner"], &["worker"]];
const LOST: [&str; 1] = ["confirmed context_dropped 1 by planner on node-0"];
const QUIET: [&str; 0] = [];

/// A message goes by way of these relays. Each stretch has its context.
fn relayed(view: &View, relays: &[&str], contexts: &[Option<Context>]) {
    let names = [&["planner"], relays, &["worker"]].concat();
    let stops: Vec<_> = names.iter().map(|name| view.process(name)).collect();
    let send = |(pair, context): (&[Process], &Option<Context>)| {
        pair[0]
            .a2a(&pair[1], Dialect::JsonRpc10)
            .send(Ask::message().message_id(MESSAGE).header(context.clone()))
    };
    let pending: Vec<_> = stops.windows(2).zip(contexts).map(send).collect();
    pending.into_iter().rev().for_each(|pending| pending.task("t", "completed"));
}

fn by_proxy(arrives: Option<Context>) -> impl Fn(&View) {
    move |view| relayed(view, &["proxy"], &[Some(context(1, 1)), arrives.clone()])
}

#[test]
fn a_proxy_that_strips_the_context_is_found_by_neither_node_and_by_the_gate() {
    assert_eq!(Fleet::of(ENDS, by_proxy(None)).local, QUIET);
    assert_eq!(joined(ENDS, by_proxy(None)), LOST);
    assert_eq!(
        joined(ENDS, by_proxy(Some(context(2, 2)))),
        ["suspected context_dropped 1 by planner on node-0"]
    );
    assert_eq!(joined(ENDS, by_proxy(Some(context(1, 1)))), QUIET);
    assert_eq!(joined(ENDS, by_proxy(Some(context(1, 2)))), QUIET);
}

#[test]
fn a_call_that_left_with_no_context_has_lost_none() {
    for arrives in [None, Some(context(2, 2))] {
        assert_eq!(joined(ENDS, |view| relayed(view, &["proxy"], &[None, arrives.clone()])), QUIET);
    }
}

#[test]
fn what_a_node_reports_is_not_reported_again() {
    let nodes: &[&[&str]] = &[&["planner"], &["worker"], &["proxy"]];
    assert_eq!(Fleet::of(nodes, by_proxy(None)).local, ["confirmed context_dropped 1"]);
    assert_eq!(gate(&Fleet::of(nodes, by_proxy(None)).spans, 0).lines(), QUIET);

    let mangled = || by_proxy(Some(Context::raw("00-cut")));
    assert_eq!(Fleet::of(ENDS, mangled()).local, ["confirmed invalid_context 1"]);
    assert_eq!(joined(ENDS, mangled()), QUIET);
}

#[test]
fn a_finding_is_withdrawn_when_a_late_record_explains_it() {
    let fleet = Fleet::of(&[&["planner"], &["worker"], &["proxy"]], by_proxy(None));
    let levels: Vec<_> = gate(&fleet.spans, 60).revisions().map(|it| it.level).collect();
    assert_eq!(levels, [Level::Confirmed, Level::Withdrawn, Level::Withdrawn]);
}

#[test]
fn the_sender_next_to_the_loss_is_named() {
    let nodes: &[&[&str]] = &[&["planner"], &["gateway"], &["worker"]];
    let after = |view: &View| relayed(view, &["gateway", "proxy"], &[traced(1, 1), traced(1, 2), None]);
    assert_eq!(joined(nodes, after), ["confirmed context_dropped 1 by gateway on node-1"]);
    assert_eq!(joined(nodes, |view| relayed(view, &["proxy", "gateway"], &[traced(1, 1), None, None])), LOST);
}

fn traced(trace: u64, span: u64) -> Option<Context> {
    Some(context(trace, span))
}

#[test]
fn a_trace_that_begins_on_the_way_was_not_lost_before_it() {
    let apart: &[&[&str]] = &[&["ingress"], &["agent"]];
    for nodes in [apart, &[&["ingress", "agent"]], &[&["ingress"], &["agent"], &["worker"]]] {
        // The agent begins the trace, or the ingress does, or the ingress begins a new one.
        for [outer, inner] in [[None, None], [None, traced(1, 1)], [traced(2, 1), traced(1, 1)]] {
            let contexts = [outer, inner, traced(1, 2)];
            assert_eq!(
                joined(nodes, |view| relayed(view, &["ingress", "agent"], &contexts)),
                QUIET,
                "{nodes:?}"
            );
        }
    }
    let lost = |view: &View| {
        relayed(view, &["proxy", "ingress", "agent"], &[traced(2, 1), None, traced(1, 1), traced(1, 2)]);
    };
    assert_eq!(joined(&[&["planner"], &["ingress"], &["agent"]], lost), LOST);
}

#[test]
fn two_relays_that_only_the_clocks_order_confirm_nothing() {
    let nodes: &[&[&str]] = &[&["ingress"], &["agent"]];
    let found = |contexts: [Option<Context>; 4], is_ahead| {
        let story = |view: &View| relayed(view, &["ingress", "proxy", "agent"], &contexts);
        gate(&Fleet::play(nodes, is_ahead, &story).spans, 0).lines()
    };
    let begun_by_proxy = || [None, None, traced(1, 1), traced(1, 2)];
    assert_eq!(found(begun_by_proxy(), true), QUIET);
    assert_eq!(found(begun_by_proxy(), false), ["suspected context_dropped 1"]);
    assert_eq!(found([traced(1, 1), traced(1, 2), None, None], true), ["suspected context_dropped 1"]);
}

#[test]
fn an_arrival_before_the_send_may_have_gone_through_a_queue() {
    let story = |view: &View| {
        for (client, server, context) in [("user", "ingress", None), ("consumer", "worker", traced(1, 1))] {
            let tasks = view.process(client).a2a(&view.process(server), Dialect::JsonRpc10);
            tasks.send(Ask::message().message_id(MESSAGE).header(context)).task("t", "working");
        }
    };
    let apart = Fleet::of(&[&["ingress"], &["consumer"]], story);
    assert_eq!(gate(&apart.spans, 0).lines(), ["suspected context_dropped 1"]);
    assert_eq!(joined(&[&["ingress", "consumer"]], story), QUIET);
}

#[test]
fn a_loss_behind_a_relay_is_found_though_the_first_client_is_not_observed() {
    let nodes: &[&[&str]] = &[&["router"], &["worker"]];
    let story = |arrives: Option<Context>| {
        move |view: &View| relayed(view, &["router", "proxy"], &[traced(1, 1), traced(1, 2), arrives.clone()])
    };
    assert_eq!(joined(nodes, story(None)), ["confirmed context_dropped 1 by router on node-0"]);
    assert_eq!(joined(nodes, story(traced(1, 2))), QUIET);

    let with_stranger = |view: &View| {
        relayed(view, &["router"], &[traced(1, 1), traced(1, 2)]);
        let tasks = view.process("stranger").a2a(&view.process("other"), Dialect::JsonRpc10);
        tasks.send(Ask::message().message_id(MESSAGE)).task("u", "completed");
    };
    for first in [&[][..], &["planner"]] {
        let fleet = Fleet::of(&[first, &["router"], &["worker", "other"]], with_stranger);
        assert_eq!(gate(&fleet.spans, 0).lines(), QUIET);
    }
}

#[test]
fn an_mcp_call_is_known_by_its_session_which_no_record_shows() {
    let call = |session: &'static str, arrives: Option<Context>| {
        move |view: &View| {
            let [planner, proxy, worker] = ["planner", "proxy", "worker"].map(|name| view.process(name));
            let ask = || Ask::tool("add").id(7).field("mcp-session-id", session);
            let outer = planner.http(&proxy).send(ask().header(context(1, 1)));
            proxy.http(&worker).call(ask().header(arrives.clone()));
            outer.done();
        }
    };
    assert_eq!(joined(ENDS, call(NEXT_MESSAGE, None)), LOST);
    assert_eq!(joined(ENDS, call(NEXT_MESSAGE, Some(context(1, 2)))), QUIET);
    assert!(!format!("{:?}", Fleet::of(ENDS, call(NEXT_MESSAGE, None)).spans).contains(&NEXT_MESSAGE[..8]));
    assert_eq!(Fleet::of(ENDS, call("guessable", None)).kinds(), QUIET);
}

#[test]
fn calls_within_a_node_and_ids_that_others_may_have_make_no_records() {
    let direct = |id: &'static str| {
        move |view: &View| {
            let tasks = view.process("planner").a2a(&view.process("worker"), Dialect::Rest10);
            tasks.send(Ask::message().message_id(id).header(context(1, 1))).task("t", "completed");
        }
    };
    assert_eq!(Fleet::of(ENDS, direct(MESSAGE)).kinds(), ["sent", "received"]);
    assert_eq!(Fleet::of(&[&["planner", "worker"]], direct(MESSAGE)).kinds(), QUIET);
    assert_eq!(Fleet::of(ENDS, direct("1")).kinds(), QUIET);
}

#[test]
fn a_stranger_with_the_same_message_id_proves_nothing() {
    let story = |view: &View| {
        let [planner, stranger, worker] = ["planner", "stranger", "worker"].map(|name| view.process(name));
        for (client, context) in [(planner, Some(context(1, 1))), (stranger, None)] {
            let ask = Ask::message().message_id(MESSAGE).header(context);
            client.a2a(&worker, Dialect::JsonRpc10).send(ask).reply(serde_json::json!({}));
        }
    };
    assert_eq!(gate(&Fleet::of(ENDS, story).spans, 0).lines(), QUIET);
}

#[test]
fn a_suppression_at_the_gate_applies() {
    use crate::rules::{Policy, Suppression};
    let spans = Fleet::of(ENDS, by_proxy(None)).spans;
    for (server, found) in [("worker", 0), ("other", 1)] {
        let [service, server_service] = ["plan*", server].map(|it| Some(wildmatch::WildMatch::new(it)));
        let suppressions = vec![Suppression { service, server_service, ..Default::default() }];
        let policy = Policy { suppressions, ..Default::default() }.into();
        assert_eq!(gate_with(Options { policy, ..Default::default() }, &spans, 0).lines().len(), found);
    }
}

#[test]
fn a_finding_names_the_pod_and_keeps_its_fingerprint_from_one_pod_to_the_next() {
    let found = |workload: &str, pod: &str| {
        let names = serde_json::json!({"namespace": "agents", "workload": workload, "pod": pod});
        let fleet = Fleet::of(ENDS, |view| {
            let planner = match view.observed {
                ["planner"] => {
                    view.scenario.process_in("planner", serde_json::from_value(names.clone()).unwrap())
                }
                _ => view.process("planner"),
            };
            let context = planner.is_observed().then(|| context(1, 1));
            let tasks = planner.a2a(&view.process("worker"), Dialect::JsonRpc10);
            tasks.send(Ask::message().message_id(MESSAGE).header(context)).task("t", "completed");
        });
        let finding = gate(&fleet.spans, 0).findings().next().unwrap().clone();
        assert_eq!(finding.place.unwrap().names.borrow().pod.as_deref(), Some(pod));
        finding.identity.fingerprint
    };
    assert_eq!(found("desk", "desk-x7k2p"), found("desk", "desk-m9wqz"));
    assert_ne!(found("desk", "desk-x7k2p"), found("shop", "shop-x7k2p"));
}
