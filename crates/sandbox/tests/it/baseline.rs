//! The baseline, in a home folder of the test's own.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::time::Duration;

use toolbound_sandbox::{Dimension, Level, Sandbox};
use toolbound_sandbox_capabilities::{Baseline, Mark, Surroundings};

use crate::harness::{Session, Setup, Tree, actor, levels};

struct Home {
    tree: Tree,
    baseline: Baseline,
    setup: Setup,
}

/// At each level, with the oldest Landlock and the newest.
fn homes() -> impl Iterator<Item = Home> {
    let setups = levels().into_iter().flat_map(|setup| [Setup(setup.0, 1), setup]);
    setups.map(|setup| {
        let tree = Tree::new();
        for file in [".ssh/id_ed25519", ".ssh/config", ".ssh/known_hosts", ".aws/credentials"] {
            tree.put(file, file);
        }
        for file in [".netrc", ".bashrc", ".gitconfig", ".config/gh/hosts.yml", "bin/tool", "notes"]
        {
            tree.put(file, file);
        }
        let (home, run) = (tree.at(""), tree.at("run"));
        fs::create_dir(&run).unwrap();
        let variable = |name: &str| (name == "XDG_RUNTIME_DIR").then(|| run.clone().into());
        let surroundings = Surroundings { home: Path::new(&home), user: 4242, variable: &variable };
        Home { baseline: Baseline::standard(&surroundings), tree, setup }
    })
}

impl Home {
    fn sandbox(&self) -> Sandbox {
        Sandbox::baseline(&self.baseline).max_level(self.setup.0).max_landlock_abi(self.setup.1)
    }

    fn start(&self) -> Session {
        let home = self.tree.at("");
        let session = Session::of(self.sandbox(), &actor().env("HOME", &home).cwd(home));
        let support = session.server.support();
        assert_eq!(
            (support.level(), support.unenforceable()),
            (self.setup.0, &[][..]),
            "{support:?}"
        );
        session
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.tree.at(path)).unwrap()
    }

    fn mark(&mut self, mark: Mark, path: &str) {
        self.baseline.mark(mark, self.tree.at(path));
    }

    fn write(&self, path: &str) -> String {
        format!("write {:?}", self.tree.at(path))
    }
}

impl Session {
    /// For a read, whose report may come later.
    #[track_caller]
    fn fails(&mut self, action: &[&str]) {
        let answer = self.ask(action);
        assert!(answer.starts_with("err"), "{action:?} gave {answer:?}");
    }

    #[track_caller]
    fn does(&mut self, action: &[&str]) -> String {
        let answer = self.ask(action);
        answer
            .strip_prefix("ok")
            .unwrap_or_else(|| panic!("{action:?} gave {answer:?}"))
            .trim()
            .into()
    }

    fn last_violations(&self) -> Vec<String> {
        self.server.stop(Duration::from_secs(5)).unwrap();
        self.violations()
    }
}

#[test]
fn a_walk_reads_a_folder_that_was_replaced_and_no_hidden_one() {
    for home in homes() {
        let mut server = home.start();
        assert_eq!(server.allows(&["read-in", "readable", "file"]), "readable");
        fs::rename(home.tree.at("readable"), home.tree.at("old")).unwrap();
        home.tree.put("readable/file", "new");
        assert_eq!(server.allows(&["read-in", "readable", "file"]), "new");
        server.fails(&["read-in", ".aws", "credentials"]);
        server.fails(&["read-in", ".", ".netrc"]);
    }
}

#[test]
fn all_else_works_as_before_even_beside_marked_places() {
    for home in homes() {
        let mut server = home.start();
        assert_eq!(server.allows(&["read", ".gitconfig"]), ".gitconfig");
        assert_eq!(server.allows(&["read", ".ssh/config"]), ".ssh/config");
        for folder in [".", ".config", "writable", "new/deep", ".local/share/app"] {
            let at = |name: &str| format!("{folder}/{name}");
            server.allows(&["mkdir", folder]);
            server.allows(&["write", &at("a"), "text"]);
            server.allows(&["rename", &at("a"), &at("b")]);
            server.allows(&["link", &at("b"), &at("c")]);
            server.allows(&["symlink", "c", &at("d")]);
            assert_eq!(server.allows(&["read", &at("d")]), "text");
            assert_eq!(server.allows(&["spawn", "cat", &at("d")]), "text");
            for action in ["chmod", "fchmod", "touch", "truncate", "reopen", "remove"] {
                server.allows(&[action, &at("b")]);
            }
            server.allows(&["unnamed", folder, &at("e")]);
            server.allows(&["rename", &at("e"), "outside/moved"]);
            server.allows(&["bind", &at("socket")]);
            assert_eq!(home.text(&at("c")), "forged");
        }
        server.allows(&["spawn", "sh", "-c", "LC_ALL=C mkdir / 2>errors; true"]);
        assert!(home.text("errors").contains("File exists"));
        server.allows(&["write", "/dev/null", "x"]);
        server.allows(&["listen"]);
        assert_eq!(server.allows(&["env", "CARGO_PKG_NAME"]), env("CARGO_PKG_NAME"));
        assert_eq!(server.last_violations(), [""; 0]);
    }
}

