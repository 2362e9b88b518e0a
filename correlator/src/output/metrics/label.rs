//! The values of labels that come from outside.

/// Stands for the names that found no room. No name has these brackets.
pub const OTHER: &str = "(other)";

/// Keeps the letters and digits of any script, and the signs that names and selectors are written with. So nothing in
/// it means anything to the format, a terminal or a page.
fn plain(name: &str, most: usize) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || " ._-:/@*?=,!+".contains(letter);
    name.chars().take(most).map(|letter| if is_plain(letter) { letter } else { '_' }).collect()
}

pub fn target(name: &str) -> String {
    plain(name, 200)
}

/// A proxy may go by the URL of what it stands for, with a password or a key in it. So a name ends where a URL or a
/// query begins.
pub fn server(name: &str) -> String {
    let end = ["://", "?", "="].iter().filter_map(|start| name.find(start)).min();
    plain(&name[..end.unwrap_or(name.len())], 64)
}
