//! Correct programs that look wrong, mixed with ordinary requests.

use super::{plain::*, *};

pub fn any(service: &Service) -> Job<'_> {
    match (service.dice.below(18), service.setting.has_model) {
        (0 | 1, true) => Box::pin(approval(service)),
        (2, true) => Box::pin(one_call_for_all(service)),
        (3 | 4, true) => Box::pin(cache(service)),
        (5, _) => Box::pin(accepted(service)),
        (6, _) => Box::pin(background(service)),
        (7, _) => Box::pin(operator(service)),
        (8, _) => Box::pin(restart(service)),
        (9, _) => Box::pin(other_credentials(service)),
        (10, true) => Box::pin(triage(service)),
        (11, true) => Box::pin(follow_up(service)),
        _ => Box::pin(request(service)),
    }
}

#[track_caller]
fn either(users: &[&User]) -> Truth {
    Truth {
        causes: users.iter().map(|user| user.trace).collect(),
        is_dictated: false,
        is_wrong: false,
        site: Location::caller(),
    }
}

async fn finish(call: Pending) {
    give_way().await;
    call.done();
}

async fn both(one: impl Future<Output = ()>, other: impl Future<Output = ()>) {
    let mut jobs: Vec<Job> = vec![Box::pin(one), Box::pin(other)];
    while !jobs.is_empty() {
        jobs.retain_mut(|job| {
            job.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending()
        });
        give_way().await;
    }
}

/// A person approves or refuses a call in a later request, perhaps while the first still streams.
async fn approval(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (asker, request) = service.arrive(&question);
    let (mut conversation, mut request) = (begin(service, &question), Some(request));
    let [free, held, later] = [(); 3].map(|()| ask(service, &ticket));
    turn(service, &mut conversation, &[free.clone(), held.clone()]).await;
    in_parallel(service, &asker, std::slice::from_ref(&free)).await;
    request.take_if(|_| service.dice.one_in(2)).into_iter().for_each(Pending::done);
    give_way().await;
    let answer = format!("Yes, go ahead with {}.", service.ticket());
    let (approver, approval) = service.arrive(if service.dice.one_in(2) { "yes" } else { &answer });
    if service.dice.one_in(4) {
        turn(service, &mut begin(service, &answer), &[]).await;
    }
    give_way().await;
    let user = if service.dice.one_in(2) { &approver } else { &asker };
    if service.dice.one_in(2) {
        finish(service.send_as(held.call(), user, either(&[&asker, &approver]))).await;
    }
    [free, held].iter().for_each(|ask| conversation.add_result(ask));
    turn(service, &mut conversation, std::slice::from_ref(&later)).await;
    finish(service.send_as(later.call(), user, either(&[&asker, &approver]))).await;
    request.into_iter().chain([approval]).for_each(Pending::done);
}

/// Two users ask the same, or are asked the same by the model.
async fn one_call_for_all(service: &Service) {
    let ticket = service.ticket();
    let questions = [question(service, &ticket), question(service, &ticket)];
    let [(one, first), (other, second)] = [0, 1].map(|index| service.arrive(&questions[index]));
    let ask = ToolUse::new(service.dice.fresh(), "find", json!({"id": ticket}));
    let [mut own, mut others] = [0, 1].map(|index| begin(service, &questions[index]));
    turn(service, &mut own, std::slice::from_ref(&ask)).await;
    if service.dice.one_in(2) {
        turn(service, &mut others, &[ToolUse { id: service.ticket(), ..ask.clone() }]).await;
    }
    let user = if service.dice.one_in(2) { &one } else { &other };
    finish(service.send_as(ask.call(), user, either(&[&one, &other]))).await;
    [first, second].into_iter().for_each(Pending::done);
}

/// The second user gets the first one's reply, ids and all: from within the process, or from a gateway.
async fn cache(service: &Service) {
    let ticket = service.ticket();
    let asked = question(service, &ticket);
    let similar = if service.dice.one_in(2) {
        asked.clone()
    } else {
        format!("And where is parcel {}?", service.ticket())
    };
    let (one, first) = service.arrive(&asked);
    let mut second = service.dice.one_in(2).then(|| service.arrive(&similar));
    let ask = ask(service, &ticket);
    turn(service, &mut begin(service, &asked), std::slice::from_ref(&ask)).await;
    let (other, second) = second.take().unwrap_or_else(|| service.arrive(&similar));
    let own = async {
        for _ in 0..service.dice.below(4) {
            give_way().await;
        }
        let call = service.send_as(ask.call(), &one, either(&[&one]));
        if service.dice.one_in(4) {
            call.fail();
        } else {
            finish(call).await;
        }
        first.done();
    };
    let cached = async {
        let mut conversation = begin(service, &similar);
        if service.dice.one_in(2) {
            turn(service, &mut conversation, std::slice::from_ref(&ask)).await;
        }
        // A call that comes before the first user's is the one that the model asked for, for all that can be seen.
        finish(service.send_as(ask.call(), &other, either(&[&one, &other]))).await;
        second.done();
    };
    both(own, cached).await;
}