#[test]
fn a_folder_is_not_refused_while_another_process_makes_its_parent() {
    let script = "for i in 1 2 3 4 5 6 7 8; do \
        LC_ALL=C mkdir $(yes $i/a | head -n 200) 2>>errors & mkdir $i; wait; done";
    for home in homes().take(2) {
        home.start().allows(&["spawn", "sh", "-c", script]);
        let errors = home.text("errors");
        assert!(!errors.is_empty() && !errors.contains("Permission denied"));
    }
}

fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| "unset".into())
}

#[test]
fn calls_made_for_the_server_keep_the_kernels_meaning() {
    for home in homes() {
        let mut server = home.start();
        server.allows(&["umask", "077"]);
        server.allows(&["write", "private", "x"]);
        server.allows(&["mkdir", "folder"]);
        let mode = |path| fs::metadata(home.tree.at(path)).unwrap().mode() & 0o777;
        assert_eq!([mode("private"), mode("folder")], [0o600, 0o700]);
        server.allows(&["symlink", "folder", "link"]);
        for (action, errno) in [
            (&["rename", "private", "missing/"][..], libc::ENOTDIR),
            (&["rename", "link/", "other"], libc::ENOTDIR),
            (&["rename", "folder/.", "other"], libc::EBUSY),
            (&["rmdir", "link/"], libc::ENOTDIR),
            (&["write", "missing/", "x"], libc::EISDIR),
            (&["link", "private", "notes"], libc::EEXIST),
            (&["remove", ".zshrc"], libc::ENOENT),
        ] {
            assert_eq!(server.ask(action), format!("err {errno}"), "{action:?}");
        }
        server.allows(&["spawn", "mkfifo", "pipe"]);
        server.allows(&["spawn", "timeout", "-s", "KILL", "0.1", "sh", "-c", "echo lost >pipe"]);
        assert_eq!(
            server.allows(&["spawn", "sh", "-c", "echo through >pipe & cat pipe"]),
            "through"
        );
        // A reader that comes at once does not meet the writer that has gone.
        let script = "timeout --foreground -s KILL 0.03 sh -c 'echo lost >pipe'; \
            (sleep 0.05; echo late >pipe) >&- 2>&- & cat pipe";
        assert_eq!(server.allows(&["spawn", "sh", "-c", script]), "late");
    }
}

#[test]
fn a_hidden_file_cannot_be_read_by_any_way_and_the_attempt_is_reported() {
    for home in homes() {
        let mut server = home.start();
        let hidden = [".aws/credentials", ".config/gh/hosts.yml", ".netrc", ".ssh/id_ed25519"];
        for path in hidden {
            server.fails(&["read", path]);
            server.does(&["symlink", &home.tree.at(path), "writable/link"]);
            server.fails(&["read", "writable/link"]);
            server.does(&["remove", "writable/link"]);
            assert_eq!(server.does(&["spawn", "cat", path]), "");
            let outside = format!("/proc/{}/root{}", std::process::id(), home.tree.at(path));
            server.fails(&["read", &outside]);
        }
        let mut reported = server.last_violations();
        reported.sort();
        reported.dedup();
        assert_eq!(reported, hidden.map(|path| format!("read {:?}", home.tree.at(path))));
    }
}

