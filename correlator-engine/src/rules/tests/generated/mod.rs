//! Seeded multi-agent traffic: legal traffic is never confirmed, and a fault hidden in it is always found.
//!
//! Each job is an `async` function that gives way between its steps, and the seed picks which job goes next.

mod calls;
mod delegation;
mod faults;
mod jobs;
mod span;

use std::{
    cell::Cell,
    task::{Poll, Waker},
};

use span::Span;

use super::*;
use super::{
    dice::Dice,
    hosts::{SKEWS, on_hosts},
    translation::{differences, gist},
};
use crate::{
    record::{Level, Rule},
    replay::tests::edited,
    rules::spans::tests::{Draft, Play, Route},
    scenario::{Network, hosts::split, replay::replay},
};

const LEGAL_SEEDS: u64 = 100;
const SEEDS_FOR_EACH_FAULT: u64 = 8;
const JOBS: usize = 12;
/// Legal jobs delete the last member of a `tracestate`, and some have no context.
const MAY_BE_SUSPECTED: [Rule; 2] = [Rule::TracestateDropped, Rule::NoContext];

/// A planner, two workers, three agents that delegate, a batch process, and a gateway before a tool server.
struct Fleet {
    scenario: Scenario,
    dice: Dice,
    spans: Play,
    /// How many requests were sent a second time, after a redirect.
    repeated: Cell<u64>,
    planner: Process,
    fronts: [Process; 3],
    batch: Process,
    gateway: Process,
    upstream: Peer,
    workers: [Worker; 2],
}

struct Worker {
    process: Process,
    tasks: Peer,
    /// Another process on its port, which shares its store of tasks.
    sibling: Peer,
    tools: Peer,
    gateway: Peer,
    memory: Peer,
}

impl Fleet {
    fn new(seed: u64) -> Self {
        let (scenario, mut random) = (Scenario::new(), fastrand::Rng::with_seed(seed));
        let mut start = |name| if random.bool() { scenario.process(name) } else { scenario.unobserved(name) };
        let (planner, server, gateway) = (start("planner"), start("tools"), scenario.process("gateway"));
        let upstream = opened(gateway.session(&server), context(STARTUP, 9));
        let workers = [1, 2].map(|n| {
            let process = scenario.process_with("worker", context(STARTUP + n, 1));
            let (store, relay) = (process.spawn("memory", None), process.spawn("relay", None));
            let memory = match random.u8(..5) {
                0 => process.stdio_through(&[&relay], &store, &[]),
                1 => process.stdio_through(&[&relay], &store, &[&relay]),
                2 => process.libuv(&store),
                _ => process.stdio(&store),
            };
            let tasks = planner.a2a(&process, random.choice(Dialect::ALL).unwrap());
            Worker {
                sibling: tasks.served_by(&scenario.process("worker").on_port_of(&process)),
                tasks,
                tools: opened(process.session(&server), context(STARTUP, n)),
                gateway: process.http(&gateway),
                memory: opened(memory, context(STARTUP + n, 2)),
                process,
            }
        });
        Self {
            spans: Play::new(scenario.clone(), Route::Wire, seed),
            fronts: std::array::from_fn(|_| scenario.process("front")),
            batch: scenario.process("batch"),
            repeated: Cell::new(0),
            scenario,
            dice: Dice::new(random),
            planner,
            gateway,
            upstream,
            workers,
        }
    }

    fn worker(&self) -> &Worker {
        &self.workers[self.dice.below(2)]
    }

    /// Interleaves legal jobs with one more.
    fn play(&self, extra: impl Future<Output = ()>) -> Verdict {
        let mut running: Vec<std::pin::Pin<Box<dyn Future<Output = ()>>>> = vec![Box::pin(extra)];
        running.extend((0..JOBS).map(|_| Box::pin(jobs::any(self)) as _));
        let at_once = 1 + self.dice.below(JOBS);
        self.dice.random.borrow_mut().shuffle(&mut running);
        while !running.is_empty() {
            self.scenario.see_reader_first(self.dice.one_in(2));
            self.scenario.wait([0, 0, 0, 20, 300][self.dice.below(5)]);
            let next = self.dice.below(running.len().min(at_once));
            if running[next].as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_ready() {
                drop(running.remove(next));
            }
        }
        self.spans.flush();
        self.scenario.finish()
    }
}

