//! Each link from a call to its cause, and what follows from it. `simulator` has them under load.

use super::*;
use crate::rules::spans::tests::{Play, Route};

/// A service with a model and a tool server.
pub struct Shop {
    pub scenario: Scenario,
    pub users: Peer,
    pub model: Peer,
    pub tools: Peer,
    pub spans: Play,
}

impl Shop {
    #[expect(clippy::new_without_default, reason = "it starts a scenario")]
    pub fn new() -> Self {
        Self::started_with(None)
    }

    fn started_with(environment: Option<Context>) -> Self {
        let scenario = Scenario::new();
        let agent = scenario.process_with("agent", environment);
        Self {
            users: scenario.unobserved("users").http(&agent),
            model: agent.http(&scenario.unobserved("model")),
            tools: opened(agent.session(&scenario.process("tools")), context(STARTUP, 1)),
            spans: Play::new(scenario.clone(), Route::Wire, 0),
            scenario,
        }
    }

    /// The model is asked a user's question, and asks for a tool with arguments that are not distinctive.
    pub fn asked(&self, user: u64) -> Ask {
        self.asked_for(user, &[ToolUse::new(user, "find", json!({"page": user}))]).remove(0)
    }

    pub fn asked_for(&self, user: u64, asks: &[ToolUse]) -> Vec<Ask> {
        let mut conversation = Conversation::new(Provider::Chat, &question(user));
        conversation.reply(self.model.send(conversation.prompt()), &format!("reply-{user}"), asks);
        asks.iter().map(ToolUse::call).collect()
    }

    fn asked_twice(&self, user: u64) -> Vec<Ask> {
        self.asked_for(user, &[1, 2].map(|n| ToolUse::new(user * 10 + n, "find", json!({"page": [user, n]}))))
    }
}

pub fn question(user: u64) -> String {
    format!("Where is my order no. {user}?")
}

pub fn chat(user: u64) -> Ask {
    Ask::http("POST", "/chat", json!({"message": question(user)}).to_string())
}

fn serve_two(shop: Shop, sent: impl Fn(u64) -> Option<Context>) -> Verdict {
    let requests = [1, 2].map(|user| shop.users.send(chat(user).header(context(user, 1))));
    [1, 2]
        .map(|user| (user, shop.asked(user)))
        .into_iter()
        .for_each(|(user, ask)| shop.tools.call(ask.meta(sent(user))));
    requests.into_iter().for_each(Pending::done);
    shop.scenario.finish()
}

/// Both are being served when each one's call goes out with `sent(user)`.
pub fn two_users(sent: impl Fn(u64) -> Context) -> Verdict {
    serve_two(Shop::new(), |user| Some(sent(user)))
}

#[test]
fn a_call_in_another_users_trace_is_confirmed_at_once() {
    let verdict = two_users(|_| context(2, 9));
    assert_eq!(
        verdict.expect(&["confirmed crossed_context 1"]).judgements(),
        ["wrong model 1", "right model 2"]
    );
    assert!(verdict.calls().any(|call| call.suspicion.is_some()));
    assert_eq!(
        two_users(|user| context(user, 9)).expect_quiet().judgements(),
        ["right model 1", "right model 2"]
    );
}

#[test]
fn where_the_call_is_instead_says_which_rule_it_breaks() {
    two_users(|user| context(STARTUP, 10 + user)).expect(&["confirmed session_scoped_context 2"]);
    two_users(|user| context(7, user)).expect(&["confirmed session_scoped_context 2"]);
    two_users(|user| context(10 + user, 9)).expect(&["suspected context_dropped 2"]);
    serve_two(Shop::new(), |_| None).expect(&["confirmed context_dropped 2", "notice no_context 2"]);
    serve_two(Shop::started_with(Some(context(8, 1))), |user| Some(context(8, 10 + user)))
        .expect(&["confirmed process_scoped_context 2"]);
}

#[test]
fn a_later_turn_in_the_first_ones_trace_is_confirmed_beside_other_requests() {
    for (trace, expected) in [(1, &["confirmed task_scoped_context 1"][..]), (2, &[])] {
        let shop = Shop::new();
        let tasks = shop.users.client.a2a(&shop.users.server, Dialect::JsonRpc10);
        let turn = |user| Ask::message().text(&question(user)).header(context(user, 1));
        let first = tasks.send(turn(1));
        shop.asked_for(1, &[]);
        first.task("t", "input-required");
        let _other = shop.users.send(chat(3));
        let second = tasks.send(turn(2).task("t"));
        shop.tools.call(shop.asked(2).meta(context(trace, 9)));
        second.task("t", "completed");
        shop.scenario.finish().expect(expected);
    }
}

