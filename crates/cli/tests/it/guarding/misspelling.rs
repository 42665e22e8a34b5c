//! A misspelt name leaves the real tool without its setting, so a guard says so.

use serde_json::json;

use crate::support::{Home, eventually};

const TOP: &str = "absent_provenance = 'originate'";

fn home(settings: &str) -> Home {
    let schema = json!({ "type": "object", "properties": { "path": {} } });
    let tools = json!([{ "name": "move_file", "inputSchema": schema }]);
    Home::serving(&json!({ "tools": tools }), settings)
}

#[test]
fn a_guard_the_status_screen_and_doctor_name_the_nearest_approved_name() {
    let home = home("");
    home.run(&["approve", "--yes"]).exits(0);
    let no_tool = "no approved tool `move_fiel`; did you mean `move_file`?";
    for (settings, warning) in [
        ("confirm.tools = ['move_fiel']", no_tool),
        ("labels.move_fiel.effect = 'destructive'", no_tool),
        ("kinds.move_fiel.path = 'path'", no_tool),
        ("kinds.move_file.pth = 'path'", "no argument `pth`; did you mean `path`?"),
        ("allow = [{ tool = 'move_file', args.pth.absent = true }]", "no argument `pth`"),
    ] {
        home.configure(TOP, settings);
        for command in [&["run", "s"][..], &[]] {
            let said = home.run(command).exits(0).stderr;
            assert!(said.contains(warning) && said.contains("line 5"), "{said}");
        }
        assert!(home.run(&["doctor", "--json"]).stdout.contains(warning));
    }
    home.configure(TOP, "confirm.tools = ['move_file']\nkinds.move_file.path = 'path'");
    assert_eq!(home.run(&["run", "s"]).exits(0).stderr, "");
}

#[test]
fn a_running_guard_warns_after_an_approval_and_after_an_edit() {
    let home = home("confirm.tools = ['move_fiel']");
    let host = home.host();
    home.run(&["approve", "--yes"]).exits(0);
    eventually("it warns", || host.stderr().contains("`move_fiel`"));
    home.configure(TOP, "confirm.tools = ['movefile']");
    eventually("it warns again", || host.stderr().contains("`movefile`"));
}