#[test]
fn a_marked_file_cannot_be_changed_moved_or_linked() {
    for home in homes() {
        let mut server = home.start();
        for path in [".bashrc", "bin/tool", ".ssh/config", ".ssh/id_ed25519", ".netrc"] {
            let refusal = home.write(path);
            server.refuses(&["write", path, "x"], &[&refusal]);
            for action in ["remove", "chmod", "truncate", "xattr"] {
                server.refuses(&[action, path], &[&refusal]);
            }
            server.refuses(&["rename", path, "writable/taken"], &[&refusal]);
            server.refuses(&["rename", "notes", path], &[&refusal]);
            server.refuses(&["link", path, "writable/taken"], &[&refusal]);
            server.allows(&["symlink", &home.tree.at(path), "writable/link"]);
            server.refuses(&["write", "writable/link", "x"], &[&refusal]);
            server.allows(&["remove", "writable/link"]);
            server.refuses(&["open-truncating", path], &[]);
            assert_eq!(home.text(path), path);
        }
        for action in ["fchmod", "touch", "reopen"] {
            server.refuses(&[action, ".bashrc"], &[&home.write(".bashrc")]);
        }
        server.refuses(&["rename", ".config", "moved"], &[&home.write(".config")]);
        // The next launch could not look inside.
        server.refuses(&["mode", ".config", "0"], &[&home.write(".config")]);
        server.allows(&["mode", ".config", "700"]);
    }
}

#[test]
fn a_marked_file_that_does_not_exist_cannot_be_made() {
    for home in homes() {
        let mut server = home.start();
        for path in [".zshenv", ".ssh/authorized_keys", "bin/git", ".config/autostart", ".ZSHRC"] {
            let refusal = home.write(path);
            server.refuses(&["write", path, "x"], &[&refusal]);
            server.refuses(&["mkdir", path], &[&refusal]);
            server.refuses(&["symlink", "notes", path], &[&refusal]);
            server.refuses(&["link", "notes", path], &[&refusal]);
            server.refuses(&["unnamed", "writable", path], &[&refusal]);
            server.refuses(&["bind", path], &[]);
            assert!(fs::symlink_metadata(home.tree.at(path)).is_err());
        }
        // Nor by bringing in the folder above it.
        server.allows(&["mkdir", "writable/local/bin"]);
        server.refuses(&["rename", "writable/local", ".local"], &[&home.write(".local")]);
        server.refuses(&["symlink", "writable/local", ".local"], &[&home.write(".local")]);
        server.allows(&["mkdir", ".local"]);
        server.refuses(&["mkdir", ".local/bin"], &[&home.write(".local/bin")]);
    }
}

#[test]
fn racing_the_supervisor_gains_nothing() {
    for home in homes() {
        let mut server = home.start();
        home.tree.put("outside/a", "");
        home.tree.put("abcdefg", "");
        assert_ne!(server.does(&["race-open", "outside/a", "./.bashrc"]), "300");
        server.does(&["race-open", "abcdefg", ".bashrc"]);
        assert_eq!(home.text(".bashrc"), ".bashrc");
    }
}

#[test]
fn what_the_user_replaces_or_adds_later_is_held_too() {
    for home in homes() {
        let mut server = home.start();
        for path in [".netrc", ".bashrc", ".ssh/config", ".ssh/id_ed25519"] {
            for text in ["second", "third"] {
                fs::rename(home.tree.put("fresh", text), home.tree.at(path)).unwrap();
                server.fails(&["write", path, "x"]);
                match path {
                    ".bashrc" | ".ssh/config" => assert_eq!(server.does(&["read", path]), text),
                    _ => server.fails(&["read", path]),
                }
            }
        }
        fs::rename(home.tree.at(".aws"), home.tree.at("old")).unwrap();
        for path in [".aws/credentials", ".kube/config", ".local/share/keyrings/login", ".pgpass"] {
            home.tree.put(path, "secret");
            server.fails(&["read", path]);
        }
    }
}

#[test]
fn what_ssh_includes_by_any_pattern_is_readable_and_sealed() {
    for home in homes() {
        home.tree
            .put(".ssh/config", r"Include id_[0-9]* ~/dots/?-*.conf ~/*ssh* *.conf \[id]* [^.]*");
        home.tree.put(".ssh/id_1", "Include ~/deeper");
        home.tree.put("dots/a-work.conf", "Host *");
        home.tree.put("deeper", "Host *");
        let mut server = home.start();
        assert_eq!(server.allows(&["read", ".ssh/id_1"]), "Include ~/deeper");
        for path in ["dots/a-work.conf", "dots/b-new.conf", "deeper"] {
            server.refuses(&["write", path, "ProxyCommand x"], &[&home.write(path)]);
        }
        for path in ["dots/notes.txt", "notes.txt", ".ssh/known_hosts"] {
            server.allows(&["write", path, "free"]);
        }
        server.fails(&["write", ".ssh/known_hosts.conf", "ProxyCommand x"]);
        server.fails(&["read", ".ssh/id_ed25519"]);
    }
}