#[test]
fn a_users_text_is_found_however_the_request_brings_it() {
    let form = "q=Where+is+my+order+no.+1%3F";
    for request in [
        Ask::http("GET", &format!("/chat?{form}"), ""),
        Ask::http("POST", "/chat", form).field("content-type", "application/x-www-form-urlencoded"),
        Ask::http("POST", "/chat", question(1) + "\r\n").field("content-type", "text/plain; charset=utf-8"),
        Ask::http(
            "POST",
            "/chat",
            r#"{"messages":[{"content":"Earlier words here"},{"content":"Where is my order no\u002e 1?"}]}"#,
        ),
        Ask::tool("ask").arguments(json!({"question": question(1)})),
    ] {
        let shop = Shop::new();
        let _requests =
            [request.header(context(1, 1)), chat(2).header(context(2, 1))].map(|it| shop.users.send(it));
        shop.asked(2);
        shop.tools.call(shop.asked(1).meta(context(2, 9)));
        shop.scenario.finish().expect(&["confirmed crossed_context 1"]);
    }
}

#[test]
fn a_users_text_is_found_in_a_stored_prompts_input_and_in_a_lone_system_message() {
    for prompt in [
        json!({"prompt": {"id": "pmpt_1"}, "input": [{"role": "user", "content": question(1)}]}),
        json!({"model": "m", "messages": [{"role": "system", "content": format!("Answer: {}", question(1))}]}),
    ] {
        let shop = Shop::new();
        let _requests = [1, 2].map(|user| shop.users.send(chat(user).header(context(user, 1))));
        let (ask, prompt) =
            (ToolUse::new(1, "find", json!({"page": 1})), Ask::http("POST", "/v1", prompt.to_string()));
        Conversation::new(Provider::Responses, "").reply(
            shop.model.send(prompt),
            "r",
            std::slice::from_ref(&ask),
        );
        shop.tools.call(ask.call().meta(context(STARTUP, 9)));
        assert_eq!(shop.scenario.finish().judgements(), ["wrong model 1"]);
    }
}

