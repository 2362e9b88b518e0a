//! Other projects' programs that read what correlator writes for CI, or that run tests.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Program;
use crate::program::{interpreter, root};

/// A path in the checkout.
pub fn in_checkout(path: &str) -> PathBuf {
    root().join(path)
}

/// A `junit`, `sarif` or `markdown` file as a real parser sees it. The first two must be valid against their schemas.
#[track_caller]
pub fn read_document(format: &str, path: &Path) -> Value {
    let reader = interpreter("tools").arg(in_checkout("tests/programs/ci/read_document.py"));
    let exit = reader.arg(format).arg(path).arg(in_checkout("target/npm")).run();
    serde_json::from_str(&exit.has_code(0).stdout.concat()).unwrap()
}

pub fn pytest(arguments: &str) -> Program {
    interpreter("tools").args("-B -m pytest -q -p no:cacheprovider").args(arguments)
}

pub fn logrotate() -> Program {
    Program::new(in_checkout("target/debian/logrotate/usr/sbin/logrotate"))
}

pub fn actionlint() -> Program {
    let installed = in_checkout("target/conda/actionlint/bin/actionlint");
    Program::new(if installed.exists() { installed } else { "actionlint".into() })
}

/// The first block of code in this language on a page of the manual that holds these words.
#[track_caller]
pub fn code_in_manual(page: &str, language: &str, words: &str) -> String {
    let text = std::fs::read_to_string(in_checkout(page)).unwrap();
    let opening = format!("```{language}\n");
    let mut blocks = text.split(&opening).skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains(words)).expect("the manual has no such code").into()
}
