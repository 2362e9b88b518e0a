//! A page that is open in a headless browser.

use std::path::Path;

use serde_json::{Value, json};

use crate::{Process, node};

pub struct Browser(Process);

impl Browser {
    /// Opens the page in Chromium.
    pub fn open(page: &Path) -> Self {
        Self::start("chromium", page)
    }

    /// Opens the page in Chromium and then in Firefox, and closes each after `check`.
    #[track_caller]
    pub fn each(page: &Path, check: impl Fn(&mut Self)) {
        for name in ["chromium", "firefox"] {
            // A test that fails shows this, and so says where.
            println!("in {name}");
            let mut browser = Self::start(name, page);
            check(&mut browser);
            browser.close();
        }
    }

    fn start(name: &str, page: &Path) -> Self {
        Self(node("browser.mjs").arg(name).arg(page).env("NODE_OPTIONS", "--experimental-websocket").start())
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

    /// The text of the one element that matches.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let mut texts = self.texts(selector);
        assert_eq!(texts.len(), 1, "{selector} matches {texts:?}");
        texts.remove(0)
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.ask(&format!(":click {selector}"));
    }

    /// Replaces the text of a field at one stroke, as pasting does.
    #[track_caller]
    pub fn enter(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.ask(&format!("$({selector}).value = {text}, $({selector}).dispatchEvent(new Event('input'))"));
    }

    /// Checks that the page raised no error or dialog, and asked for no other resource.
    #[track_caller]
    pub fn close(mut self) {
        assert_eq!(self.ask(":trouble"), json!([]));
        self.0.finish().has_code(0);
    }
}
