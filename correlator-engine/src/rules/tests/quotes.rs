//! A request's text in a prompt that may be another's, and asks that wait.

use super::{
    causes::{Shop, chat, question},
    identities::token,
    *,
};

/// In milliseconds.
const SLOW: u64 = 2000;

fn request(shop: &Shop, user: u64) -> Pending {
    shop.users.send(token(chat(user), user).header(context(user, 1)))
}

/// The conversation's next prompt, to which the model asks for a call.
fn next_ask(shop: &Shop, conversation: &mut Conversation, number: u64) -> ToolUse {
    let ask = ToolUse::new(number, "find", json!({"page": number}));
    conversation.reply(
        shop.model.send(conversation.prompt()),
        &format!("reply-{number}"),
        std::slice::from_ref(&ask),
    );
    ask
}

#[test]
fn an_operator_may_give_the_model_what_answered_requests_brought() {
    for status in [201, 202] {
        let shop = Shop::new();
        (1..=4).for_each(|user| request(&shop, user).status(status));
        let _operator = request(&shop, 9);
        shop.asked_for(9, &[]);
        (1..=4).for_each(|user| shop.tools.call(token(shop.asked(user), 9).meta(context(9, 10 + user))));
        assert_eq!(shop.scenario.finish().expect_quiet().judgements(), ["right alone 9"; 4], "{status}");
    }
}

#[test]
fn a_background_job_may_do_so_too_in_a_trace_of_its_own() {
    let shop = Shop::new();
    (1..=4).for_each(|user| request(&shop, user).status(201));
    (1..=4).for_each(|user| shop.tools.call(shop.asked(user).meta(context(9, 10 + user))));
    assert_eq!(shop.scenario.finish().expect_quiet().summary.verdicts.wrong, 0);
}

#[test]
fn it_may_also_quote_requests_that_are_being_served_before_their_own_prompts_or_after() {
    for is_first in [true, false] {
        let shop = Shop::new();
        for user in 1..=4 {
            let request = request(&shop, user);
            let [mut first, mut second] = [1, 2].map(|number| {
                shop.scenario.wait(200);
                next_ask(&shop, &mut Conversation::new(Provider::Chat, &question(user)), 10 * user + number)
            });
            if is_first {
                std::mem::swap(&mut first, &mut second);
            }
            shop.tools.call(first.call().meta(context(user, 2)));
            shop.tools.call(second.call().meta(context(9, 10 + user)));
            request.done();
        }
        let verdict = shop.scenario.finish();
        assert_eq!(verdict.expect(&["suspected context_dropped 4"]).summary.verdicts.right, 4);
    }
}

#[test]
fn it_may_quote_a_question_that_two_requests_being_served_have_asked() {
    let shop = Shop::new();
    let _requests = [1, 2].map(|trace| shop.users.send(chat(1).header(context(trace, 1))));
    let asks = [1, 2, STARTUP].map(|trace| {
        shop.scenario.wait(200);
        (trace, next_ask(&shop, &mut Conversation::new(Provider::Chat, &question(1)), trace))
    });
    asks.iter().for_each(|(trace, ask)| shop.tools.call(ask.call().meta(context(*trace, 10 + trace))));
    assert_eq!(shop.scenario.finish().summary.verdicts.wrong, 0);
}

#[test]
fn a_second_stage_in_another_requests_trace_is_confirmed_at_once() {
    for (trace, expected) in [(2, &["confirmed crossed_context 1"][..]), (1, &[])] {
        let shop = Shop::new();
        let _requests = [1, 2].map(|user| request(&shop, user));
        [1, 2].into_iter().for_each(|user| _ = shop.asked_for(user, &[]));
        shop.scenario.wait(200);
        shop.tools.call(shop.asked(1).meta(context(trace, 9)));
        shop.scenario.finish().expect(expected);
    }
}

#[test]
fn a_later_turn_may_repeat_an_earlier_ones_question_in_its_own_trace() {
    for is_traced in [true, false] {
        let shop = Shop::new();
        for (turn, ask) in [(1, chat(1)), (2, Ask::http("POST", "/regenerate", "{}"))] {
            let request = shop.users.send(ask.header(is_traced.then(|| context(turn, 1))));
            let mut conversation = Conversation::new(Provider::Chat, &question(1));
            let ask = next_ask(&shop, &mut conversation, turn);
            shop.tools.call(ask.call().meta(context(turn, 2)));
            conversation.add_result(&ask);
            conversation.reply(shop.model.send(conversation.prompt()), "done", &[]);
            request.done();
        }
        assert_eq!(shop.scenario.finish().expect_quiet().summary.verdicts.right, 2);
    }
}