/// The work goes on after a 202, while its owner polls.
async fn accepted(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (user, request) = service.arrive(&question);
    request.status(202);
    let polls = async {
        for _ in 0..service.dice.below(4) {
            let (_, poll) =
                service.arrive_with(Ask::http("GET", &format!("/jobs/{ticket}"), ""), Some(&user.token));
            finish(poll).await;
        }
    };
    both(work(service, &user, &question, &ticket), polls).await;
}

/// It has a trace of its own or the start-up's, and the service's own token.
async fn background(service: &Service) {
    let own = User {
        trace: if service.dice.one_in(2) { STARTUP } else { service.dice.fresh() },
        token: "Bearer service".into(),
    };
    let mut conversation = begin(service, "Tidy up the old orders.");
    for _ in 0..=service.dice.below(2) {
        let ask = ask(service, &service.ticket());
        if service.setting.has_model {
            turn(service, &mut conversation, std::slice::from_ref(&ask)).await;
        }
        finish(service.send_as(ask.call(), &own, either(&[&own]))).await;
        conversation.add_result(&ask);
    }
}

/// It looks up the ticket of a request that is being served.
async fn operator(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (user, request) = service.arrive(&question);
    let lookup = async {
        let (operator, request) = service.arrive("Check on all open orders.");
        give_way().await;
        finish(service.send_as(
            Ask::tool("audit").arguments(json!({"id": ticket})),
            &operator,
            either(&[&operator]),
        ))
        .await;
        request.done();
    };
    if service.dice.one_in(2) {
        both(work(service, &user, &question, &ticket), lookup).await;
    } else {
        lookup.await;
    }
    request.done();
}

/// A ticket is stored. Later an operator's request, or a background job, gives it to the model.
async fn triage(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (asker, asked) = service.arrive(&question);
    if service.dice.one_in(3) {
        // The job samples what is being served.
        let own = User { trace: service.dice.fresh(), token: "Bearer service".into() };
        both(work(service, &asker, &question, &ticket), quote(service, &own, &question, &ticket)).await;
        return asked.done();
    }
    asked.status(201);
    give_way().await;
    let (operator, request) =
        service.dice.one_in(2).then(|| service.arrive("Check on all open orders.")).unzip();
    let user =
        operator.unwrap_or_else(|| User { trace: service.dice.fresh(), token: "Bearer service".into() });
    quote(service, &user, &question, &ticket).await;
    request.into_iter().for_each(Pending::done);
}

/// The next turn says little, and the earlier question goes into its prompt.
async fn follow_up(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (user, request) = service.arrive(&question);
    work(service, &user, &question, &ticket).await;
    request.done();
    let (user, request) = service.arrive_with(Ask::http("POST", "/chat", r#"["again"]"#), Some(&user.token));
    quote(service, &user, &question, &ticket).await;
    request.done();
}

async fn quote(service: &Service, user: &User, question: &str, ticket: &str) {
    let mut conversation = begin(service, question);
    for _ in 0..2 {
        let ask = ask(service, ticket);
        turn(service, &mut conversation, std::slice::from_ref(&ask)).await;
        finish(service.send_as(ask.call(), user, either(&[user]))).await;
        conversation.add_result(&ask);
    }
}

/// An edge starts a trace for the request. Or a queue's consumer starts one for each call, and links to the request.
async fn restart(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (user, request) = service.arrive(&question);
    let (mut conversation, is_queue, mut trace) =
        (begin(service, &question), service.dice.one_in(2), service.dice.fresh());
    for _ in 0..2 {
        let ask = ask(service, &ticket);
        if service.setting.has_model {
            turn(service, &mut conversation, std::slice::from_ref(&ask)).await;
        }
        trace = if is_queue { service.dice.fresh() } else { trace };
        let span = service.spans.span(&service.tools.client, trace, 1).linked(user.trace, 1);
        finish(service.send_as(ask.call(), &User { trace, ..user.clone() }, either(&[&user]))).await;
        if is_queue {
            span.end();
            service.spans.flush_at_once();
        }
        conversation.add_result(&ask);
    }
    request.done();
}

/// The service's own token, an exchanged one, a tenant's, or the one that the user had before renewing it.
async fn other_credentials(service: &Service) {
    let mut sent = [
        "Bearer service".into(),
        format!("Bearer exchanged{}", service.dice.fresh()),
        "Bearer tenant".into(),
    ]
    .into_iter()
    .nth(service.dice.below(4));
    let brought = sent.clone().filter(|token| token == "Bearer tenant");
    let subject = service.dice.fresh();
    for renewal in 0..3 {
        let ticket = service.ticket();
        let question = question(service, &ticket);
        let token = brought.clone().unwrap_or_else(|| identities::signed(subject, renewal));
        let (user, request) =
            service.arrive_with(Ask::http("POST", "/chat", json!([question]).to_string()), Some(&token));
        let token = sent.get_or_insert(token).clone();
        work(service, &User { token, ..user }, &question, &ticket).await;
        request.done();
    }
}
