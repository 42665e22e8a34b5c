use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write as _};
use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use serde_json::{Value, json};
use toolbound_jcs::{self as jcs, Document, Node};
use toolbound_provenance_lattice::{ArgumentKind, Call, Chain, Kinds, Limits};
use toolbound_wire::inert_json;

use crate::options::Global;

const MAX_LINE_BYTES: u64 = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

#[derive(clap::Args)]
#[command(after_help = "Each line is {\"provenance\", \"tool\", \"arguments\"}, and may have \
    \"kinds\": {ARGUMENT: \"text\" | \"path\" | \"uri\" | \"windows-path\"} and \"fold_case\": true.\n\
    The exit status is 0 once every line has its verdict, whatever the verdicts are.")]
pub(crate) struct Args {
    /// The calls [default: standard input]
    file: Option<PathBuf>,
}

pub(crate) fn run(args: Args, _: &Global) -> anyhow::Result<()> {
    let source: Box<dyn Read> = match args.file.filter(|path| path.as_os_str() != "-") {
        Some(path) => Box::new(File::open(&path).with_context(|| path.display().to_string())?),
        None => Box::new(io::stdin()),
    };
    let mut input = BufReader::with_capacity(64 << 10, source);
    let is_utf16 = matches!(input.fill_buf()?, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    ensure!(!is_utf16, "the input is UTF-16; save it as UTF-8");
    let (mut out, mut line) = (BufWriter::new(io::stdout().lock()), Vec::new());
    loop {
        // Whoever waits for a verdict before sending more must get it.
        if !input.buffer().contains(&b'\n') {
            out.flush()?;
        }
        line.clear();
        let length = input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)?;
        let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
        let verdict = if length == 0 {
            return Ok(());
        } else if length as u64 > MAX_LINE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(refused("decide.line-too-long", "the line is over 64 MiB"))
        } else if text.is_empty() {
            continue;
        } else {
            judge(text)
        };
        match verdict {
            Ok(()) => writeln!(out, r#"{{"admit":true}}"#)?,
            Err(refusal) => writeln!(out, "{}", inert_json(&refusal.to_string()))?,
        }
    }
}

fn judge(line: &[u8]) -> Result<(), Value> {
    let document = Document::parse(line).map_err(|error| refused(error.code(), &error))?;
    let case = document.root();
    let tool = case.get("tool").and_then(Node::as_str);
    let tool =
        tool.ok_or_else(|| malformed("a line must be an object whose `tool` is a string"))?;
    let provenance = case.get("provenance").ok_or_else(|| malformed("`provenance` is missing"))?;
    let kinds = kinds(case, &tool)?;
    let chain = Chain::from_node(provenance, &Limits::default()).map_err(|error| {
        let place =
            json!({ "hop": error.hop(), "rule": error.rule(), "argument": error.argument() });
        placed(refused(error.code(), &error), &place)
    })?;
    let call = Call::from_node(&tool, case.get("arguments"), &kinds);
    let Err(refusal) = chain.admit(&call) else { return Ok(()) };
    let place = json!({
        "hop": refusal.hop(),
        "component": refusal.component(),
        "rule": refusal.rule(),
        "argument": refusal.argument(),
        "reading": refusal.reading().map(|reading| reading.as_str()),
        "lifted_by": refusal.lifted_by().map(ArgumentKind::as_str),
    });
    Err(placed(refused(refusal.code(), &refusal), &place))
}

fn kinds(case: Node<'_>, tool: &str) -> Result<Kinds, Value> {
    let given = |key| case.get(key).filter(|value| value.kind() != jcs::JsonKind::Null);
    let mut kinds = Kinds::new();
    if let Some(fold) = given("fold_case") {
        kinds.set_case_folding(
            fold.as_bool().ok_or_else(|| malformed("`fold_case` must be a boolean"))?,
        );
    }
    let wrong = || {
        malformed(
            "`kinds` must map each argument to \"text\", \"path\", \"uri\" or \"windows-path\"",
        )
    };
    let Some(declared) = given("kinds") else { return Ok(kinds) };
    if declared.kind() != jcs::JsonKind::Object {
        return Err(wrong());
    }
    for (argument, kind) in declared.members() {
        let kind = kind.as_str().and_then(|name| name.parse().ok()).ok_or_else(wrong)?;
        kinds.declare(tool, &argument, kind);
    }
    Ok(kinds)
}

fn refused(reason: &str, detail: impl Display) -> Value {
    json!({ "admit": false, "reason": reason, "detail": detail.to_string() })
}

fn malformed(detail: &str) -> Value {
    refused("decide.malformed-line", detail)
}

fn placed(mut verdict: Value, place: &Value) -> Value {
    for (key, value) in place.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null()) {
        crate::terminal::set(&mut verdict, key, value);
    }
    verdict
}
