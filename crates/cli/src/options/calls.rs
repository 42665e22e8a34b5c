//! The file of calls that `learn` and `attest` make.

use std::path::Path;
use std::time::Duration;

use toolbound_deployment::{Error, keys};
use toolbound_jcs::{Document, Node};
use toolbound_runtime::trial::Calls;
use toolbound_wire::one_line;

const MAX_BYTES: u64 = 64 << 20;

/// Reads `{"tool", "arguments"}` objects, one a line or as one array. `name` may stand for `tool`.
pub(crate) fn read(path: &Path, patience: Duration) -> Result<Calls, Error> {
    Ok(Calls { list: keys::read_file(path, MAX_BYTES, parse)?, patience })
}

fn parse(json: &[u8]) -> Result<Vec<(String, String)>, String> {
    let calls = match Document::parse(json) {
        Ok(whole) if whole.root().raw().starts_with('{') => vec![call(whole.root())?],
        Ok(whole) => {
            let numbered =
                |(number, node)| call(node).map_err(|why| format!("call {number}: {why}"));
            (1..).zip(whole.root().items()).map(numbered).collect::<Result<_, _>>()?
        }
        Err(error) if json.trim_ascii_start().starts_with(b"[") => return Err(error.to_string()),
        Err(_) => {
            let lines = (1..).zip(json.split(|byte| matches!(byte, b'\n' | b'\r')));
            let read = |(number, line)| {
                let parsed = Document::parse(line)
                    .map_err(|error| error.to_string().replace("line 1, ", ""));
                parsed
                    .and_then(|line| call(line.root()))
                    .map_err(|why| format!("line {number}: {why}"))
            };
            let lines = lines.filter(|(_, line)| !line.trim_ascii().is_empty());
            lines.map(read).collect::<Result<_, _>>()?
        }
    };
    if calls.is_empty() { Err(format!("it holds no call; {SHAPE}")) } else { Ok(calls) }
}

const SHAPE: &str = r#"a call is {"tool": "NAME", "arguments": {…}}"#;

fn call(node: Node<'_>) -> Result<(String, String), String> {
    let mut keys = node.entries().filter_map(|(key, _)| key.as_str());
    if let Some(key) = keys.find(|key| !["tool", "name", "arguments"].contains(&&**key)) {
        return Err(format!("unknown member {key:?}; {SHAPE}"));
    }
    let tool = node.get("tool").xor(node.get("name")).and_then(Node::as_str);
    let tool = tool.ok_or_else(|| format!("it must name one tool; {SHAPE}"))?;
    let mut arguments = node.get("arguments").map_or("{}", Node::raw).as_bytes().to_vec();
    if !arguments.starts_with(b"{") {
        return Err("`arguments` must be an object".to_owned());
    }
    one_line(&mut arguments);
    Ok((tool.into_owned(), String::from_utf8_lossy(&arguments).into_owned()))
}
