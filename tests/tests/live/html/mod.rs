//! The HTML report, in headless Chromium and Firefox.

mod filter;
mod findings;
mod navigation;
mod page;
mod pictures;
mod verdict;
