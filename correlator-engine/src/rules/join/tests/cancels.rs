//! A cancel on one host, and a write on another.

use super::*;

const TWO: &[&[&str]] = &[&["front"], &["worker", "memory"]];
const THREE: &[&[&str]] = &[&["front"], &["worker", "memory"], &["middle"]];
const KEPT: [&str; 1] = ["confirmed write_after_cancel 1 by front on node-0"];
const DOUBTED: [&str; 1] = ["suspected write_after_cancel 1 by front on node-0"];
const QUIET: [&str; 0] = [];

/// A user has given `front` the task `t`, in trace 1.
struct Cast<'a> {
    view: &'a View<'a>,
    user: Peer,
    front: Process,
    worker: Process,
    memory: Peer,
}

impl<'a> Cast<'a> {
    fn of(view: &'a View) -> Self {
        let [user, front, worker, memory] = ["user", "front", "worker", "memory"].map(|it| view.process(it));
        let user = user.a2a(&front, Dialect::JsonRpc10);
        user.send(Ask::message().header(context(1, 1))).task("t", "working");
        Self { view, user, memory: worker.stdio(&memory), front, worker }
    }

    fn tasks(&self) -> Peer {
        self.front.a2a(&self.worker, Dialect::JsonRpc10)
    }

    fn delegate(&self, ask: Ask) -> Pending {
        let mut stream = self.tasks().send(ask);
        stream.event("part", "working");
        self.view.wait(700);
        stream
    }

    /// In a trace of its own, as from a user's "stop" button.
    fn cancel(&self) {
        self.user.send(Ask::cancel_task("t").header(context(9, 9))).task("t", "canceled");
    }

    fn write_after(&self, milliseconds: u64) {
        self.view.wait(milliseconds);
        self.memory.call(write(context(1, 4)));
    }
}

fn part() -> Ask {
    Ask::stream().message_id(MESSAGE).header(context(1, 2))
}

fn kept(ask: fn() -> Ask, write_after: u64) -> impl Fn(&View) {
    move |view| {
        let cast = Cast::of(view);
        let stream = cast.delegate(ask());
        cast.cancel();
        stream.hang_up();
        cast.write_after(write_after);
    }
}

#[test]
fn a_cancel_that_is_not_passed_on_is_confirmed_by_the_gate_alone() {
    // The front's node knows that it has left a task running, and not what that does.
    assert_eq!(Fleet::of(TWO, kept(part, 300)).local, ["suspected work_after_cancel 1"]);
    for after in [300, 5000] {
        assert_eq!(joined(TWO, kept(part, after)), KEPT);
    }
    let marked = || part().tag("resume_nonce", "1");
    assert_eq!(joined(TWO, kept(marked, 300)), QUIET);
}

#[test]
fn a_worker_that_seems_idle_once_its_caller_has_hung_up_is_followed() {
    let story = |view: &View| {
        let cast = Cast::of(view);
        let blocking = cast.tasks().send(Ask::message().message_id(MESSAGE).header(context(1, 2)));
        cast.cancel();
        blocking.hang_up();
        cast.write_after(1500);
    };
    assert_eq!(joined(TWO, story), KEPT);
}

#[test]
fn a_write_that_is_not_certainly_later_is_quiet() {
    assert_eq!(joined(TWO, kept(part, 60)), QUIET);
    let earlier = |view: &View| {
        let cast = Cast::of(view);
        let _stream = cast.delegate(part());
        cast.write_after(300);
        cast.cancel();
    };
    assert_eq!(joined(TWO, earlier), QUIET);
}

