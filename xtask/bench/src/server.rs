//! An MCP server that does as little as it can. It answers a call with the number of hops it saw.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;
use serde_json::Value;
use toolbound_jcs::{Parser, quote};

/// The size of the result of `read_file`.
pub(crate) const LARGE: usize = 10_000_000;

pub(crate) const SEARCHED_FILES: usize = 20_000;
/// Each searched file ends with it.
pub(crate) const WORD: &str = "needle";

pub(crate) const CONNECTIONS: usize = 500;

/// What a server does for each call, before it answers.
pub(crate) enum Chore {
    /// Runs `grep -r` in this folder.
    Search(PathBuf),
    /// Connects to this port of loopback, again and again.
    Connect(u16),
}

pub(crate) struct Server {
    chore: Option<Chore>,
    tools: usize,
    is_paged: bool,
    hops: Finder<'static>,
    reads: Finder<'static>,
    large: Option<String>,
}

impl Server {
    pub(crate) fn new(tools: usize) -> Self {
        let (hops, reads) = (Finder::new(r#""component""#), Finder::new(r#""name":"read_file""#));
        Self { chore: None, tools, is_paged: false, hops, reads, large: None }
    }

    /// With one tool a page.
    pub(crate) fn paged(tools: usize) -> Self {
        Self { is_paged: true, ..Self::new(tools) }
    }

    pub(crate) fn doing(tools: usize, chore: Chore) -> Self {
        Self { chore: Some(chore), ..Self::new(tools) }
    }

    /// Serves on stdio, with one write for all the lines that one read brought.
    pub(crate) fn serve_stdio(mut self) -> Result<()> {
        let stdin = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        let mut stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        let mut input = BufReader::with_capacity(64 << 10, stdin);
        let (mut line, mut out) = (Vec::new(), Vec::new());
        while input.read_until(b'\n', &mut line)? > 0 {
            let before = out.len();
            self.answer(&line, &mut out)?;
            out.extend((out.len() > before).then_some(b'\n'));
            if input.buffer().is_empty() {
                stdout.write_all(&out)?;
                out.clear();
            }
            line.clear();
        }
        Ok(())
    }

    /// Appends the response, if the message wants one.
    pub(crate) fn answer(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let outline = Parser::new().outline(message)?;
        let member = |name| outline.members().find_map(|(key, raw)| (key == name).then_some(raw));
        let Some(id) = member("id") else { return Ok(()) };
        write!(out, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
        match member("method").context("a request without a method")?.trim_matches('"') {
            "tools/call" if self.reads.find(message).is_some() => {
                out.extend(br#""result":"#);
                out.extend(self.large.get_or_insert_with(large_result).as_bytes());
            }
            "tools/call" => {
                match &self.chore {
                    Some(Chore::Search(folder)) => search(folder)?,
                    Some(Chore::Connect(port)) => (0..CONNECTIONS)
                        .try_for_each(|_| TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).map(drop))?,
                    None => {}
                }
                let hops = self.hops.find_iter(message).count();
                write!(out, r#""result":{{"content":[{{"type":"text","text":"{hops} hops"}}]}}"#)?;
            }
            "initialize" => out.extend(
                br#""result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"forge","version":"1"}}"#,
            ),
            "tools/list" if self.is_paged => {
                let params: Value = serde_json::from_str(member("params").unwrap_or("{}"))?;
                let at: usize = params["cursor"].as_str().unwrap_or("0").parse()?;
                write!(out, r#""result":{{"tools":[{}]"#, tool(at))?;
                if at + 1 < self.tools {
                    write!(out, r#","nextCursor":"{}""#, at + 1)?;
                }
                out.push(b'}');
            }
            "tools/list" => write!(out, r#""result":{}"#, listing(self.tools))?,
            _ => out.extend(br#""error":{"code":-32601,"message":"no such method"}"#),
        }
        out.push(b'}');
        Ok(())
    }
}

fn search(folder: &Path) -> Result<()> {
    let found = Command::new("grep").args(["-rh", WORD]).arg(folder).output()?.stdout;
    ensure!(found.len() == SEARCHED_FILES * (WORD.len() + 1), "grep missed some files");
    Ok(())
}

pub(crate) fn tool_name(at: usize) -> String {
    ["create_issue", "read_file"].get(at).map_or_else(|| format!("tool_{at}"), |&name| name.into())
}

/// About 500 bytes.
fn tool(at: usize) -> String {
    format!(
        r#"{{"name":"{}","description":"Works on one record of the forge.\nThe reply holds its fields, and says whether anything has changed since it was last read.","inputSchema":{{"type":"object","properties":{{"repo":{{"type":"string","description":"The owner and the name"}},"title":{{"type":"string","maxLength":256}},"path":{{"type":"string","description":"A file in the checkout"}},"labels":{{"type":"array","items":{{"type":"string"}}}}}},"additionalProperties":false}},"annotations":{{"openWorldHint":false}}}}"#,
        tool_name(at)
    )
}

/// A `tools/list` result.
pub(crate) fn listing(tools: usize) -> String {
    format!(r#"{{"tools":[{}]}}"#, (0..tools).map(tool).collect::<Vec<_>>().join(","))
}

/// A source file, with the escapes that make one slower to scan than base64.
pub(crate) fn large_result() -> String {
    let lines = quote(
        "fn open(path: &Path) -> Result<File> {\n    let file = File::open(path).context(\"cannot open the café's menu\")?;\n\n    Ok(file)\n}\n",
    );
    let lines = lines.trim_matches('"');
    format!(r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#, lines.repeat(LARGE / lines.len()))
}
