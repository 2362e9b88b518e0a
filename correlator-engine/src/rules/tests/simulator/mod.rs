//! A seeded service with many users in flight, which knows the true cause of each call that it makes.

mod correct;
mod plain;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    panic::Location,
    pin::Pin,
    task::Waker,
};

use super::{
    dice::Dice,
    generated::give_way,
    hosts::{SKEWS, on_hosts},
    translation::{differences, gist},
    *,
};
use crate::{
    record::{self, Level},
    rules::spans::tests::{Play, Route},
    scenario::Network,
    wire::{RpcId, TraceId},
};

const IN_FLIGHT: [usize; 3] = [1, 8, 200];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// A pool works in the first request's context.
    Pool,
    /// All calls take the context of the request that came last.
    SharedField,
    StartUp,
    /// Each call starts a trace.
    NewTraces,
    /// All calls have the first user's token.
    FirstToken,
}

#[derive(Clone, Copy, Debug)]
struct Setting {
    seed: u64,
    in_flight: usize,
    fault: Fault,
    /// Whether users send a context.
    is_traced: bool,
    is_attached_late: bool,
    /// With no model, the calls have values of the requests and of earlier results.
    has_model: bool,
}

/// What the service knows of one of its calls.
struct Truth {
    /// The traces of the jobs that can be said to have caused it.
    causes: Vec<u64>,
    /// A model or a distinctive value has dictated it.
    is_dictated: bool,
    is_wrong: bool,
    /// Where in the simulator it was made.
    site: &'static Location<'static>,
}

struct Service {
    setting: Setting,
    scenario: Scenario,
    spans: Play,
    dice: Dice,
    users: Peer,
    model: Peer,
    tools: Peer,
    first: RefCell<Option<User>>,
    latest: Cell<u64>,
    /// By the calls' ids.
    truth: RefCell<HashMap<u64, Truth>>,
}

/// One request's.
#[derive(Clone)]
struct User {
    trace: u64,
    token: String,
}

type Job<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

impl Service {
    fn new(setting: Setting) -> Self {
        Self::among(setting, Scenario::unobserved)
    }

    /// `start` makes the processes that the service talks to.
    fn among(setting: Setting, start: fn(&Scenario, &str) -> Process) -> Self {
        let scenario = Scenario::new();
        let agent =
            if setting.is_attached_late { scenario.unobserved("agent") } else { scenario.process("agent") };
        let tools = opened(agent.session(&start(&scenario, "tools")), context(STARTUP, 1));
        if setting.is_attached_late {
            agent.attach();
        }
        Self {
            spans: Play::new(scenario.clone(), Route::Wire, 0),
            dice: Dice::new(fastrand::Rng::with_seed(setting.seed)),
            users: start(&scenario, "users").http(&agent),
            model: agent.http(&start(&scenario, "model")),
            first: RefCell::default(),
            latest: Cell::new(0),
            truth: RefCell::default(),
            setting,
            scenario,
            tools,
        }
    }

    fn ticket(&self) -> String {
        format!("T-{:x}", self.dice.fresh())
    }

    fn arrive(&self, text: &str) -> (User, Pending) {
        self.arrive_with(Ask::http("POST", "/chat", json!({"message": text}).to_string()), None)
    }

    fn arrive_with(&self, ask: Ask, token: Option<&str>) -> (User, Pending) {
        let token = token.map_or_else(|| format!("Bearer opaque{}", self.dice.fresh()), String::from);
        let user = User { trace: self.dice.fresh(), token };
        self.first.borrow_mut().get_or_insert_with(|| user.clone());
        self.latest.set(user.trace);
        let ask = ask
            .header(self.setting.is_traced.then(|| context(user.trace, 1)))
            .field("authorization", &user.token);
        (user, self.users.send(ask))
    }