#[test]
fn a_cancel_that_is_passed_on_is_left_to_the_workers_node() {
    let story = |answer: fn(Pending)| {
        move |view: &View| {
            let cast = Cast::of(view);
            let _stream = cast.delegate(part());
            cast.cancel();
            view.wait(200);
            answer(cast.tasks().send(Ask::cancel_task("part").header(context(9, 8))));
            cast.write_after(300);
        }
    };
    let stops = || story(|cancel| cancel.task("part", "canceled"));
    assert_eq!(Fleet::of(TWO, stops()).local, ["confirmed write_after_cancel 1"]);
    assert_eq!(joined(TWO, stops()), QUIET);
    assert_eq!(joined(TWO, story(Pending::fail)), QUIET);
}

#[test]
fn a_cancel_that_reaches_another_replica_names_the_one_that_writes() {
    let story = |is_write_first: bool| {
        move |view: &View| {
            let cast = Cast::of(view);
            let replica = view.process("replica").on_port_of(&cast.worker);
            cast.tasks()
                .send(Ask::message().message_id(MESSAGE).header(context(1, 2)))
                .task("part", "working");
            if is_write_first {
                cast.write_after(300);
            }
            cast.tasks().served_by(&replica).send(Ask::cancel_task("part")).task("part", "canceled");
            if !is_write_first {
                cast.write_after(300);
            }
        }
    };
    assert_eq!(Fleet::of(TWO, story(false)).local, QUIET);
    assert_eq!(joined(TWO, story(false)), ["confirmed write_after_cancel 1 by worker on node-1"]);
    assert_eq!(joined(TWO, story(true)), QUIET);
}

#[test]
fn a_cancel_is_followed_through_a_third_node() {
    let story = |is_awaited: bool, write_after: u64, cancel_after: u64| {
        move |view: &View| {
            let (cast, middle) = (Cast::of(view), view.process("middle"));
            let mut first = cast.front.a2a(&middle, Dialect::JsonRpc03).send(part());
            first.event("plan", "working");
            view.wait(1000);
            let ask = Ask::message().message_id(NEXT_MESSAGE).header(context(1, 3));
            let second = middle.a2a(&cast.worker, Dialect::Rest10).send(ask);
            if !is_awaited {
                second.task("part", "working");
            }
            let mut steps: [(u64, &dyn Fn()); 2] =
                [(write_after, &|| cast.write_after(0)), (cancel_after, &|| cast.cancel())];
            steps.sort_by_key(|step| step.0);
            for (_, step) in steps {
                view.wait(600);
                step();
            }
        }
    };
    assert_eq!(joined(THREE, story(true, 2, 1)), KEPT);
    assert_eq!(joined(THREE, story(false, 2, 1)), DOUBTED);
    assert_eq!(joined(THREE, story(true, 1, 2)), QUIET);
}

#[test]
fn a_tool_that_writes_after_its_callers_task_was_cancelled() {
    let story = |passes_on: bool| {
        move |view: &View| {
            let cast = Cast::of(view);
            let tools = cast.front.http(&cast.worker);
            let call = tools.send(tool(context(1, 2)).id(5));
            view.wait(700);
            cast.cancel();
            if passes_on {
                tools.notify("notifications/cancelled", serde_json::json!({"requestId": 5}));
            }
            cast.write_after(300);
            call.done();
        }
    };
    assert_eq!(joined(TWO, story(false)), KEPT);
    assert_eq!(joined(TWO, story(true)), QUIET);
}

#[test]
fn work_that_was_not_waited_for_or_has_no_context_is_suspected() {
    let promised = |view: &View| {
        let cast = Cast::of(view);
        cast.tasks().send(Ask::message().message_id(MESSAGE).header(context(1, 2))).task("part", "working");
        cast.cancel();
        cast.write_after(300);
    };
    assert_eq!(joined(TWO, promised), DOUBTED);
    let untraced = |view: &View| {
        let cast = Cast::of(view);
        let _stream = cast.delegate(Ask::stream().message_id(MESSAGE));
        cast.cancel();
        view.wait(300);
        cast.memory.call(Ask::tool("create_entities").arguments(entities("plan", "half done")));
    };
    assert_eq!(joined(TWO, untraced), DOUBTED);
}

