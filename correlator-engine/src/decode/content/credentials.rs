//! The credentials and the baggage of a request, in its headers or in `_meta`, as digests.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use percent_encoding::percent_decode;

use crate::{
    decode::{
        digest::Digester,
        framing::json::{Value, name},
    },
    wire::{Credential, CredentialKind, Digest},
};

const MAX_CREDENTIALS: usize = 32;
const MAX_NAME: usize = 64;
/// `_meta` may have them in an object of headers.
const MAX_DEPTH: u32 = 2;

pub fn of_headers(headers: &[httparse::Header], digester: &Digester) -> Vec<Credential> {
    let mut found = Vec::new();
    headers.iter().for_each(|header| add(header.name.as_bytes(), header.value, digester, &mut found));
    found
}

/// Adds those of `_meta` or `metadata`.
pub fn add_from_meta(meta: Value, digester: &Digester, found: &mut Vec<Credential>) {
    add_members(meta, 0, digester, found);
}

fn add_members(object: Value, depth: u32, digester: &Digester, found: &mut Vec<Credential>) {
    object.cursor().object(|cursor, key| {
        let value = cursor.value()?;
        if value.is_object() && depth < MAX_DEPTH {
            add_members(value, depth + 1, digester, found);
        } else if let Some(text) = value.bytes() {
            let known = found.len();
            add(key, &text, digester, found);
            // The keys of a nested object can be data, such as users' names, unless they are those of headers.
            if depth > 0 && !key.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b'-') {
                found[known..].iter_mut().for_each(|it| it.field = "_meta".into());
            }
        }
        Some(())
    });
}

/// Whether a name ends with these letters, in any case and whatever stands between its words.
pub fn ends_with_word(name: &[u8], word: &str) -> bool {
    let mut letters = name.iter().rev().filter(|byte| !matches!(byte, b'-' | b'_'));
    word.bytes().rev().all(|wanted| letters.next().is_some_and(|letter| letter.eq_ignore_ascii_case(&wanted)))
}

fn kind_of(field: &[u8]) -> Option<CredentialKind> {
    let is = |word| ends_with_word(field, word);
    match field.last()?.to_ascii_lowercase() {
        _ if field.len() > MAX_NAME => None,
        b'n' if is("authorization") && !is("proxyauthorization") => Some(CredentialKind::Authorization),
        // These stand for no caller.
        b'n' if ["progresstoken", "csrftoken", "xsrftoken", "pagetoken"].into_iter().any(is) => None,
        b'n' if is("token") => Some(CredentialKind::Key),
        b'y' if ["apikey", "accesskey", "subscriptionkey"].into_iter().any(is) => Some(CredentialKind::Key),
        b't' if is("jwt") => Some(CredentialKind::Key),
        b'e' if is("cookie") => Some(CredentialKind::Cookie),
        b'e' if is("baggage") => Some(CredentialKind::Baggage),
        _ => None,
    }
}

fn add(field: &[u8], text: &[u8], digester: &Digester, found: &mut Vec<Credential>) {
    let Some(kind) = kind_of(field) else { return };
    let field = name(field).to_ascii_lowercase();
    let mut push = |member: &[u8], secret: &[u8]| {
        if found.len() < MAX_CREDENTIALS && !secret.is_empty() {
            let (place, subject) = (digester.secret((&field, member)), subject(secret, digester));
            // A token is the same under any header. A member of a list means something only with its name.
            let value = digester.secret((if subject.is_some() { &[] } else { member }, secret));
            found.push(Credential { field: field.clone(), kind, place, value, subject });
        }
    };
    match kind {
        CredentialKind::Cookie => members(text, b';').for_each(|(key, value)| push(key, value)),
        CredentialKind::Baggage => {
            // Each propagator encodes in its own way, and Python's writes a space as a plus.
            let plain =
                |text| percent_decode(text).map(|it| if it == b'+' { b' ' } else { it }).collect::<Vec<_>>();
            for (key, value) in members(text, b',') {
                let value = value.split(|&byte| byte == b';').next().unwrap_or_default();
                push(&plain(key), &plain(value.trim_ascii()));
            }
        }
        CredentialKind::Authorization | CredentialKind::Key => {
            let text = text.trim_ascii();
            let after_scheme = memchr::memchr(b' ', text).map_or(0, |space| space + 1);
            push(&[], text[after_scheme..].trim_ascii());
        }
    }
}

fn members(list: &[u8], separator: u8) -> impl Iterator<Item = (&[u8], &[u8])> {
    list.split(move |&byte| byte == separator).take(MAX_CREDENTIALS).filter_map(|member| {
        let equals = memchr::memchr(b'=', member)?;
        Some((member[..equals].trim_ascii(), member[equals + 1..].trim_ascii()))
    })
}

/// The issuer and subject of a JSON Web Token. Its signature is its receiver's to check.
fn subject(token: &[u8], digester: &Digester) -> Option<Digest> {
    let claims = token.strip_prefix(b"ey")?.split(|&byte| byte == b'.').nth(1)?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.split(|&byte| byte == b'=').next()?).ok()?;
    let [issuer, subject] = Value(claims.trim_ascii()).fields(["iss", "sub"]);
    Some(digester.secret((issuer.map(Value::canonical), subject?.canonical())))
}