#[test]
fn what_only_looks_like_the_name_of_a_tool_or_a_header_is_not_recorded() {
    let shop = Shop::new();
    shop.asked_for(1, &[ToolUse::new(1, "create_tool", json!({"name": "s3cret", "arguments": {}}))]);
    let params = json!({"name": "find", "_meta": {"tokens": {"s3cret@example.com_token": "x"}}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    shop.model.send(Ask::http("POST", "/mcp", call.to_string()));
    let recording = shop.scenario.finish().recording;
    assert!(recording.contains("create_tool") && recording.contains(r#""field":"_meta""#), "{recording}");
    assert!(!recording.contains("s3cret"), "{recording}");
}

#[test]
fn a_script_whose_calls_each_start_a_trace_is_confirmed_unless_those_link() {
    for (traces, is_linked, expected) in
        [([1, 2], false, &["confirmed context_dropped 2"][..]), ([1, 2], true, &[]), ([1, 1], false, &[])]
    {
        let shop = Shop::new();
        for (ask, trace) in shop.asked_twice(1).into_iter().zip(traces) {
            let span = shop.spans.span(&shop.tools.client, trace, 5).linked(9, 1);
            shop.tools.call(ask.meta(context(trace, 6)));
            is_linked.then(|| span.end());
        }
        shop.spans.flush();
        let verdict = shop.scenario.finish();
        assert!(verdict.expect(expected).revisions().all(|_| !expected.is_empty()));
    }
}

#[test]
fn a_script_may_have_several_conversations_under_one_span() {
    let shop = Shop::new();
    [1, 2, 3]
        .into_iter()
        .for_each(|user| shop.tools.call(shop.asked(user).meta(context(STARTUP, 10 + user))));
    shop.scenario.finish().expect_quiet();
}

#[test]
fn spans_give_a_trace_to_requests_that_brought_none() {
    for (has_spans, pinned, expected) in [
        (true, Some(1), &["confirmed crossed_context 1"][..]),
        (false, Some(1), &["suspected crossed_context 2"]),
        (true, None, &[]),
        (false, None, &[]),
    ] {
        let shop = Shop::new();
        let requests = [1, 2].map(|user| shop.users.send(chat(user)));
        for user in [1, 2] {
            let span = shop
                .spans
                .span(&shop.tools.client, user, 2)
                .under(1)
                .with("gen_ai.response.id", &format!("reply-{user}"));
            let ask = shop.asked(user);
            has_spans.then(|| span.end());
            shop.tools.call(ask.meta(context(pinned.unwrap_or(user), 10 + user)));
        }
        requests.into_iter().for_each(Pending::done);
        shop.spans.flush();
        let verdict = shop.scenario.finish();
        if verdict.expect(expected).summary.spans > 0 {
            let second = if pinned.is_some() { "wrong model 2" } else { "right model 2" };
            assert_eq!(verdict.judgements(), ["right model 1", second]);
        }
    }
}

#[test]
fn a_tools_span_is_the_cause_of_the_only_call_that_fits_it() {
    for (sent, overlaps, expected) in
        [(1, false, ["right span 1"]), (STARTUP, false, ["wrong span 1"]), (STARTUP, true, ["not_judged -"])]
    {
        let shop = Shop::new();
        let run = |trace| {
            shop.spans
                .span(&shop.tools.client, trace, 2)
                .under(1)
                .named("execute_tool")
                .with("gen_ai.tool.name", "add")
        };
        let spans = [Some(run(1)), overlaps.then(|| run(2))];
        shop.tools.call(tool(context(sent, 3)));
        spans.into_iter().flatten().for_each(|span| span.end());
        assert_eq!(shop.spans.finish().judgements(), expected);
    }
}

#[test]
fn a_gateway_that_passes_a_call_on_in_another_callers_trace_is_confirmed() {
    let search = |query| Ask::tool("lookup").arguments(json!({"query": query}));
    for (trace, expected, judgement) in
        [(2, &["confirmed crossed_context 1"][..], "wrong passed_on 1"), (1, &[], "right passed_on 1")]
    {
        let shop = Shop::new();
        let inbound = [("rates", 1), ("news", 2)]
            .map(|(query, trace)| shop.users.send(search(query).meta(context(trace, 1))));
        shop.tools.call(search("rates").meta(context(trace, 2)));
        inbound.into_iter().for_each(Pending::done);
        assert_eq!(shop.scenario.finish().expect(expected).judgements()[2], judgement);
    }
}

#[test]
fn a_sub_agent_and_a_message_go_on_with_the_job_whose_model_wrote_their_text() {
    let shop = Shop::new();
    let _requests = [1, 2].map(|user| shop.users.send(chat(user).header(context(user, 1))));
    shop.asked(2);
    shop.asked_for(1, &[ToolUse::new(7, "delegate", json!({"input": question(3)}))]);
    shop.tools.call(shop.asked(3).meta(context(2, 9)));
    let worker = shop.tools.client.a2a(&shop.tools.server, Dialect::JsonRpc10);
    worker.call(Ask::message().text(&question(3)).header(context(2, 8)));
    assert_eq!(
        shop.scenario.finish().expect(&["confirmed crossed_context 2"]).judgements(),
        ["wrong model 1"; 2]
    );
}

#[test]
fn the_id_of_an_ask_tells_equal_calls_apart() {
    for (id, expected) in [("call_1", "wrong model 1"), ("other", "not_judged -")] {
        let shop = Shop::new();
        let _requests = [1, 2].map(|user| shop.users.send(chat(user).header(context(user, 1))));
        let [ask, _] =
            [1, 2].map(|user| shop.asked_for(user, &[ToolUse::new(user, "status", json!({}))]).remove(0));
        shop.tools.call(ask.tag("claudecode/toolUseId", id).meta(context(2, 9)));
        assert_eq!(shop.scenario.finish().judgements(), [expected]);
    }
}

#[test]
fn a_call_that_contradicts_every_candidate_is_wrong_and_has_no_cause() {
    let shop = Shop::new();
    let _requests = [1, 2].map(|trace| shop.users.send(chat(1).header(context(trace, 1))));
    shop.tools.call(shop.asked(1).meta(context(STARTUP, 9)));
    assert_eq!(
        shop.scenario.finish().expect(&["confirmed session_scoped_context 1"]).judgements(),
        ["wrong -"]
    );
}

#[test]
fn there_is_no_cause_across_a_gap_or_a_reply_that_cannot_be_read() {
    let unreadable = |shop: &Shop| {
        shop.model.send(Conversation::new(Provider::Chat, "Hello").prompt()).reply(json!({"new": 1}));
    };
    for interrupt in [|shop: &Shop| shop.scenario.blind(), unreadable] {
        let shop = Shop::new();
        let _requests = [1, 2].map(|user| shop.users.send(chat(user).header(context(user, 1))));
        let [ask, _] = [1, 2].map(|user| shop.asked(user));
        interrupt(&shop);
        shop.tools.call(ask.meta(context(2, 9)));
        assert_eq!(shop.scenario.finish().expect_quiet().judgements(), ["not_judged -"]);
    }
}

#[test]
fn a_background_job_is_not_counted_in_a_fault_and_is_cleared_by_right_calls() {
    for (trace, expected) in [(STARTUP, &["confirmed session_scoped_context 1"][..]), (1, &[])] {
        let shop = Shop::new();
        let request = shop.users.send(chat(1).header(context(1, 1)));
        shop.tools.call(tool(context(STARTUP, 7)));
        shop.tools.call(shop.asked(1).meta(context(trace, 8)));
        shop.tools.call(tool(context(STARTUP, 9)));
        request.done();
        let verdict = shop.scenario.finish();
        assert_eq!(verdict.expect(expected).summary.verdicts.not_judged, 2);
    }
}

#[test]
fn with_no_content_only_a_request_that_is_alone_or_has_its_own_thread_makes_a_call_right() {
    for (users, has_threads, expected) in
        [(1, false, "right alone 1"), (2, true, "right thread 1"), (2, false, "not_judged -")]
    {
        let shop = Shop::new();
        let threads = [(); 2].map(|()| {
            if has_threads { shop.tools.client.another_thread() } else { shop.tools.client.clone() }
        });
        let serve = |(user, thread)| shop.users.served_by(thread).send(chat(user).header(context(user, 1)));
        let _requests: Vec<_> = (1..=users).zip(&threads).map(serve).collect();
        shop.tools.used_by(&threads[0]).call(tool(context(1, 2)));
        assert_eq!(shop.scenario.finish().expect_quiet().judgements(), [expected]);
    }
}