#[test]
fn a_retry_and_a_hedge_are_quiet_even_under_the_same_message_id() {
    for id in [MESSAGE, NEXT_MESSAGE] {
        for is_hedge in [true, false] {
            let story = |view: &View| {
                let cast = Cast::of(view);
                let other = cast.front.a2a(&view.process("other"), Dialect::JsonRpc10);
                let again = || cast.tasks().send(Ask::message().message_id(id).header(context(1, 3)));
                let mut first = other.send(part());
                first.event("slow", "working");
                let hedge = is_hedge.then(again);
                other.send(Ask::cancel_task("slow")).task("slow", "canceled");
                view.wait(1500);
                let _second = hedge.unwrap_or_else(again);
                cast.write_after(3000);
            };
            let spans = Fleet::of(TWO, story).spans;
            assert!(spans.iter().any(|span| span.name == "wrote"));
            assert_eq!(gate(&spans, 0).revisions().count(), 0, "{id} {is_hedge}");
        }
    }
}

#[test]
fn a_message_that_another_node_sends_again_confirms_nothing() {
    // The front abandons its call. Another client sends that message, or else the front's call is the one at work.
    let story = |is_sent_again: bool, has_middle: bool| {
        move |view: &View| {
            let (cast, middle) = (Cast::of(view), view.process("middle"));
            let server = if has_middle { &middle } else { &cast.worker };
            let send = |client: &Process, server: &Process, id, span| {
                let ask = Ask::message().message_id(id).header(context(1, span));
                client.a2a(server, Dialect::JsonRpc10).send(ask)
            };
            let slow = view.process("slow");
            let _first = send(&cast.front, if is_sent_again { &slow } else { server }, MESSAGE, 2);
            let _again = is_sent_again.then(|| send(&view.process("second"), server, MESSAGE, 7));
            let _below = has_middle.then(|| send(&middle, &cast.worker, NEXT_MESSAGE, 3));
            view.wait(700);
            cast.cancel();
            cast.write_after(1500);
        }
    };
    for has_middle in [false, true] {
        for other in ["second", "slow"] {
            let nodes: &[&[&str]] = &[&["front"], &["worker", "memory"], &["middle"], &[other]];
            assert_eq!(joined(nodes, story(true, has_middle)), DOUBTED, "{has_middle} {other}");
            assert_eq!(joined(nodes, story(false, has_middle)), KEPT, "{has_middle} {other}");
        }
    }
}

#[test]
fn a_relay_on_a_third_node_does_not_send_a_message_again() {
    let story = |view: &View| {
        let (cast, middle) = (Cast::of(view), view.process("middle"));
        let ask = |span| Ask::message().message_id(MESSAGE).header(context(1, span));
        let _outer = cast.front.a2a(&middle, Dialect::JsonRpc10).send(ask(2));
        let _inner = middle.a2a(&cast.worker, Dialect::JsonRpc10).send(ask(3));
        view.wait(700);
        cast.cancel();
        cast.write_after(1500);
    };
    assert_eq!(joined(THREE, story), KEPT);
}

#[test]
fn a_tagged_write_and_a_write_for_another_task_are_quiet() {
    let story = |is_tagged: bool| {
        move |view: &View| {
            let cast = Cast::of(view);
            let _stream = cast.delegate(part());
            let other = view.process("other").a2a(&cast.worker, Dialect::JsonRpc10);
            let _other = other.send(Ask::message().message_id(NEXT_MESSAGE).header(context(2, 1)));
            cast.cancel();
            view.wait(300);
            let tagged = write(context(1, 4)).tag("task_status", "cancelled");
            cast.memory.call(if is_tagged { tagged } else { write(context(2, 2)) });
        }
    };
    assert_eq!(joined(TWO, story(true)), QUIET);
    assert_eq!(joined(TWO, story(false)), QUIET);
}
