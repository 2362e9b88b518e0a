//! A page that is open in headless Chromium.

use std::path::Path;

use serde_json::{Value, json};

use crate::{Process, node};

pub struct Browser(Process);

impl Browser {
    pub fn open(page: &Path) -> Self {
        Self(node("browser.mjs").arg(page).start())
    }

    /// The value of a JavaScript expression, or of a command of `browser.mjs`.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> Value {
        self.0.write_line(line);
        serde_json::from_str(&self.0.read_line()).unwrap()
    }

    /// The text of each element that matches a CSS selector.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.ask(&format!("$$({}).map((it) => it.textContent)", json!(selector))))
            .unwrap()
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.ask(&format!("$({}).click()", json!(selector)));
    }

    #[track_caller]
    pub fn enter(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.ask(&format!("$({selector}).value = {text}; $({selector}).dispatchEvent(new Event('input'))"));
    }

    /// Checks that the page raised no error or dialog, and asked for no other resource.
    #[track_caller]
    pub fn close(mut self) {
        assert_eq!(self.ask(":trouble"), json!([]));
        self.0.finish().has_code(0);
    }
}