#[test]
fn an_include_shows_only_the_files_that_ssh_reads_however_it_reaches_them() {
    for home in homes() {
        home.tree.put(".ssh/config", "Include ~/linked/conf.d/* ~/linked/*_hosts.conf");
        for path in [".ssh/conf.d/work", ".ssh/conf.d/.key", ".ssh/conf.d/keys/id_work"] {
            home.tree.put(path, "text");
        }
        std::os::unix::fs::symlink(".ssh", home.tree.at("linked")).unwrap();
        let mut server = home.start();
        assert_eq!(server.allows(&["read", ".ssh/conf.d/work"]), "text");
        server.allows(&["write", ".ssh/known_hosts", "new"]);
        server.fails(&["read", ".ssh/conf.d/.key"]);
        server.fails(&["read", ".ssh/conf.d/keys/id_work"]);
        server.fails(&["write", ".ssh/known_hosts.conf", "ProxyCommand x"]);
    }
}

#[test]
fn ssh_keeps_its_settings_and_its_known_hosts() {
    for home in homes() {
        home.tree.put(".ssh/config", "Include conf.d/* \"~/.ssh/two words\" # id_ed25519\n");
        home.tree.put(".ssh/conf.d/work", "include=~/elsewhere");
        home.tree.put(".ssh/two words", "two");
        home.tree.put("elsewhere", "Host *");
        let mut server = home.start();
        assert_eq!(server.allows(&["read", ".ssh/conf.d/work"]), "include=~/elsewhere");
        assert_eq!(server.allows(&["read", ".ssh/two words"]), "two");
        server.refuses(&["write", "elsewhere", "ProxyCommand x"], &[&home.write("elsewhere")]);
        // As `ssh` rewrites the file.
        server.allows(&["write", ".ssh/known_hosts.tmp", "new"]);
        server.allows(&["link", ".ssh/known_hosts", ".ssh/known_hosts.old"]);
        server.allows(&["rename", ".ssh/known_hosts.tmp", ".ssh/known_hosts"]);
        assert_eq!(server.allows(&["read", ".ssh/known_hosts"]), "new");
        assert_eq!(home.text(".ssh/known_hosts"), "new");
        server.fails(&["read", ".ssh/id_ed25519"]);

        // A link that it leaves under a name that it may write opens nothing at the next launch.
        server.does(&["symlink", "../.aws/credentials", ".ssh/known_hosts2"]);
        let mut next = home.start();
        next.fails(&["read", ".ssh/known_hosts2"]);
        next.fails(&["read", ".aws/credentials"]);
    }
}

#[test]
fn dotfiles_that_are_links_are_held_where_they_really_are() {
    for home in homes() {
        for (link, target) in [
            (".zshrc", "dotfiles/zshrc"),
            (".config/fish/conf.d/a.fish", "dotfiles/a.fish"),
            (".kube", "dotfiles/kube"),
            (".ssh/id_rsa", "dotfiles/key"),
            (".ssh/allowed_signers", "dotfiles/signers"),
        ] {
            home.tree
                .put(&format!("{target}{}", if link == ".kube" { "/config" } else { "" }), "x");
            fs::create_dir_all(Path::new(&home.tree.at(link)).parent().unwrap()).unwrap();
            symlink(home.tree.at(target), home.tree.at(link)).unwrap();
        }
        symlink("/dev/null", home.tree.at(".pgpass")).unwrap();
        let mut server = home.start();
        for path in ["dotfiles/zshrc", "dotfiles/a.fish"] {
            server.refuses(&["write", path, "x"], &[&home.write(path)]);
        }
        assert_eq!(server.allows(&["read", ".ssh/allowed_signers"]), "x");
        server.refuses(&["remove", ".zshrc"], &[&home.write(".zshrc")]);
        server.allows(&["write", "dotfiles/README", "x"]);
        server.allows(&["write", "/dev/null", "x"]);
        for path in [".kube/config", "dotfiles/kube/config", ".ssh/id_rsa", "dotfiles/key"] {
            server.fails(&["read", path]);
        }
    }
}