    /// Sends a call as the service does, with its fault.
    fn send(&self, ask: Ask, user: &User, is_dictated: bool) -> Pending {
        let (first, mut sent) = (self.first.borrow().clone().unwrap(), user.clone());
        match self.setting.fault {
            Fault::None => {}
            Fault::Pool => sent.trace = first.trace,
            Fault::SharedField => sent.trace = self.latest.get(),
            Fault::StartUp => sent.trace = STARTUP,
            Fault::NewTraces => sent.trace = self.dice.fresh(),
            Fault::FirstToken => sent.token = first.token,
        }
        let is_wrong = (sent.trace, &sent.token) != (user.trace, &user.token);
        self.send_as(
            ask,
            &sent,
            Truth { causes: vec![user.trace], is_dictated, is_wrong, site: Location::caller() },
        )
    }

    fn send_as(&self, ask: Ask, user: &User, truth: Truth) -> Pending {
        let id = self.dice.fresh();
        self.truth.borrow_mut().insert(id, truth);
        self.tools.send(ask.id(id).meta(context(user.trace, id)).field("authorization", &user.token))
    }

    fn play<'a>(&'a self, count: usize, job: impl Fn(&'a Self) -> Job<'a>) -> Verdict {
        let (mut running, mut started) = (Vec::new(), 0);
        while started < count || !running.is_empty() {
            if started < count && running.len() < self.setting.in_flight {
                running.push(job(self));
                started += 1;
            }
            let next = self.dice.below(running.len());
            if running[next].as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_ready() {
                drop(running.swap_remove(next));
            }
        }
        self.scenario.finish()
    }

    fn score(&self, verdict: &Verdict) -> Score {
        let (truth, mut score) = (self.truth.borrow(), Score::default());
        assert_eq!(verdict.judged().len(), truth.len(), "{:?}", self.setting);
        for call in verdict.judged() {
            let Some(RpcId::Number(id)) = &call.request.id else { panic!("a call has no id") };
            let (truth, judgement) = (&truth[&id.as_u64().unwrap()], call.judgement);
            let is_true = |trace: TraceId| truth.causes.contains(&(u128::from_be_bytes(trace.0) as u64));
            let is_called_wrong = judgement.verdict == record::Verdict::Wrong;
            assert!(
                judgement.trace.is_none_or(is_true),
                "a wrong cause at {}: {judgement:?} {:?}",
                truth.site,
                self.setting
            );
            assert!(
                truth.is_wrong || !is_called_wrong,
                "the call at {} is right: {judgement:?} {:?}",
                truth.site,
                self.setting
            );
            score.calls += 1;
            score.dictated += usize::from(truth.is_dictated);
            score.with_cause += usize::from(truth.is_dictated && judgement.link.is_some());
            score.right += usize::from(truth.is_dictated && judgement.verdict == record::Verdict::Right);
            score.wrong += usize::from(truth.is_wrong);
            score.found += usize::from(is_called_wrong);
        }
        score
    }
}

#[derive(Debug, Default)]
struct Score {
    calls: usize,
    dictated: usize,
    /// Of those.
    with_cause: usize,
    right: usize,
    wrong: usize,
    /// Of those.
    found: usize,
}

fn settings(seed: u64, fault: Fault) -> impl Iterator<Item = Setting> {
    let kinds = [(true, true), (false, true), (true, false), (false, false)].into_iter().zip(0..);
    kinds.flat_map(move |((is_traced, has_model), kind)| {
        IN_FLIGHT.into_iter().zip(0..).map(move |(in_flight, load)| {
            let seed = seed * 100 + kind * 10 + load;
            Setting {
                seed,
                in_flight,
                fault,
                is_traced,
                has_model,
                is_attached_late: (seed / 100 + kind + load) % 2 == 1,
            }
        })
    })
}

fn requests(setting: Setting) -> usize {
    40 + 3 * setting.in_flight / 2
}

#[test]
fn dictated_calls_get_their_cause_and_a_correct_service_is_quiet() {
    for setting in settings(0, Fault::None) {
        let service = Service::new(setting);
        let verdict = service.play(requests(setting), |service| Box::pin(plain::request(service)));
        let score = service.score(&verdict);
        assert!(score.with_cause.min(score.right) * 100 >= score.dictated * 99, "{score:?} {setting:?}");
        verdict.expect_quiet();
    }
}