#[test]
fn work_after_the_reply_is_still_judged() {
    for (status, trace, expected, judgement) in [
        (200, 2, &[][..], "right model 2"),
        (200, 1, &["confirmed crossed_context 1"], "wrong model 2"),
        (202, 2, &[], "right model 2"),
        (202, 3, &["confirmed crossed_context 1"], "wrong model 2"),
        (202, STARTUP, &["confirmed session_scoped_context 1"], "wrong model 2"),
    ] {
        let shop = Shop::new();
        (1..=3).for_each(|user| request(&shop, user).status(status));
        shop.asked(3);
        shop.tools.call(shop.asked(2).meta(context(trace, 9)));
        assert_eq!(shop.scenario.finish().expect(expected).judgements(), [judgement], "{status} {trace}");
    }
}

#[test]
fn a_stream_that_is_fetched_in_a_messages_trace_takes_that_message_on() {
    for (trace, expected) in [(2, &["confirmed crossed_context 1"][..]), (1, &[])] {
        let shop = Shop::new();
        let _streams = [1, 2].map(|user| {
            request(&shop, user).done();
            let mut stream = shop.users.send(Ask::http("GET", "/stream", "").header(context(user, 2)));
            stream.raw_event("data: hello");
            stream
        });
        shop.asked(2);
        shop.tools.call(shop.asked(1).meta(context(trace, 9)));
        assert_eq!(shop.scenario.finish().expect(expected).judgements().len(), 1);
    }
}

#[test]
fn words_that_an_agent_adds_to_one_conversation_may_be_another_users_whole_question() {
    let by_code = |_: &Shop, conversation: &mut Conversation| conversation.say(&question(1));
    let by_sub_agent = |shop: &Shop, conversation: &mut Conversation| {
        let ask = ToolUse::new(7, "delegate", json!({"input": question(1)}));
        conversation.reply(shop.model.send(conversation.prompt()), "delegated", &[ask]);
        *conversation = Conversation::new(Provider::Chat, &question(1));
    };
    let by_rewriting = |shop: &Shop, conversation: &mut Conversation| {
        shop.model
            .send(conversation.prompt())
            .reply(json!({"choices": [{"message": {"content": question(1)}}]}));
        *conversation = Conversation::new(Provider::Chat, &question(1));
    };
    for add in [by_code, by_sub_agent, by_rewriting] {
        let shop = Shop::new();
        let _requests = [1, 2].map(|user| request(&shop, user));
        shop.asked_for(1, &[]);
        let mut conversation = Conversation::new(Provider::Chat, &question(2));
        conversation.reply(shop.model.send(conversation.prompt()), "first", &[]);
        add(&shop, &mut conversation);
        shop.tools.call(token(next_ask(&shop, &mut conversation, 5).call(), 2).meta(context(2, 9)));
        assert_eq!(shop.scenario.finish().expect_quiet().judgements(), ["not_judged -"]);
    }
}

#[test]
fn a_pool_is_confirmed_though_every_user_asks_the_same() {
    for (pinned, expected) in [(Some(1), &["confirmed crossed_context 5"][..]), (None, &[])] {
        let shop = Shop::new();
        for trace in 1..=6 {
            let request = shop.users.send(chat(1).header(context(trace, 1)));
            let ask = next_ask(&shop, &mut Conversation::new(Provider::Chat, &question(1)), trace);
            shop.tools.call(ask.call().meta(context(pinned.unwrap_or(trace), 10 + trace)));
            request.done();
        }
        let verdict = shop.scenario.finish();
        assert_eq!(verdict.expect(expected).summary.verdicts.right, if pinned.is_some() { 1 } else { 6 });
    }
}

