//! Replays what a scenario recorded.

use std::io::Cursor;

use anyhow::Result;
use serde_json::json;

use super::Verdict;
use crate::{
    engine::Engine,
    record::{Identity, Record},
    recording::{Header, Line},
    replay::{Player, Reader},
    rules::Options,
};

pub fn file(lines: impl Iterator<Item = Line>) -> String {
    let header = serde_json::to_string(&Header::new("test", fastrand::u64(..))).unwrap();
    [header]
        .into_iter()
        .chain(lines.map(|line| serde_json::to_string(&line).unwrap()))
        .map(|it| it + "\n")
        .collect()
}

fn player(files: &[impl ToString]) -> Result<Player> {
    let open = |text: &_| Reader::open("it".into(), Box::new(Cursor::new(ToString::to_string(text))));
    Player::new(|| files.iter().map(open).collect::<Result<_>>().map(Reader::join_parts))
}

/// What a replay says of the hosts' clocks.
pub fn clocks(files: &[String]) -> Vec<String> {
    player(files).unwrap().clocks()
}

pub fn play(files: &[&str], engine: &mut Engine) -> Result<(Verdict, Vec<String>)> {
    let mut player = player(files)?;
    while player.step(engine)? {}
    let warnings = player.finish(engine);
    let records = engine.records().collect();
    Ok((Verdict { records, summary: player.summary(engine), recording: String::new() }, warnings))
}

pub fn replay(files: &[&str]) -> (Verdict, Vec<String>) {
    play(files, &mut Engine::new(Options::default())).unwrap()
}

#[track_caller]
pub fn assert_replays_alike(live: &Verdict, engine: &mut Engine) {
    let told = |verdict: &Verdict| {
        let records = verdict.records.iter().filter_map(|record| match record {
            Record::Call(it) => Some(json!([
                it.key,
                it.session,
                it.client_pid,
                it.server_pid,
                it.client_service,
                it.server_service,
                it.client_place.as_deref(),
                it.server_place.as_deref(),
                it.start,
                it.duration,
                it.outcome,
                format!("{:?}", it.judgement)
            ])),
            Record::Cause(it) => Some(json!([it.call.key, format!("{:?}", it.call.judgement)])),
            Record::Gap(_) | Record::Finding(_) => None,
        });
        let findings = verdict.revisions().map(|it| {
            let Identity { fingerprint, software, .. } = &it.identity;
            json!([
                it.rule,
                it.level,
                it.count,
                it.time,
                it.pid,
                it.place.as_deref(),
                it.calls,
                fingerprint,
                software.libraries,
                it.tests
            ])
        });
        let mut findings: Vec<_> = findings.map(|it| it.to_string()).collect();
        findings.sort();
        (records.collect::<Vec<_>>(), findings, json!(verdict.summary))
    };
    let (replayed, warnings) = play(&[&live.recording], engine).unwrap();
    assert_eq!((told(&replayed), warnings), (told(live), Vec::new()), "the replay differs");
}