/// With no context and no span, nothing tells a pool or a shared field from one span around all requests.
fn is_seen(Setting { fault, in_flight, is_traced, .. }: Setting) -> bool {
    match fault {
        Fault::SharedField => is_traced && in_flight > 1,
        Fault::Pool | Fault::StartUp => is_traced,
        Fault::FirstToken => in_flight > 1,
        _ => true,
    }
}

#[track_caller]
fn is_confirmed(fault: Fault, rule: &str) {
    for setting in settings(fault as u64, fault).filter(|&setting| is_seen(setting)) {
        let service = Service::new(setting);
        let verdict = service.play(requests(setting), |service| Box::pin(plain::request(service)));
        let (score, lines) = (service.score(&verdict), verdict.lines());
        assert!(
            lines.contains(&format!("confirmed {rule} {}", score.found)),
            "{lines:?} {score:?} {setting:?}"
        );
        assert!(score.with_cause * 100 >= score.dictated * 99, "{score:?} {setting:?}");
        // One call in a new trace, or one and its retry, is no proof.
        assert!(score.found * 100 >= score.wrong * 90, "{score:?} {setting:?}");
    }
}

#[test]
fn a_pool_in_the_first_requests_context_is_confirmed() {
    is_confirmed(Fault::Pool, "crossed_context");
}

#[test]
fn a_context_in_a_shared_field_is_confirmed() {
    is_confirmed(Fault::SharedField, "crossed_context");
}

#[test]
fn calls_in_the_start_up_trace_are_confirmed() {
    is_confirmed(Fault::StartUp, "session_scoped_context");
}

#[test]
fn a_new_trace_for_each_call_is_confirmed() {
    is_confirmed(Fault::NewTraces, "context_dropped");
}

#[test]
fn the_first_users_token_on_all_calls_is_confirmed() {
    is_confirmed(Fault::FirstToken, "crossed_identity");
}

#[test]
fn causes_are_the_same_behind_translation_and_on_several_hosts() {
    for fault in [Fault::None, Fault::SharedField] {
        for setting in settings(7, fault).filter(|it| it.in_flight == 8 && it.has_model) {
            let play =
                || Service::among(setting, Scenario::process).play(16, |it| Box::pin(plain::request(it)));
            let (direct, translated) = (gist(&play()), Network::Masquerade.carry(play));
            for (label, seen) in
                [("translated", &translated), ("hosts", &on_hosts(&translated, &SKEWS, true))]
            {
                assert_eq!(differences(label, gist(seen), direct.clone()), [""; 0], "{setting:?}");
            }
        }
    }
}

/// Returns how many calls there were.
fn play_correct_programs(seed: u64) -> usize {
    let play = |setting: Setting| {
        let service = Service::new(setting);
        let verdict = service.play(requests(setting), correct::any);
        let calls = service.score(&verdict).calls;
        let alarms =
            verdict.revisions().filter(|it| it.level == Level::Confirmed).map(|it| it.message.words());
        assert_eq!(alarms.collect::<Vec<_>>(), [""; 0], "{setting:?}");
        calls
    };
    settings(seed, Fault::None).map(play).sum()
}

#[test]
fn no_correct_program_is_confirmed() {
    assert!(play_correct_programs(100) > 2000);
}

#[test]
fn no_part_of_a_recording_of_correct_programs_is_confirmed() {
    use crate::replay::parts_tests::confirmed_in_parts;
    for setting in settings(100, Fault::None).filter(|it| it.in_flight <= 8) {
        let verdict = Service::new(setting).play(requests(setting), correct::any);
        assert_eq!(confirmed_in_parts(&verdict.recording), [""; 0], "{setting:?}");
    }
}

#[test]
#[ignore = "takes minutes: cargo xtask release-check"]
fn no_correct_program_is_confirmed_in_a_million_calls() {
    let (mut seed, mut calls) = (1000, 0);
    while calls < 1_000_000 {
        (seed, calls) = (seed + 1, calls + play_correct_programs(seed));
    }
}
