//! Limits on a server's memory and processes, kept by the real kernel.

use serde_json::json;
use toolbound_deployment::sandbox::{Level, machine};

use super::user::{CONFIG, User};
use crate::support::{Home, Host, eventually};

/// Says what it could take, and ends.
const GREEDY: &str = r#"
for size in 8 200; do
    dd if=/dev/null of=/dev/null bs=$size"M" count=1 && echo "took $size;" >&2
done
(for n in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do sleep 60 & echo "child $n;" >&2; done)
echo script over >&2
"#;

fn standard_error_under(settings: &str) -> String {
    let user = User::at(Level::Namespaces);
    let command = json!(["sh", "-c", GREEDY]);
    let server = format!("[servers.s]\ncommand = {command}\n{settings}");
    user.write(CONFIG, format!("absent_provenance = 'originate'\n{server}"));
    user.take_over();
    let host = Host::start(user.toolbound(&["run", "s"]));
    eventually("the script ends", || host.stderr().contains("script over"));
    host.stderr()
}

#[test]
fn a_server_is_held_to_its_limits_or_the_operator_is_told() {
    let free = standard_error_under("");
    assert!(free.contains("took 200;") && free.contains("child 16;"), "{free}");
    let has_namespaces = machine().level() == Level::Namespaces;
    for (how, is_counted) in [
        ("", has_namespaces),
        ("max_sandbox_level = 'fallback'", false),
        ("danger_unconfined = true", false),
    ] {
        let told = standard_error_under(&format!("max_memory_mib = 100\nmax_processes = 8\n{how}"));
        assert!(told.contains("took 8;") && !told.contains("took 200;"), "{how}: {told}");
        // The script and its subshell are two of the eight.
        assert!(told.contains("child 6;"), "{how}: {told}");
        assert_eq!(!told.contains("child 7;"), is_counted, "{how}: {told}");
        assert_eq!(!told.contains("processes is NOT enforced"), is_counted, "{how}: {told}");
    }
}

#[test]
fn a_limit_on_a_server_at_a_url_is_an_error() {
    let home = Home::new();
    let server = "[servers.s]\nurl = 'http://127.0.0.1:1/mcp'\nmax_processes = 8";
    home.write("toolbound.toml", format!("absent_provenance = 'originate'\n{server}"));
    let said = home.run(&["run", "s"]).exits(2).stderr;
    assert!(said.contains("`max_processes` is for a server with a `command`"), "{said}");
}