/// Lets the other jobs run.
pub async fn give_way() {
    let mut has_waited = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Every rule that was confirmed, if only for a while.
fn confirmed(verdict: &Verdict) -> Vec<&'static str> {
    let confirmed = verdict.revisions().filter(|it| it.level == Level::Confirmed).map(|it| it.rule.name());
    confirmed.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

#[test]
fn legal_traffic_is_counted_exactly_and_never_confirmed() {
    for seed in 0..LEGAL_SEEDS {
        let fleet = Fleet::new(seed);
        let has_losses = fleet.dice.one_in(4);
        let verdict = fleet.play(async {
            for round in 0..fleet.dice.below(4) {
                if has_losses && round == 0 {
                    jobs::with_losses(&fleet).await;
                }
                give_way().await;
                fleet.spans.flush();
            }
        });
        let (calls, sent) = (verdict.summary.calls, fleet.scenario.asked() - fleet.repeated.get());
        assert!(calls == sent || (has_losses && calls > JOBS as u64), "seed {seed}: {calls} calls of {sent}");
        assert!(confirmed(&verdict).is_empty(), "seed {seed}: {:?}", verdict.lines());
        assert!(
            verdict.findings().all(|it| MAY_BE_SUSPECTED.contains(&it.rule)),
            "seed {seed}: {:?}",
            verdict.lines()
        );
    }
}

#[test]
fn no_part_of_a_recording_of_legal_traffic_is_confirmed() {
    use crate::replay::parts_tests::confirmed_in_parts;
    let alarms = (0..LEGAL_SEEDS / 8)
        .map(|seed| (seed, confirmed_in_parts(&Fleet::new(seed).play(async {}).recording)));
    assert_eq!(alarms.filter(|it| !it.1.is_empty()).collect::<Vec<_>>(), []);
}

#[test]
fn each_fault_is_found_among_legal_traffic_and_nothing_else_is_confirmed() {
    for (index, &(level, rules, fault)) in faults::ALL.iter().enumerate() {
        for seed in (0..SEEDS_FOR_EACH_FAULT).map(|n| index as u64 * 1_000_000 + n) {
            let fleet = Fleet::new(seed);
            let verdict = fleet.play(fault(&fleet));
            let lines = verdict.lines();
            for &rule in rules {
                let is_found = verdict.findings().any(|it| (it.level, it.rule.name()) == (level, rule));
                assert!(is_found, "seed {seed}: no {rule} in {lines:?}");
            }
            let expected = if level == Level::Confirmed { rules } else { &[] };
            assert_eq!(confirmed(&verdict), expected, "seed {seed}: {lines:?}");
        }
    }
}

/// Legal traffic, or one of the faults among it. Also says whether the planner is observed.
fn any_play(seed: u64) -> (Verdict, bool) {
    let fleet = Fleet::new(seed);
    let verdict = match faults::ALL.get(seed as usize % (faults::ALL.len() + 4)) {
        Some((.., fault)) => fleet.play(fault(&fleet)),
        None => fleet.play(async {}),
    };
    (verdict, fleet.planner.is_observed())
}

fn assert_alike_on_any_network(seeds: std::ops::Range<u64>) {
    let mut all = Vec::new();
    for seed in seeds {
        let (direct, network) = (gist(&any_play(seed).0), Network::TRANSLATED[seed as usize % 3]);
        // Only a client of both shows that two hosts' processes are one server.
        let (translated, parts_replicas) = network.carry(|| any_play(seed));
        all.extend(differences(&format!("seed {seed} on {network:?}"), gist(&translated), direct));
        let spread = on_hosts(&translated, &SKEWS, parts_replicas);
        let [spread, whole] = [&spread, &translated].map(|verdict| {
            let mut gist = gist(verdict);
            // Each worker has a memory server of its own, and no call shows that their entries are equal.
            gist.retain(|line| !line.contains("tainted_read"));
            gist
        });
        all.extend(differences(&format!("seed {seed} on hosts and {network:?}"), spread, whole));
    }
    assert!(all.is_empty(), "{all:#?}");
}

#[test]
fn translation_and_other_hosts_change_no_call_and_no_verdict() {
    assert_alike_on_any_network(5..10);
}

#[test]
#[ignore = "takes minutes: cargo xtask release-check"]
fn translation_and_other_hosts_change_nothing_for_many_seeds() {
    assert_alike_on_any_network(0..60);
}

#[test]
fn a_recording_that_ends_before_the_others_confirms_nothing() {
    for seed in 0..6 {
        let mut recordings = split(&Fleet::new(seed).play(async {}).recording, &SKEWS, false);
        let cut = &mut recordings[seed as usize % 3];
        let (last, mut count) = (cut.lines().count() / (2 + seed as usize / 3), 0);
        *cut = edited(cut, |line| {
            count += 1;
            if count == last {
                *line = json!({"sequence": 0, "time": line["time"], "type": "end"});
            }
            count <= last
        });
        let (verdict, warnings) = replay(&[&recordings[0], &recordings[1], &recordings[2]]);
        assert_eq!((confirmed(&verdict), warnings.len()), (vec![], 0), "seed {seed}: {:?}", verdict.lines());
    }
}
