//! The notification by which a test runner says which test it is running: see `docs/ci.md`.

use crate::{decode::framing::json::Value, wire::ProcessChange};

const METHOD: &str = "correlator/test";

/// One with no name ends the test.
pub fn read(message: &[u8]) -> Option<ProcessChange> {
    let [method, params] = Value(message).fields(["method", "params"]);
    method?.is(METHOD).then(|| {
        let name = params.and_then(|params| params.field("name")?.name());
        ProcessChange::Testing(name.filter(|name| !name.is_empty()))
    })
}
