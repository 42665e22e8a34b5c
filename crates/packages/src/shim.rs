//! What stands before a program on Windows: a host's `cmd /c`, and npm's batch files.

use std::ffi::OsString;
use std::path::Path;

/// Options that do not change what cmd.exe makes of a plain command.
const HARMLESS: [&str; 3] = ["/d", "/q", "/s"];

/// What cmd.exe would start with these arguments, unless it would read some as its own syntax.
pub(crate) fn behind_cmd(args: &[OsString]) -> Option<Vec<OsString>> {
    let is_harmless = |arg: &&OsString| HARMLESS.iter().any(|it| arg.eq_ignore_ascii_case(it));
    let mut args = args.iter().skip_while(is_harmless);
    args.next().filter(|arg| arg.eq_ignore_ascii_case("/c"))?;
    let mut words = args.map(|arg| arg.to_str()).collect::<Option<Vec<_>>>()?;
    if let [line] = words[..] {
        words = line.split_whitespace().collect();
    }
    // A host quotes a word that has a space, and in quotes only a variable is still read.
    let is_text = |word: &&str| {
        !word.contains(['%', '"', '\n'])
            && (word.contains(' ') || !word.contains(['&', '|', '<', '>', '^']))
    };
    words.iter().all(is_text).then(|| words.into_iter().map(OsString::from).collect())
}

/// The command in a batch file that npm wrote for a Node script. Started directly, its arguments
/// never pass through cmd.exe.
pub(crate) fn behind_batch_file(file: &Path) -> Option<Vec<OsString>> {
    file.extension().filter(|it| it.eq_ignore_ascii_case("cmd"))?;
    let text = String::from_utf8(crate::files::read(file).ok()?).ok()?;
    let (options, script) = node_script(&text)?;
    let script = std::path::absolute(file.parent()?.join(script)).ok()?;
    let words = ["node"].into_iter().chain(options.split_whitespace());
    Some(words.map(OsString::from).chain([script.into()]).collect())
}

/// Node's options and the script, unless the file also sets variables or quotes an option.
fn node_script(text: &str) -> Option<(&str, &str)> {
    let (before, call) = text.trim_end().strip_suffix("\" %*")?.rsplit_once("\"%_prog%\" ")?;
    let (options, script) = call.split_once("\"%dp0%\\")?;
    let is_plain = !before.contains("@SET ") && !options.contains(['"', '%']);
    (is_plain && before.contains("SET \"_prog=node\"")).then_some((options.trim(), script))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_call_of_node_is_taken_from_a_batch_file() {
        let file = |start: &str, program: &str, options: &str| {
            format!(
                "{start}SET \"_prog={program}\"\r\n\"%_prog%\" {options} \"%dp0%\\..\\a b.js\" %*\r\n"
            )
        };
        for options in ["", "--no-warnings"] {
            let text = file("", "node", options);
            assert_eq!(super::node_script(&text), Some((options, r"..\a b.js")));
        }
        for text in
            [file("@SET A=1\r\n", "node", ""), file("", "sh", ""), file("", "node", "\"a\"")]
        {
            assert_eq!(super::node_script(&text), None, "{text}");
        }
    }

    #[test]
    fn only_a_plain_command_is_taken_from_cmd() {
        let behind = |args: &[&str]| {
            let words = super::behind_cmd(&Vec::from_iter(args.iter().map(Into::into)))?;
            Some(words.join(",".as_ref()).into_string().unwrap())
        };
        assert_eq!(behind(&["/c", "npx", "-y", "a", r"C:\R & D"]).unwrap(), r"npx,-y,a,C:\R & D");
        assert_eq!(behind(&["/D", "/s", "/C", "npx -y a"]).unwrap(), "npx,-y,a");
        for args in [
            &["/k", "npx", "a"][..],
            &["/v:on", "/c", "npx", "a"],
            &["/c", "npx", "a", "%USERPROFILE%"],
            &["/c", "npx", "a@^1"],
            &["/c", "npx", "a", "&", "b"],
            &["/c", "npx a && b"],
            &["/c", "npx \"a b\""],
        ] {
            assert_eq!(behind(args), None, "{args:?}");
        }
    }
}