#[test]
fn a_slow_local_tool_hides_no_fault_in_the_calls_after_it() {
    for (is_served, traces, expected) in [
        (false, [5, 6], &["confirmed context_dropped 2"][..]),
        (false, [5, 5], &[]),
        (true, [5, 6], &["confirmed context_dropped 2"]),
        (true, [STARTUP; 2], &["confirmed session_scoped_context 2"]),
        (true, [1, 1], &[]),
    ] {
        let shop = Shop::new();
        let _first = is_served.then(|| request(&shop, 1));
        let mut conversation = Conversation::new(Provider::Chat, &question(1));
        let local = next_ask(&shop, &mut conversation, 1);
        let _second = is_served.then(|| request(&shop, 2));
        shop.scenario.wait(SLOW);
        conversation.add_result(&local);
        for (number, trace) in (2..).zip(traces) {
            let ask = next_ask(&shop, &mut conversation, number);
            shop.tools.call(ask.call().meta(context(trace, 10 + number)));
            conversation.add_result(&ask);
        }
        shop.scenario.finish().expect(expected);
    }
}

#[test]
fn a_script_may_begin_a_trace_after_each_approval_however_quick_the_later_ones_are() {
    let shop = Shop::new();
    let mut conversation = Conversation::new(Provider::Chat, &question(1));
    for (step, wait) in (1..).zip([0, SLOW, 0]) {
        let ask = next_ask(&shop, &mut conversation, step);
        shop.scenario.wait(wait);
        shop.tools.call(ask.call().meta(context(step, 2)));
        conversation.add_result(&ask);
    }
    shop.scenario.finish().expect_quiet();
}

/// Eight users come in pairs. Each one's prompts and call are in the trace of `trace(user)`, with the token of
/// `holder(user)`.
fn ask_briefly(text: fn(u64) -> String, trace: fn(u64) -> u64, holder: fn(u64) -> u64) -> Verdict {
    let shop = Shop::new();
    shop.asked_for(0, &[]);
    for pair in [[1, 2], [3, 4], [5, 6], [7, 8]] {
        let requests = pair.map(|user| {
            let request = Ask::http("POST", "/chat", json!([text(user)]).to_string());
            shop.users.send(token(request, user).header(context(user, 1)))
        });
        for user in pair {
            let body = json!({"model": "m", "messages": [{"role": "user", "content": text(user)}]});
            let prompt = shop
                .model
                .send(Ask::http("POST", "/v1/chat", body.to_string()).header(context(trace(user), 5)));
            let ask = ToolUse::new(user, "find", json!({"page": user}));
            Conversation::new(Provider::Chat, "").reply(
                prompt,
                &format!("reply-{user}"),
                std::slice::from_ref(&ask),
            );
            shop.tools.call(token(ask.call(), holder(user)).meta(context(trace(user), 10 + user)));
        }
        requests.into_iter().for_each(Pending::done);
    }
    shop.scenario.finish()
}

#[test]
fn a_brief_question_that_is_the_whole_turn_confirms_as_a_pattern() {
    let city = |user| ["Lisbon?", "yes"][user as usize % 2].into();
    assert_eq!(ask_briefly(city, |user| user, |user| user).expect_quiet().summary.verdicts.right, 8);
    ask_briefly(city, |_| 1, |user| user).expect(&["confirmed crossed_context 7"]);
}

#[test]
fn a_stale_context_on_the_prompts_does_not_verify_the_calls() {
    let mark = |_| "?".into();
    assert_eq!(ask_briefly(mark, |user| user, |user| user).expect_quiet().summary.verdicts.right, 8);
    let verdict = ask_briefly(mark, |_| 1, |_| 9);
    assert_eq!(verdict.expect(&["suspected crossed_context 6"]).judgements()[1..], ["not_judged -"; 7]);
}

#[test]
fn anothers_token_is_confirmed_in_a_requests_trace_though_all_ask_the_same() {
    ask_briefly(|_| question(1), |user| user, |_| 1).expect(&["confirmed crossed_identity 7"]);
    ask_briefly(|_| question(1), |user| user, |user| user).expect_quiet();
}

#[test]
fn one_trace_for_all_is_confirmed_though_all_ask_the_same_and_its_start_was_not_seen() {
    let verdict = ask_briefly(|_| question(1), |_| 77, |user| user);
    assert_eq!(verdict.expect(&["confirmed session_scoped_context 8"]).judgements(), ["wrong -"; 8]);
}
