//! An npm registry on loopback with a folder's packages, so that npm chooses among them itself.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha512};

use super::archive;

type Pages = BTreeMap<String, Vec<u8>>;

/// Serves until this process ends, and gives its URL.
pub(super) fn start(folder: &Path) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let mut pages = Pages::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let file = format!("/{}", path.file_name().unwrap_or_default().display());
        if !file.ends_with(".tgz") {
            continue;
        }
        let (bytes, manifest) = (fs::read(&path)?, archive::read(&path, "package/package.json")?);
        let mut manifest: Map<String, Value> = serde_json::from_slice(&manifest)?;
        let integrity = format!("sha512-{}", STANDARD.encode(Sha512::digest(&bytes)));
        let dist = json!({ "tarball": format!("{url}{file}"), "integrity": integrity });
        manifest.insert("dist".into(), dist);
        let text = |key| manifest.get(key).and_then(Value::as_str).context("a manifest is short");
        let (name, version) = (text("name")?, text("version")?);
        let versions = json!({ version: manifest });
        let page =
            json!({ "name": name, "dist-tags": { "latest": version }, "versions": versions });
        pages.extend([(format!("/{name}"), page.to_string().into()), (file, bytes)]);
    }
    let pages = std::sync::Arc::new(pages);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let pages = pages.clone();
            std::thread::spawn(move || answer(stream, &pages));
        }
    });
    Ok(url)
}

fn answer(mut stream: TcpStream, pages: &Pages) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let page = pages.get(&path.replace("%2f", "/"));
    let (status, body) = page.map_or(("404 Not Found", &b"{}"[..]), |page| ("200 OK", page));
    let length = body.len();
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n")?;
    stream.write_all(body)
}
