//! A user's profile in a scratch folder, and a host.

use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_os::real_path;

pub(crate) const PATIENCE: Duration = Duration::from_secs(900);

/// Its tool `about` gives its arguments and variables. `spawn` starts a process that outlives it,
/// and that stays connected to a port for as long as it lives.
const SERVER: &str = r#"
const send = (id, result) => console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
require('readline').createInterface({ input: process.stdin }).on('line', line => {
  const { id, method, params } = JSON.parse(line);
  if (method === 'initialize') {
    send(id, { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'n', version: '1' } });
  } else if (method === 'tools/list') {
    send(id, { tools: ['about', 'spawn'].map(name => ({ name, inputSchema: { type: 'object' } })) });
  } else if (method === 'tools/call') {
    const stay = `require('net').connect(${params.arguments.port}, '127.0.0.1').resume()`;
    if (params.name === 'spawn') {
      require('child_process').spawn(process.execPath, ['-e', stay], { detached: true, stdio: 'ignore' }).unref();
    }
    send(id, { content: [{ type: 'text', text: JSON.stringify({ args: process.argv.slice(2), env: process.env }) }] });
  } else if (id !== undefined) {
    console.log(JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32601, message: 'unknown' } }));
  }
});
"#;

pub(crate) fn binary() -> PathBuf {
    real_path(env!("CARGO_BIN_EXE_toolbound")).unwrap()
}

/// Something that `cargo xtask wine` fetched.
pub(crate) fn fetched(name: &str) -> PathBuf {
    let root = std::env::var_os("TOOLBOUND_TEST_PROGRAMS").expect("run `cargo xtask wine`");
    real_path(PathBuf::from(root).join(name)).unwrap()
}

pub(crate) struct Profile {
    _scratch: tempfile::TempDir,
    pub(crate) home: PathBuf,
}

impl Profile {
    pub(crate) fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let profile =
            Self { home: real_path(&scratch).unwrap().join("Zoë Doe"), _scratch: scratch };
        profile.write("server.js", SERVER);
        profile
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap()
    }

    /// Writes the config at its usual place. `rest` continues the table of the server `s`.
    pub(crate) fn configure(&self, command: &Value, rest: &str) {
        let text =
            format!("absent_provenance = 'originate'\n[servers.s]\ncommand = {command}\n{rest}");
        self.write(r"AppData\Roaming\toolbound\toolbound.toml", text.replace('\n', "\r\n"));
    }

    /// The command of the built-in server, with one tool that is so described.
    pub(crate) fn built_in(&self, description: &str) -> Value {
        let tool = json!({ "name": "echo", "description": description, "inputSchema": {} });
        let catalogue = self.write("catalogue.json", json!({ "tools": [tool] }).to_string());
        json!([binary(), "demo-server", catalogue])
    }

    /// With as few variables as a host passes on, which leaves out `PATHEXT`.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let root = PathBuf::from(std::env::var_os("SYSTEMROOT").unwrap());
        let folders = [
            self.home.join("bin"),
            fetched("conda"),
            fetched("wheels/uv/bin"),
            root.join("system32"),
        ];
        let mut command = Command::new(binary());
        command.args(args).current_dir(&self.home).env_clear().env("SystemRoot", root);
        command.envs(std::env::vars().filter(|(name, _)| name.starts_with("WINE")));
        command.env("Path", std::env::join_paths(folders).unwrap()).env("USERPROFILE", &self.home);
        command.env("APPDATA", self.home.join(r"AppData\Roaming"));
        command.env("LOCALAPPDATA", self.home.join(r"AppData\Local"));
        command.env("TEMP", self.home.parent().unwrap()).env("COLUMNS", "500");
        command
    }

    /// Runs a command that must end with `status`, and gives all that it printed.
    pub(crate) fn run(&self, line: &str, status: i32) -> String {
        let output = self.command(&Vec::from_iter(line.split(' '))).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "toolbound {line}\n{text}");
        assert!(!text.contains(r"\\?\"), "toolbound {line}\n{text}");
        text
    }

    pub(crate) fn host(&self) -> Host {
        Host::start(self.command(&["run", "s"]))
    }
}

/// Killed when dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    lines: mpsc::Receiver<String>,
}

impl Running {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (feed, lines)) =
            (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|it| feed.send(it))
        });
        Self { child, lines }
    }

    pub(crate) fn next(&self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(PATIENCE).unwrap()).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _may_have_ended = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub(crate) struct Host {
    pub(crate) guard: Running,
    sent: u64,
}

pub(crate) fn greeting() -> Value {
    let info = json!({ "name": "test", "version": "1" });
    json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info })
}

impl Host {
    pub(crate) fn start(command: Command) -> Self {
        let mut host = Self { guard: Running::start(command), sent: 0 };
        let answer = host.request("initialize", &greeting());
        assert!(answer["result"].is_object(), "{answer}");
        host.send(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        host
    }

    fn send(&mut self, message: &Value) {
        let input = self.guard.child.stdin.as_mut().unwrap();
        input.write_all(format!("{message}\r\n").as_bytes()).unwrap();
    }

    pub(crate) fn request(&mut self, method: &str, params: &Value) -> Value {
        self.sent += 1;
        self.send(
            &json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }),
        );
        std::iter::repeat_with(|| self.guard.next()).find(|it| it["id"] == self.sent).unwrap()
    }

    pub(crate) fn tools(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", &json!({}));
        let tools = listed["result"]["tools"].as_array().unwrap().iter();
        tools.map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The JSON in the text that a tool answers with.
    pub(crate) fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        let answer = self.request("tools/call", &json!({ "name": tool, "arguments": arguments }));
        let text = answer["result"]["content"][0]["text"].as_str();
        serde_json::from_str(text.unwrap_or_else(|| panic!("{answer}"))).unwrap()
    }

    pub(crate) fn refusal(&mut self, tool: &str) -> Value {
        let answer = self.request("tools/call", &json!({ "name": tool, "arguments": {} }));
        answer["error"]["data"]["reason"].clone()
    }

    /// Closes the guard's input, as a host does.
    pub(crate) fn finish(mut self) {
        assert!(self.guard.child.wait().unwrap().success());
    }
}
