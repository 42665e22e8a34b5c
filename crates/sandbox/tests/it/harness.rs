use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;
use toolbound_sandbox::{Child, Command, Event, Level, Sandbox};
use toolbound_sandbox_capabilities::Capabilities;

/// A level and the newest Landlock ABI to use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup(pub(crate) Level, pub(crate) u32);

impl Setup {
    pub(crate) fn sandbox(self, block: &Value) -> Sandbox {
        let sandbox = Sandbox::new(Capabilities::from_value(block).unwrap());
        // No query may leave the machine.
        let offline = sandbox.resolver(|_| Err(std::io::ErrorKind::NotFound.into()));
        offline.max_level(self.0).max_landlock_abi(self.1)
    }
}

/// Each level that this machine offers. A machine that offers none fails the test.
pub(crate) fn levels() -> Vec<Setup> {
    let support = Sandbox::default().probe();
    assert_eq!(support.unenforceable(), [], "{support:?}");
    let levels = [Level::Namespaces, Level::Fallback].into_iter();
    levels.filter(|level| *level <= support.level()).map(|level| Setup(level, u32::MAX)).collect()
}

/// Each level, at each Landlock ABI that changes what the sandbox does.
pub(crate) fn setups() -> Vec<Setup> {
    let abis = |Setup(level, _)| [1, 2, 3, 4, 5, 6, u32::MAX].map(|abi| Setup(level, abi));
    levels().into_iter().flat_map(abis).collect()
}

/// A folder with `readable`, `writable` and `outside` in it, each holding a `file`.
pub(crate) struct Tree {
    root: PathBuf,
    _folder: TempDir,
}

impl Tree {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tree = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["readable", "writable", "outside"] {
            tree.put(&format!("{name}/file"), name);
        }
        tree
    }

    pub(crate) fn at(&self, path: &str) -> String {
        self.root.join(path).to_str().unwrap().trim_end_matches('/').to_owned()
    }

    pub(crate) fn put(&self, path: &str, text: &str) -> String {
        let file = self.root.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        self.at(path)
    }

    pub(crate) fn script(&self, path: &str, text: &str) -> String {
        use std::os::unix::fs::PermissionsExt;
        let file = self.put(path, text);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        file
    }

    pub(crate) fn block(&self) -> Value {
        serde_json::json!({
            "filesystem": { "read": [self.at("readable")], "write": [self.at("writable")] }
        })
    }
}

pub(crate) fn actor() -> Command {
    Command::new(std::env::current_exe().unwrap()).args(["--actor"])
}

/// A running program that answers each line with a line.
pub(crate) struct Session {
    pub(crate) server: Child,
    pub(crate) stdin: File,
    pub(crate) stdout: BufReader<File>,
    events: Arc<Mutex<Vec<Event>>>,
    label: String,
}

impl Session {
    pub(crate) fn start(sandbox: Sandbox) -> Self {
        Self::of(sandbox, &actor())
    }

    pub(crate) fn of(sandbox: Sandbox, command: &Command) -> Self {
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let sink = Arc::clone(&events);
        let sandbox = sandbox.on_event(move |event| sink.lock().unwrap().push(event));
        let (server, pipes) = sandbox.launch(command).unwrap();
        let errors = BufReader::new(File::from(pipes.stderr)).lines().map_while(Result::ok);
        std::thread::spawn(|| errors.for_each(|line| eprintln!("server: {line}")));
        let label =
            format!("{} at ABI {}", server.support().level(), server.support().landlock_abi());
        let (stdin, stdout) = (pipes.stdin.into(), BufReader::new(pipes.stdout.into()));
        Self { server, stdin, stdout, events, label }
    }

    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// What has been delivered so far. It never waits, which is what tests the ordering promise.
    pub(crate) fn events(&self) -> Vec<Event> {
        std::mem::take(&mut self.events.lock().unwrap())
    }

    pub(crate) fn violations(&self) -> Vec<String> {
        self.events().iter().filter(|e| e.is_violation()).map(Event::to_string).collect()
    }

    pub(crate) fn ask(&mut self, action: &[&str]) -> String {
        self.server.checkpoint();
        writeln!(self.stdin, "{}", serde_json::json!(action)).unwrap();
        self.line()
    }

    /// The action succeeds and is no violation. Gives its value.
    #[track_caller]
    pub(crate) fn allows(&mut self, action: &[&str]) -> String {
        let answer = self.ask(action);
        assert_eq!(self.violations(), [""; 0], "{action:?}, {}", self.label);
        let value = answer.strip_prefix("ok");
        value.unwrap_or_else(|| panic!("{action:?} gave {answer:?}, {}", self.label)).trim().into()
    }

    /// The action fails with exactly these violations.
    #[track_caller]
    pub(crate) fn refuses(&mut self, action: &[&str], violations: &[&str]) {
        let answer = self.ask(action);
        assert!(answer.starts_with("err"), "{action:?} gave {answer:?}, {}", self.label);
        assert_eq!(self.violations(), violations, "{action:?}, {}", self.label);
    }
}
