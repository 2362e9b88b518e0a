//! An ordinary request: several turns of a model with parallel calls and retries, or code that passes values on.

use super::*;

pub async fn request(service: &Service) {
    let ticket = service.ticket();
    let question = question(service, &ticket);
    let (user, request) = service.arrive(&question);
    work(service, &user, &question, &ticket).await;
    request.done();
}

pub fn question(service: &Service, ticket: &str) -> String {
    let tail = ["", " It is late.", " Dépêchez-vous, \"please\".\nThanks"][service.dice.below(3)];
    format!("Where is order {ticket}?{tail}")
}

pub async fn work(service: &Service, user: &User, question: &str, ticket: &str) {
    if service.setting.has_model {
        let mut conversation = begin(service, question);
        for _ in 0..=service.dice.below(3) {
            let asks: Vec<_> = (0..=service.dice.below(3)).map(|_| ask(service, ticket)).collect();
            turn(service, &mut conversation, &asks).await;
            in_parallel(service, user, &asks).await;
            asks.iter().for_each(|ask| conversation.add_result(ask));
        }
        return turn(service, &mut conversation, &[]).await;
    }
    let mut value = ticket.to_owned();
    for _ in 0..2 + service.dice.below(2) {
        give_way().await;
        let call = service.send(Ask::tool("find").arguments(json!({"id": value})), user, true);
        give_way().await;
        let next = service.ticket();
        call.reply(holding(json!({"id": value, "parcel": next})));
        value = if service.dice.one_in(2) { next } else { value };
    }
    give_way().await;
}

pub fn begin(service: &Service, question: &str) -> Conversation {
    Conversation::new(Conversation::PROVIDERS[service.dice.below(5)], question)
}

/// Some have the user's value, and others only what the model has come up with.
pub fn ask(service: &Service, ticket: &str) -> ToolUse {
    let id = service.dice.fresh();
    match service.dice.below(3) {
        0 => ToolUse::new(id, "find", json!({"id": ticket})),
        1 => ToolUse::new(
            id,
            "track",
            json!({"order": {"id": ticket, "lines": [1.5, null]}, "page": service.dice.below(3)}),
        ),
        _ => ToolUse::new(id, "route", json!({"x": id % 1000, "y": id / 1000 % 1000})),
    }
}

pub async fn turn(service: &Service, conversation: &mut Conversation, asks: &[ToolUse]) {
    give_way().await;
    if service.dice.one_in(10) {
        service.model.send(conversation.prompt()).status(429);
    }
    let prompt = service.model.send(conversation.prompt());
    for _ in 0..8 {
        give_way().await;
    }
    conversation.reply(prompt, &format!("reply-{}", service.dice.fresh()), asks);
}

pub async fn in_parallel(service: &Service, user: &User, asks: &[ToolUse]) {
    give_way().await;
    let mut open: Vec<_> = asks.iter().map(|ask| (ask, service.send(ask.call(), user, true))).collect();
    while !open.is_empty() {
        give_way().await;
        let (ask, call) = open.swap_remove(service.dice.below(open.len()));
        if service.dice.one_in(10) {
            call.fail();
            open.push((ask, service.send(ask.call(), user, true)));
        } else {
            call.done();
        }
    }
}
