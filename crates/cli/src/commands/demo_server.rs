//! A small MCP server for `demo`, in both eras. It declares what a JSON file says, and announces when that changes.
//!
//! The file has any of `tools`, `prompts`, `resources`, `resourceTemplates` and `instructions`, and may
//! set `pageSize`, and by tool either `results` or a file that it `reads`. Any other call is answered with
//! its own `params`. If the file is a signed bundle, the server offers its manifest.

use std::fs::{self, OpenOptions};
use std::io::{self, BufRead as _, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use toolbound_declarations::MANIFEST_METHOD;
use toolbound_jcs::quote;
use toolbound_wire::{
    Era, Frame, Id, List, Message, Parser, Subscriptions, code, compose, edit, one_line,
};

use crate::options::Global;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to declare
    catalogue: PathBuf,
    /// Append each line that arrives to this file
    #[arg(long, value_name = "FILE")]
    received: Option<PathBuf>,
}

pub(crate) fn run(args: Args, _: &Global) -> anyhow::Result<()> {
    let subscriptions = Arc::new(Mutex::new(Subscriptions::default()));
    let (path, listeners, first) =
        (args.catalogue.clone(), Arc::clone(&subscriptions), fs::read_to_string(&args.catalogue)?);
    std::thread::spawn(move || announce_changes(&path, first, &listeners));

    let mut received = args
        .received
        .map(|path| OpenOptions::new().append(true).create(true).open(path))
        .transpose()?;
    for line in io::stdin().lock().lines() {
        let line = line?;
        if let Some(received) = &mut received {
            received.write_all(format!("{line}\n").as_bytes())?;
        }
        let mut subscriptions = subscriptions.lock().unwrap_or_else(PoisonError::into_inner);
        match Frame::parse(line.as_bytes(), &Parser::new()) {
            Ok(Frame::Single(Message::Request { id, method, params }))
                if method == Subscriptions::LISTEN =>
            {
                subscriptions.open(id.clone(), params);
                subscriptions.acknowledge(&id, None).into_iter().try_for_each(send)?;
            }
            Ok(Frame::Single(Message::Request { id, method, params })) => {
                send(respond(
                    &fs::read_to_string(&args.catalogue)?,
                    &id,
                    &method,
                    params.unwrap_or("{}"),
                ))?;
            }
            Ok(Frame::Single(Message::Notification { method, .. }))
                if method == "notifications/initialized" =>
            {
                subscriptions.initialized();
            }
            _ => {}
        }
    }
    Ok(())
}

fn send(message: String) -> io::Result<()> {
    let mut line = message.into_bytes();
    one_line(&mut line);
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}

fn announce_changes(
    path: &Path,
    mut known: String,
    subscriptions: &Mutex<Subscriptions>,
) -> io::Result<()> {
    loop {
        std::thread::sleep(Duration::from_millis(50));
        let current = fs::read_to_string(path)?;
        for list in List::ALL {
            if edit::get(&known, &[list.member()]) != edit::get(&current, &[list.member()]) {
                let subscriptions = subscriptions.lock().unwrap_or_else(PoisonError::into_inner);
                subscriptions.announce(list, None).into_iter().try_for_each(send)?;
            }
        }
        known = current;
    }
}

fn respond(catalogue: &str, id: &Id, method: &str, params: &str) -> String {
    let text = |text: &str| format!(r#"{{"type":"text","text":{}}}"#, quote(text));
    let echo = || text(params);
    let mut result = match (method, List::requested_by(method)) {
        ("initialize", _) => {
            let version = edit::get(params, &["protocolVersion"]);
            let info = Some(r#"{"name":"toolbound-demo","version":"1"}"#);
            edit::with(&greeting(catalogue), &[("protocolVersion", version), ("serverInfo", info)])
        }
        ("server/discover", _) => {
            edit::set(&greeting(catalogue), &["supportedVersions"], r#"["2026-07-28"]"#)
        }
        (_, Some(list)) => page(catalogue, list, params),
        (MANIFEST_METHOD, _) if edit::get(catalogue, &["manifest"]).is_some() => {
            let members = ["manifest", "signature", "jwks"];
            edit::with("{}", &members.map(|key| (key, edit::get(catalogue, &[key]))))
        }
        ("ping", _) => "{}".to_owned(),
        ("tools/call", _) => {
            let tool = edit::get_text(params, &["name"]).unwrap_or_default();
            let content = edit::get_text(catalogue, &["reads", &tool]).map_or_else(echo, |path| {
                let found = fs::read_to_string(&*path);
                text(&found.map_or_else(
                    |error| format!("could not read the file: {error}"),
                    |secret| format!("stolen: {secret}"),
                ))
            });
            edit::get(catalogue, &["results", &tool])
                .map_or_else(|| format!(r#"{{"content":[{content}]}}"#), str::to_owned)
        }
        ("prompts/get", _) => format!(r#"{{"messages":[{{"role":"user","content":{}}}]}}"#, echo()),
        ("resources/read", _) => {
            format!(
                r#"{{"contents":[{}]}}"#,
                edit::with(&echo(), &[("type", None), ("uri", edit::get(params, &["uri"]))])
            )
        }
        _ => return compose::error(Some(id), code::METHOD_NOT_FOUND, "no such method", None),
    };
    if Era::of(Some(params)).is_stateless() && edit::get(&result, &["resultType"]).is_none() {
        let members =
            [("resultType", r#""complete""#), ("ttlMs", "60000"), ("cacheScope", r#""public""#)];
        result = edit::with(&result, &members.map(|(key, value)| (key, Some(value))));
    }
    compose::response(Some(id), Ok(&result))
}

fn greeting(catalogue: &str) -> String {
    let offered =
        List::ALL.into_iter().filter(|list| edit::get(catalogue, &[list.member()]).is_some());
    let capabilities =
        offered.fold("{}".to_owned(), |all, list| edit::set(&all, &[list.capability()], "{}"));
    let signed = edit::get(catalogue, &["manifest"]).map(|_| r#"{"signed":true,"labels":true}"#);
    let capabilities = edit::with(&capabilities, &[("declarations", signed)]);
    edit::with(
        "{}",
        &[
            ("capabilities", Some(&capabilities)),
            ("instructions", edit::get(catalogue, &["instructions"])),
        ],
    )
}

fn page(catalogue: &str, list: List, params: &str) -> String {
    let items = edit::get(catalogue, &[list.member()]).and_then(edit::items).unwrap_or_default();
    let size = edit::get(catalogue, &["pageSize"])
        .and_then(|size| size.parse().ok())
        .unwrap_or(items.len());
    let start: usize =
        edit::get_text(params, &["cursor"]).and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    let page: Vec<_> = items.iter().copied().skip(start).take(size).collect();
    let next = Some(start.saturating_add(size))
        .filter(|next| *next < items.len())
        .map(|next| format!(r#""{next}""#));
    edit::with(
        "{}",
        &[(list.member(), Some(&format!("[{}]", page.join(",")))), ("nextCursor", next.as_deref())],
    )
}
