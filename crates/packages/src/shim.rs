//! `cmd /c npx …`, which hosts on Windows need in order to start a batch file.

use std::ffi::OsString;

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

#[cfg(test)]
mod tests {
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
