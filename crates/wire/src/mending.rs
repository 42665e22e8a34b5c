//! A server's slips that have only one meaning. What is mended is then read like any other message.

use crate::{Id, Message, MessageError, Parser, code, compose, edit};

/// The message as its server meant it, given bytes that were refused as `invalid`.
///
/// Never mend what a host sends: the server acts on that, so it must have one reading as it stands.
pub fn mended(bytes: &[u8], invalid: &MessageError) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    // A line of a log is no message, and is shown as it came.
    if matches!(invalid, MessageError::Lookalike(_)) || !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let text = with_finite_numbers(text);
    // Limits are for whoever reads it next.
    let parser = Parser::new().with_max_depth(Parser::DEEPEST).with_max_values(usize::MAX);
    let is_sound = Message::parse(text.as_bytes(), &parser).is_ok();
    let whole = if is_sound { text } else { with_one_outcome(&text).unwrap_or(text) };
    (whole.as_bytes() != bytes).then_some(whole)
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. JavaScript writes `null` for them.
fn with_finite_numbers(text: &str) -> String {
    let (mut out, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut is_escaped) = (false, false);
    loop {
        let mut words = ["NaN", "Infinity", "-Infinity"].into_iter();
        if !in_string && let Some(after) = words.find_map(|word| rest.strip_prefix(word)) {
            out.push_str("null");
            rest = after;
        }
        let mut chars = rest.chars();
        let Some(next) = chars.next() else { return out };
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        out.push(next);
        rest = chars.as_str();
    }
}

/// A response without the members that its server wrote as `null` for want of a way to omit them.
fn with_one_outcome(text: &str) -> Option<String> {
    let members = edit::members(text);
    let get = |name| members.iter().find(|(key, _)| key == name).map(|(_, value)| *value);
    let given = |name| get(name).filter(|value| *value != "null");
    let is_member = |key: &str| matches!(key, "id" | "result" | "error");
    // With no `jsonrpc`, anything looser could be a line of a log.
    let is_bare = members.iter().all(|(key, _)| is_member(key))
        && get("id").is_some()
        && given("result").or(given("error")).is_some_and(|it| it.starts_with('{'));
    let is_rpc = get("jsonrpc").is_some_and(|version| version == r#""2.0""#);
    if !is_rpc && !is_bare {
        return None;
    }
    if given("method").is_some() {
        let unset = ["id", "result", "error"].into_iter().filter(|name| get(name) == Some("null"));
        let unset = Vec::from_iter(unset.map(|name| (name, None)));
        return (!unset.is_empty()).then(|| edit::with(text, &unset));
    }
    let id = get("id").and_then(Id::parse);
    match (given("result"), given("error")) {
        (Some(result), None) => Some(compose::response(Some(&id?), Ok(result))),
        (None, Some(error)) => Some(compose::response(id.as_ref(), Err(error))),
        (None, None)
            if is_rpc && members.iter().all(|(key, _)| key == "jsonrpc" || is_member(key)) =>
        {
            let cause = "toolbound: the server's answer has neither a result nor an error";
            Some(compose::failure(Some(&id?), code::INTERNAL_ERROR, "server.unreadable", cause))
        }
        _ => None,
    }
}