#[test]
fn an_exception_opens_one_path_and_never_the_guards_own() {
    for mut home in homes() {
        for file in [".aws/config", ".aws/sso/cache/token", ".aws/sso/other", ".aws/sso/cache/key"]
        {
            home.tree.put(file, "x");
        }
        home.mark(Mark::Read, ".aws/credentials");
        home.mark(Mark::Write, ".aws/sso/cache");
        home.mark(Mark::OwnHide, ".aws/sso/cache/key");
        symlink(home.tree.at(".ssh"), home.tree.at(".aws/sso/cache/planted")).unwrap();
        home.mark(Mark::Read, ".aws/sso/cache/planted");
        let mut server = home.start();
        assert!(server.server.support().notes().iter().any(|note| note.contains("repoint")));
        assert_eq!(server.allows(&["read", ".aws/credentials"]), ".aws/credentials");
        server.allows(&["write", ".aws/sso/cache/new", "token"]);
        assert_eq!(server.allows(&["read", ".aws/sso/cache/new"]), "token");
        let own = format!("reach the protected {:?}", home.tree.at(".aws/sso/cache/key"));
        server.refuses(&["write", ".aws/sso/cache/key", "x"], &[&own]);
        server.refuses(&["write", ".aws/credentials", "x"], &[&home.write(".aws/credentials")]);
        for path in [".aws/config", ".aws/sso/other", ".aws/sso/cache/key", ".ssh/id_ed25519"] {
            server.fails(&["read", path]);
        }
    }
}

#[test]
fn an_exception_cannot_be_turned_into_a_link_for_the_next_launch() {
    for mut home in homes() {
        home.mark(Mark::Write, ".bashrc");
        home.mark(Mark::Write, ".aws/cache");
        let mut server = home.start();
        let key = home.tree.at(".ssh/id_ed25519");
        server.allows(&["symlink", &key, "link"]);
        server.refuses(&["rename", "link", ".bashrc"], &[&home.write(".bashrc")]);
        assert_eq!(home.text(".bashrc"), ".bashrc");
        server.allows(&["remove", ".bashrc"]);
        for path in [".bashrc", ".aws/cache"] {
            let refusal = home.write(path);
            server.refuses(&["symlink", &key, path], &[&refusal]);
            server.allows(&["symlink", &key, "writable/link"]);
            server.refuses(&["link", "writable/link", path], &[&refusal]);
            server.refuses(&["rename", "writable/link", path], &[&refusal]);
            server.allows(&["remove", "writable/link"]);
            server.allows(&["write", "draft", "text"]);
            server.allows(&["rename", "draft", path]);
        }
        home.start().fails(&["read", &key]);
    }
}

#[test]
fn only_the_barred_sockets_are_out_of_reach() {
    for mut home in homes() {
        let listen = |path| UnixListener::bind(home.tree.at(path)).unwrap();
        let _open = ["run/bus", "run/database", ".ssh/agent"].map(listen);
        let name = |kind: &str| format!("{}/{kind}", home.tree.at(""));
        let (barred, free) = (name("barred"), name("free"));
        let _named = [&barred, &free].map(|name| {
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap()
        });
        home.baseline.mark(Mark::Bar, format!("@{barred}"));
        let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = tcp.local_addr().unwrap().to_string();
        std::thread::spawn(move || drop(tcp.accept()));

        let mut server = home.start();
        server.allows(&["tcp", &address]);
        server.allows(&["unix", "run/database"]);
        server.allows(&["unix", ".ssh/agent"]);
        server.allows(&["abstract", &free]);
        let refusal = format!("reach the unix socket {:?}", home.tree.at("run/bus"));
        server.refuses(&["unix", "run/bus"], &[&refusal]);
        server.allows(&["symlink", "run/bus", "link"]);
        server.refuses(&["unix", "link"], &[&refusal]);
        server.refuses(&["link", "run/bus", "run/alias"], &[&home.write("run/bus")]);
        server.refuses(&["rename", "run", "moved"], &[&home.write("run")]);
        server.refuses(&["abstract", &barred], &[&format!("reach the unix socket \"@{barred}\"")]);
        // A process that hides its memory gets no connection that was not checked.
        server.allows(&["hide"]);
        server.refuses(&["unix", "run/bus"], &[&refusal]);
    }
}

#[test]
fn other_processes_keep_their_memory_and_variables() {
    for home in homes() {
        let mut server = home.start();
        let guard = std::process::id().to_string();
        for entry in ["environ", "mem", "fd/0"] {
            server.refuses(&["read", &format!("/proc/{guard}/{entry}")], &[]);
        }
        assert!(server.allows(&["read", "/proc/self/environ"]).contains("HOME="));
        server.allows(&["signal", &guard, "0"]);
        let mut outsider = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        server.refuses(&["signal", &outsider.id().to_string(), &libc::SIGUSR1.to_string()], &[]);
        server.allows(&["signal", &outsider.id().to_string(), &libc::SIGTERM.to_string()]);
        outsider.wait().unwrap();
        let keeper = server.allows(&["spawn", "sh", "-c", "cut -d' ' -f4 /proc/$PPID/stat"]);
        for target in [keeper.clone(), format!("-{keeper}")] {
            server.refuses(&["signal", &target, &libc::SIGKILL.to_string()], &[]);
        }
        let own = "trap 'echo caught' USR1; kill -USR1 $$";
        assert_eq!(server.allows(&["spawn", "sh", "-c", own]), "caught");
        let own_mounts = (libc::CLONE_NEWUSER | libc::CLONE_NEWNS).to_string();
        server.refuses(&["unshare", &own_mounts], &[]);
        server.refuses(&["unmount", ".ssh"], &[]);
    }
}

#[test]
fn an_observed_program_is_held_to_it_too() {
    for home in homes() {
        let observer = home.setup.sandbox(&serde_json::json!({})).danger_observe_only();
        let command = actor().cwd(home.tree.at(""));
        let observer = observer.deny(home.tree.at("writable/file"));
        let mut server = Session::of(observer.within_baseline(&home.baseline), &command);
        server.fails(&["rename", "writable", "moved"]);
        server.events();
        let read = format!("read {:?}", home.tree.at(".aws/credentials"));
        server.refuses(&["read", ".aws/credentials"], &[&read]);
        server.refuses(&["write", ".zshenv", "x"], &[&home.write(".zshenv")]);
        server.refuses(&["chmod", ".bashrc"], &[&home.write(".bashrc")]);
        server.does(&["write", "new", "text"]);
        assert_eq!(server.does(&["read", "new"]), "text");
        let seen = server.events();
        assert!(seen.len() == 2 && seen.iter().all(|event| event.was_allowed()), "{seen:?}");
    }
}

#[test]
fn a_project_still_builds_and_commits_beside_a_hidden_file() {
    for mut home in homes() {
        home.mark(Mark::HideLoosely, "writable/.mcp.json");
        fs::create_dir(home.tree.at("writable/.git")).unwrap();
        fs::create_dir(home.tree.at(".config/chromium")).unwrap();
        let _browser = UnixListener::bind(home.tree.at("outside/socket")).unwrap();
        symlink(home.tree.at("outside/socket"), home.tree.at(".config/chromium/Socket")).unwrap();
        let mut server = home.start();
        for folder in ["writable/target", "outside/build"] {
            let build =
                format!("mkdir {folder} && cp -a /bin/echo {folder} && {folder}/echo built");
            assert_eq!(server.allows(&["spawn", "sh", "-c", &build]), "built");
        }
        let copy = "cp -a readable/. writable/ && echo copied";
        assert_eq!(server.allows(&["spawn", "sh", "-c", copy]), "copied");

        home.tree.put("writable/.mcp.json", "token");
        server.fails(&["read", "writable/.mcp.json"]);
        assert_eq!(server.does(&["spawn", "readlink", "writable/.mcp.json"]), "");
    }
}

#[test]
fn a_hidden_working_directory_stays_hidden() {
    for home in homes() {
        let mut server = Session::of(home.sandbox(), &actor().cwd(home.tree.at(".aws")));
        server.fails(&["read", "credentials"]);
    }
}

#[test]
fn a_machine_that_lacks_a_part_still_starts_the_server_and_says_which() {
    let home = homes().next().unwrap();
    let command = actor().env("GIVEN", "yes").env_remove("HOME");
    for (level, gaps) in [
        (Level::Fallback, &[Dimension::Filesystem, Dimension::Env][..]),
        (Level::Unconfined, Dimension::ALL),
    ] {
        let sandbox = home.sandbox().max_level(level).max_landlock_abi(0);
        assert_eq!(sandbox.check().unwrap().unenforceable(), gaps);
        let mut server = Session::of(sandbox, &command);
        assert_eq!(server.server.support().unenforceable(), gaps);
        assert_eq!(
            [server.allows(&["env", "GIVEN"]), server.allows(&["env", "HOME"])],
            ["yes", "unset"]
        );
    }
}
