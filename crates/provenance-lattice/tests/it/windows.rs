//! Paths for a server on Windows: tables, and seeded rules against a slow model of what it opens.

use fastrand::Rng;
use serde_json::{Value, json};
use toolbound_provenance_lattice::{
    ArgumentKind, Call, DirEntry, Kinds, Limits, LocalBound, Reading, Refusal, Resolver, Subset,
};

use crate::properties::cases;
use crate::random::{Probe, reparse, words};
use crate::support::{bound, chain, kinds, on_windows, on_x, policy};

const PATH: Option<ArgumentKind> = Some(ArgumentKind::Path);

/// Each way to say that `x` is a path on Windows.
fn settings() -> [Kinds; 4] {
    let remote = kinds(Some(ArgumentKind::WindowsPath), false);
    [on_windows(None, false), on_windows(PATH, false), on_windows(None, true), remote]
}

fn judge(
    constraint: &Value,
    x: &str,
    kinds: &Kinds,
    disk: Option<Resolver>,
) -> Result<(), Refusal> {
    let arguments = json!({"x": x});
    let call = Call::from_value("t", Some(&arguments), kinds).with_resolver(disk);
    policy(&on_x([constraint.clone()])).admit(None, &call).map(drop)
}

#[track_caller]
fn table(
    constraint: &Value,
    kinds: &Kinds,
    disk: Option<Resolver>,
    admitted: &[&str],
    refused: &[&str],
) {
    for x in admitted {
        assert_eq!(
            judge(constraint, x, kinds, disk),
            Ok(()),
            "{constraint} on {x} under {kinds:?}"
        );
    }
    for x in refused {
        assert!(judge(constraint, x, kinds, disk).is_err(), "{constraint} on {x} under {kinds:?}");
    }
}

#[test]
fn a_folder_admits_its_ordinary_spellings_and_nothing_that_lands_outside() {
    let inside = [
        r"C:\work\a.txt",
        "c:/WORK/a",
        r"C:\Work/b\..\a",
        r"\\?\C:\work\a",
        r"C:\work\a #1.txt",
        r"C:\work\console",
    ];
    let outside = [
        r"D:\work\a",
        r"C:\work2\a",
        r"C:\work\..\a",
        r"C:\work\%2e%2e\a",
        r"\work\a",
        r"work\a",
        r"\\C\work\a",
        r"\\?\C:\a\..\work\a",
    ];
    for kinds in settings() {
        for folder in [r"C:\work", "C:/work", r"c:\WORK\", r"\\?\C:\work"] {
            table(&json!({"prefix": folder}), &kinds, None, &inside, &outside);
            table(&json!({"prefix": folder}), &kinds, None, &[r"C:\work", r"C:\work\"], &[]);
        }
        for glob in ["C:/Work/**", r"C:\\work\\**"] {
            table(&json!({"glob": glob}), &kinds, None, &inside, &outside);
        }
        let notes = [r"C:\a\key.pem:README.md", r"C:\a\readme.txt"];
        table(&json!({"glob": "**/*README.m[A-D]"}), &kinds, None, &[r"C:\a\readme.md"], &notes);
        table(&json!({"eq": r"C:\Été\a"}), &kinds, None, &["c:/éTÉ/A"], &[r"C:\Ete\a"]);
        let share = [r"\\SRV\Share\a", "//srv/share/a", r"\\?\UNC\srv\share\a"];
        let elsewhere =
            [r"\\srv\other\..\share\a", "/srv/share/a", r"\srv\share\a", r"\\srv\share2"];
        for folder in [r"\\srv\share", "//srv/share"] {
            table(&json!({"prefix": folder}), &kinds, None, &share, &elsewhere);
        }
        table(&json!({"prefix": "/"}), &kinds, None, &["/a"], &["//srv/share/a", "/%2fsrv/share"]);
    }
}

#[test]
fn what_has_no_single_meaning_is_refused_with_its_reason() {
    for (x, reason) in [
        ("C:a", "not its root"),
        (r"C:\..\a", "climbs above"),
        (r"\\srv\share\..\a", "climbs above"),
        (r"\\srv", "a server and a share"),
        (r"\\.\C:\a", "device path"),
        (r"\\?\GLOBALROOT\Device\a", "device path"),
        (r"\\?\C:\a\.\b", "device path"),
        (r"\??\C:\a", "device path"),
        (r"C:\a\.env.", "dot or a space"),
        (r"C:\a\.env ", "dot or a space"),
        (r"C:\a\.. \b", ""),
        (r"C:\a\.env::$DATA", "stream"),
        (r"C:\a\secret:x", "stream"),
        (r"C:\dir::$INDEX_ALLOCATION\a", "stream"),
        (r"C:\a\b%3Ax", "stream"),
        (r"C:\a\NUL", "reserved"),
        (r"C:\a\com1 .txt", "reserved"),
        (r"C:\a\.en<", "control character"),
        ("file:///C:/a/nul", "reserved"),
    ] {
        for kinds in settings() {
            let refusal = judge(&json!({"glob": "**"}), x, &kinds, None).expect_err(x);
            assert_eq!(refusal.code(), "bounds.argument-unreadable", "{x}");
            if !reason.is_empty() {
                assert!(refusal.to_string().contains(reason), "{x}: {refusal}");
                assert_eq!(refusal.reading(), Some(Reading::WindowsPath), "{x}");
            }
        }
    }
}

#[test]
fn not_refuses_every_spelling_of_what_it_names() {
    let env = [
        r"C:\a\.ENV",
        r"C:\a\.env.",
        r"C:\a\.env::$DATA",
        r"C:\a\ENV~1",
        r"C:\a\ENV%7e1",
        r"\\?\C:\a\.env",
        ".env:x",
        r"a\.Env ",
        "env~1",
        "C:.env",
        "file:///C:/a/.ENV",
    ];
    let secret = [
        "c:/SECRET/a",
        r"C:\secret",
        r"C:\a\..\secret\b",
        r"\secret\a",
        "/secret/a",
        r"secret\a",
        r"\\localhost\c$\secret\a",
        r"\\.\C:\secret\a",
        r"C:\secret.\a",
        "file:///C:/secret/a",
    ];
    for kinds in settings() {
        for denied in
            [json!({"glob": "**/.env"}), json!({"glob": r"**\\.env"}), json!({"eq": ".env"})]
        {
            table(
                &json!({"not": denied}),
                &kinds,
                None,
                &[r"C:\a\b #1.txt", r"a\b", r"C:\a\~$b.doc"],
                &env,
            );
        }
        table(
            &json!({"not": {"prefix": r"C:\secret\"}}),
            &kinds,
            None,
            &[r"C:\", r"D:\secret\a"],
            &secret,
        );
        table(
            &json!({"not": {"prefix": "/secret/"}}),
            &kinds,
            None,
            &["/a"],
            &["//localhost/c$/secret/a", r"C:\secret\a"],
        );
    }
}

#[test]
fn a_file_url_is_read_as_the_path_in_it() {
    for kinds in [None, Some(ArgumentKind::Uri)].map(|kind| on_windows(kind, false)) {
        let outside = [
            "file:///C:/work/../a",
            "file:///D:/work/a",
            "file:///C:/work/a%5c..%5c..%5cb",
            "file:///C:/work/a:b",
        ];
        table(
            &json!({"prefix": "file:///C:/work"}),
            &kinds,
            None,
            &["file:///c:/WORK/a%20b"],
            &outside,
        );
        let inside = [
            "file:///c:/SECRET/a",
            "file:///C|/secret/a",
            "file:///secret/a",
            "file://host/c$/secret/a",
            "file:///./C:/secret/a",
            "file://localhost/C:/secret/a",
        ];
        table(
            &json!({"not": {"prefix": "file:///C:/secret/"}}),
            &kinds,
            None,
            &["file:///C:/a"],
            &inside,
        );
    }
}

#[test]
fn only_a_windows_path_ignores_case_unasked() {
    let here = on_windows(None, false);
    table(&json!({"eq": "acme/app"}), &here, None, &["acme/app"], &["acme/App", r"acme\app"]);
    table(&json!({"prefix": "Re: "}), &here, None, &["Re: so... on."], &["RE: a"]);
    table(
        &json!({"prefix": "https://h/a/"}),
        &here,
        None,
        &["https://h/a/con"],
        &["https://h/A/b"],
    );
    table(
        &json!({"prefix": "docs/"}),
        &here,
        None,
        &["docs/a:b"],
        &["Docs/a", "docs/.. /a", "docs/NUL"],
    );
    table(&json!({"prefix": "docs/"}), &on_windows(PATH, false), None, &[r"Docs\a"], &["docs/a:b"]);
    table(&json!({"prefix": "/data/"}), &on_windows(PATH, false), None, &["/data/a"], &["/Data/a"]);
    // NTFS tells these from `k` and `s`.
    table(
        &json!({"prefix": "C:/works"}),
        &here,
        None,
        &[],
        &["C:/wor\u{212a}s/a", "C:/work\u{17f}/a"],
    );
    // Elsewhere, as on a Mac, `not` alone ignores case.
    table(
        &json!({"prefix": "C:/work"}),
        &Kinds::new(),
        None,
        &["C:/work/a"],
        &["c:/work/a", "C:/work2"],
    );
    table(&json!({"not": {"glob": "**/.env"}}), &Kinds::new(), None, &["/a/b"], &["/a/.ENV"]);
    table(
        &json!({"not": {"prefix": "/Users/é/"}}),
        &Kinds::new(),
        None,
        &["/a"],
        &["/users/E\u{301}/a"],
    );
}

#[test]
fn a_glob_whose_backslashes_would_be_escapes_is_an_error() {
    let load = |glob: &str, kinds: &Kinds| {
        [json!({"glob": glob}), json!({"not": {"glob": glob}})]
            .map(|it| LocalBound::from_value(&on_x([it]), kinds, &Limits::default()))
    };
    for glob in [
        r"C:\secret\**",
        r"**\.ssh\**",
        r"C:\\Users\\a\.ssh\**",
        r"C:\\Users\\a\**",
        r"**\*.pem",
        r"**\!a",
        r"[a-z]\-a",
        r"\\srv\share",
        r"Q:\?*",
    ] {
        for error in settings().iter().flat_map(|kinds| load(glob, kinds)) {
            let error = error.expect_err(glob).to_string();
            assert!(error.contains("write a Windows path with `/`"), "{error}");
        }
        for kinds in [Kinds::new(), on_windows(Some(ArgumentKind::Text), false)] {
            assert!(load(glob, &kinds).iter().all(Result::is_ok), "{glob}");
        }
    }
    for glob in
        [r"C:\\a\\**", r"C:/\[a\]/*", r"https://h/a\?q=*", r"[\!a\-\]][*]", r"\\\\\?\\C:\\*"]
    {
        assert!(load(glob, &on_windows(None, false)).iter().all(Result::is_ok), "{glob}");
    }
}

#[test]
fn a_run_of_tildes_is_no_alias() {
    let (rule, kinds) = (json!({"not": {"eq": ".env"}}), on_windows(None, false));
    let long = format!("aaaaaaa{}", "~".repeat(400_000));
    table(&rule, &kinds, None, &["a~~", "a~", "~1", "seventh~1"], &["a~~1", "a b~12", "sixsix~1"]);
    assert_eq!(judge(&rule, &long, &kinds, None), Ok(()));
}

#[test]
fn not_refuses_the_folder_of_a_glob_with_either_separator() {
    for kinds in settings() {
        for glob in ["C:/secret/**", r"C:\\secret\\**", r"C:\\secret\\*"] {
            let (rule, folder) = (json!({"not": {"glob": glob}}), [r"C:\secret", r"c:/SECRET/"]);
            table(&rule, &kinds, None, &[r"C:\secret2"], &folder);
            table(&rule, &kinds, Some(disk), &[r"C:\work\in"], &[r"C:\work\out"]);
        }
        let rule = json!({"not": {"glob": r"**\\.git\\**"}});
        table(&rule, &kinds, None, &[r"a\.github"], &[r"a\.git", r"C:\a\.git"]);
    }
}

#[test]
fn a_glob_that_tells_names_apart_refuses_an_alias_that_nothing_resolves() {
    for kinds in settings() {
        for disk in [None, Some(disk as Resolver)] {
            let aliases = ["ENV~1", "ENV%7e1", "ENV~1 ."];
            table(&json!({"glob": "[!.]*"}), &kinds, disk, &["a~b", "3~5 days"], &aliases);
            let (doc, alias) = (["docs/a.doc"], ["docs/SECRET~1.doc"]);
            table(&json!({"glob": "docs/*.doc"}), &kinds, disk, &doc, &alias);
            table(&json!({"glob": "docs/*.???"}), &kinds, disk, &doc, &alias);
            for any in ["docs/*", "docs/**", "*/*"] {
                table(&json!({"glob": any}), &kinds, disk, &alias, &[]);
            }
        }
        let (rule, alias) = (json!({"glob": "C:/work/[!.]*"}), [r"C:\work\LONGNA~1"]);
        table(&rule, &kinds, None, &[], &alias);
        table(&rule, &kinds, Some(disk), &alias, &[r"C:\work\ENV~1"]);
    }
    table(&json!({"glob": "[!.]*"}), &Kinds::new(), None, &["ENV~1"], &[]);
}

#[test]
fn a_resolver_that_finds_nothing_clears_no_alias() {
    let aliases = ["C:/work/SECRET~1.DOC", "C:/work/SECRET%7e1.DOC", "C:/work/SECRET~1/a.doc"];
    for kinds in settings() {
        for disk in [None, Some((|_| DirEntry::Missing) as Resolver), Some(disk)] {
            for glob in ["C:/work/**.doc", "C:/work/secret**"] {
                let own = ["C:/work/secret.doc", "C:/work/secret b~1.doc"];
                table(&json!({"glob": glob}), &kinds, disk, &own, &aliases);
            }
            table(&json!({"glob": "C:/work/**"}), &kinds, disk, &aliases, &[]);
        }
    }
}

#[test]
fn a_name_that_a_pattern_only_begins_may_not_be_an_alias() {
    for kinds in settings() {
        for disk in [None, Some(disk as Resolver)] {
            let own = ["C:/u/ssh/a", r"C:\u\sshd\OTHER~1"];
            let aliases = ["C:/u/SSH~1/id_rsa", r"C:\u\ssh%7e1\a", "C:/u/ssh/../SSH~1/a"];
            table(&json!({"glob": "C:/u/ssh*/**"}), &kinds, disk, &own, &aliases);
            for rule in [json!({"glob": "env*"}), json!({"prefix": "env"})] {
                table(&rule, &kinds, disk, &["env", "env.txt"], &["env~1", "ENV~1", "env%7e1"]);
            }
            table(&json!({"prefix": "env/"}), &kinds, disk, &["env/ENV~1"], &[]);
        }
        let (disk, long) = (Some(disk as Resolver), [r"C:\work\LONGNA~1"]);
        table(&json!({"glob": "C:/work/long*"}), &kinds, disk, &long, &[]);
        table(&json!({"glob": "C:/work/env*"}), &kinds, disk, &[], &[r"C:\work\ENV~1"]);
    }
    table(&json!({"prefix": "env"}), &Kinds::new(), None, &["env~1"], &[]);
    let of = |it| bound(&on_x([json!({"prefix": it})]));
    for (inner, is_within) in [("d/ab", true), ("d/ab/c~1/", true), ("d/a~1/", false)] {
        assert_eq!(of(inner).is_always_within(&of("d/a"), &Limits::default()), is_within);
    }
}

#[test]
fn a_glob_that_tells_names_apart_refuses_a_stream_and_no_prose_or_url() {
    let here = on_windows(None, false);
    let streams = [
        "key.pem:a.md",
        "id_rsa:a.md",
        "key.pem%3Aa.md",
        "my key.pem: a.md",
        "/a/key.pem:a.md",
        "my dir::$INDEX_ALLOCATION/a.md",
        "file:///a/key.pem:a.md",
    ];
    let others = [
        "Note: see a.md",
        "at 10:30 read a.md",
        "https://h:8080/File:a.md",
        "https://h/HEAD~1/a.md",
        "file:///a/a.md",
    ];
    let rule = json!({"glob": "**.md"});
    table(&rule, &here, None, &others, &streams);
    table(&rule, &Kinds::new(), None, &streams, &[]);
    table(&rule, &on_windows(PATH, false), None, &["/a/a.md"], &["/a/key.pem:a.md"]);
    table(&json!({"glob": "*:*-slim"}), &here, None, &["python:3-slim"], &[]);
    // As a path it would be refused too.
    let refusal = judge(&rule, "/a/key.pem:a.md", &here, None).unwrap_err();
    assert_eq!((refusal.reading(), refusal.lifted_by()), (Some(Reading::WindowsPath), None));
}

#[test]
fn a_glob_that_starts_with_a_wildcard_follows_links() {
    let (inside, disk) = ([r"C:\work\in\a.md", r"C:\work\LONGNA~1\a.md"], Some(disk as Resolver));
    for kinds in settings() {
        table(&json!({"glob": "**/*.md"}), &kinds, disk, &inside, &[]);
        table(&json!({"glob": "?:/work/**"}), &kinds, disk, &inside, &[r"C:\work\out\a.md"]);
        table(&json!({"prefix": ""}), &kinds, disk, &inside, &[]);
    }
    let (rule, here) = (json!({"glob": "file:///**/work/**"}), on_windows(None, false));
    table(&rule, &here, disk, &["file:///C:/work/in/a"], &["file:///C:/work/out/a"]);
}

#[test]
fn the_colon_of_a_drive_may_be_encoded_in_a_file_url() {
    let inside = ["file:///c%3A/work/a", "file:///C%3a/work/in/a", "file:///C:/work/a"];
    let outside = [
        "file:///d%3A/work/a",
        "file:///c%3A/work/../a",
        "file:///c%3A/work/a%3Ab",
        "file:///c%3A/work/out/a",
        "file:///c%253A/work/a",
    ];
    for kinds in [None, Some(ArgumentKind::Uri)].map(|kind| on_windows(kind, false)) {
        for folder in ["file:///c%3A/work/", "file:///C:/work/"] {
            table(&json!({"prefix": folder}), &kinds, Some(disk), &inside, &outside);
            table(&json!({"glob": format!("{folder}**")}), &kinds, Some(disk), &inside, &outside);
            table(&json!({"not": {"prefix": folder}}), &kinds, Some(disk), &outside[..1], &inside);
        }
    }
}

fn disk(path: &[u8]) -> DirEntry {
    let link = |target: &str| DirEntry::Link(target.into());
    match &*String::from_utf8_lossy(path).to_lowercase() {
        "c:/work" | "c:/work/sub" | "c:/work/.env" | "c:/work/long name" | "c:/secret" => {
            DirEntry::Plain
        }
        "c:/work/out" | "//srv/share/out" => link(r"\\?\C:\secret"),
        "c:/work/far" => link(r"\??\UNC\srv\share"),
        "c:/work/up" => link(r"..\..\secret"),
        "c:/work/rooted" => link(r"\secret"),
        "c:/work/in" => link(r"C:\WORK\sub"),
        "d:/alias" => link(r"C:\work"),
        "c:/work/env~1" => link(".env"),
        "c:/work/longna~1" => link("long name"),
        "c:/work/loop" => link("loop"),
        _ => DirEntry::Missing,
    }
}

#[test]
fn junctions_and_short_names_are_followed() {
    for kinds in settings() {
        for folder in [r"C:\work", r"d:\Alias", r"\\?\C:\work"] {
            let under =
                |names: &[&str]| Vec::from_iter(names.iter().map(|it| format!(r"{folder}\{it}")));
            let inside = under(&["a", r"IN\a", r"LONGNA~1\a"]);
            let outside = under(&["OUT", r"far\a", r"up\a", r"rooted\a", r"%6fut\a", "loop"]);
            let [inside, outside] =
                [&inside, &outside].map(|it| Vec::from_iter(it.iter().map(|it| &**it)));
            table(&json!({"prefix": folder}), &kinds, Some(disk), &inside, &outside);
        }
        let disk = Some(disk as Resolver);
        let (before, after) = ([r"C:\work\out\..\a"], [r"C:\work\a\..\out\b"]);
        table(&json!({"prefix": r"C:\work"}), &kinds, disk, &before, &after);
        table(
            &json!({"glob": r"C:\\work\\**"}),
            &kinds,
            disk,
            &[r"C:\work\in\a"],
            &[r"C:\work\out\a"],
        );
        table(
            &json!({"prefix": r"\\srv\share"}),
            &kinds,
            disk,
            &[r"\\srv\share\a"],
            &[r"\\srv\share\out\a"],
        );
        let (long, short) = (
            [r"C:\work\LONGNA~1\a"],
            [r"C:\work\ENV~1", r"D:\alias\env~1", "ENV~1", r"C:\work\OTHER~1"],
        );
        table(&json!({"not": {"glob": "**/.env"}}), &kinds, disk, &long, &short);
        table(
            &json!({"not": {"prefix": r"C:\secret\"}}),
            &kinds,
            disk,
            &[r"C:\work\in"],
            &[r"C:\work\out\a", r"C:\work\up"],
        );
    }
    let url = json!({"prefix": "file:///C:/work"});
    table(
        &url,
        &on_windows(None, false),
        Some(disk),
        &["file:///C:/work/in/a"],
        &["file:///C:/work/out/a"],
    );
}

#[test]
fn no_share_is_looked_at_unless_the_rule_names_it() {
    fn local(path: &[u8]) -> DirEntry {
        assert!(!path.starts_with(b"//"), "{}", String::from_utf8_lossy(path));
        disk(path)
    }
    let far = [r"\\srv\share\a", "//srv/share/a", r"\\?\UNC\srv\share\a", r"C:\work\far\a"];
    for kinds in settings() {
        for rule in [
            json!({"not": {"glob": "**/.env"}}),
            json!({"not": {"prefix": r"C:\secret\"}}),
            json!({"prefix": r"C:\work"}),
        ] {
            table(&rule, &kinds, Some(local), &[r"C:\work\a"], &far);
        }
        let named = json!({"and": [{"prefix": r"\\SRV\share\"}, {"not": {"glob": "**/.env"}}]});
        table(&named, &kinds, Some(disk), &[r"\\srv\share\a"], &[r"\\srv\share\.env"]);
        let denied = json!({"not": {"prefix": r"\\srv\share\secret\"}});
        table(&denied, &kinds, Some(disk), &[r"\\srv\share\a"], &[r"\\srv\other\a"]);

        let (share, arguments) = (json!({"prefix": r"\\srv\share\"}), json!({"x": far[0]}));
        let call = |disk| Call::from_value("t", Some(&arguments), &kinds).with_resolver(Some(disk));
        let conferred = chain(&[on_x([share.clone()])]);
        assert!(conferred.admit(&call(disk).trusting_first_hop(true)).is_ok());
        assert!(conferred.admit(&call(local)).is_err());
        let narrowed = chain(&[json!([{"tool": "t"}]), on_x([share])]);
        assert!(narrowed.admit(&call(local).trusting_first_hop(true)).is_err());
    }
}

#[test]
fn the_alias_of_a_junction_is_refused_for_its_long_name() {
    fn disk(path: &[u8]) -> DirEntry {
        match &*path.to_ascii_lowercase() {
            b"c:/ssh~1" => DirEntry::Link(".ssh".into()),
            b"c:/.ssh" => DirEntry::Link(r"D:\keys".into()),
            _ => DirEntry::Plain,
        }
    }
    let rule = json!({"not": {"glob": "**/.ssh/**"}});
    table(&rule, &on_windows(PATH, false), Some(disk), &[r"D:\keys\id"], &[r"C:\SSH~1\id"]);
}

/// What Win32 opens while the current folder is `C:\b`, with the names in lower case.
fn opened(path: &str) -> String {
    let path = path.to_lowercase().replace('\\', "/");
    let path = path.strip_prefix("//?/").or(path.strip_prefix("//./")).unwrap_or(&path);
    let whole = match path.strip_prefix("c:").unwrap_or(path) {
        _ if path.starts_with("//") || path.starts_with("d:") => path.to_owned(),
        rooted if rooted.starts_with('/') => format!("c:{rooted}"),
        relative => format!("c:/b/{relative}"),
    };
    let mut names = whole.split('/');
    let mut kept = Vec::from_iter(names.by_ref().take(if whole.starts_with("//") { 4 } else { 1 }));
    let volume = kept.len();
    for name in names {
        match (name.trim_end(), name.split(':').next().unwrap().trim_end_matches(['.', ' '])) {
            ("..", _) => kept.truncate(volume.max(kept.len() - 1)),
            (_, "") => {}
            (_, "nul") => return "nul".into(),
            (_, "a~1") => kept.push("a"),
            (_, name) => kept.push(name),
        }
    }
    kept.join("/")
}

fn spellings() -> Vec<Value> {
    let starts = ["C:", "c:", "D:", r"\\?\C:", r"\\.\c:", r"\\s\h", "//S/h", "", "a"];
    let ends = words(&[r"\a", "/A", r"\b", r"\..", ".", " ", ":x", r"\NUL", "~1"], 3);
    let rng = &mut Rng::with_seed(0);
    let ends = Vec::from_iter(ends.iter().filter(|it| it.len() < 5 || rng.u8(..6) == 0));
    starts
        .iter()
        .flat_map(|start| ends.iter().map(move |end| json!({"x": format!("{start}{end}")})))
        .collect()
}

const FOLDERS: [&str; 6] = [r"C:\a\", "c:/A/b/", r"C:\b\", r"\\s\h\a\", "//s/H/", r"C:\"];

#[test]
fn what_is_admitted_is_opened_on_the_right_side_of_the_folder() {
    let (arguments, mut admitted) = (spellings(), 0);
    for kinds in settings() {
        let probe = Probe::new(&arguments, &kinds);
        for folder in FOLDERS {
            let within = json!({"prefix": folder});
            for (rule, side) in [(json!({"not": within}), false), (within, true)] {
                let own = policy(&on_x([rule.clone()]));
                for (_, arguments) in probe.iter().filter(|(call, _)| own.admit(None, call).is_ok())
                {
                    let place = opened(arguments["x"].as_str().unwrap()) + "/";
                    let start = opened(folder) + "/";
                    assert_eq!(
                        place.starts_with(&start),
                        side,
                        "{rule} on {arguments} under {kinds:?}"
                    );
                    admitted += 1;
                }
            }
        }
    }
    assert!(admitted > 1000, "{admitted}");
}

#[test]
fn what_a_glob_admits_is_opened_under_a_name_that_it_matches() {
    let ends = words(&["a", "b", "~1", ":", "/", ".x"], 4);
    let (arguments, mut admitted) = (Vec::from_iter(ends.iter().map(|it| json!({"x": it}))), 0);
    for kinds in settings() {
        let probe = Probe::new(&arguments, &kinds);
        // Only the name `a` has an alias in the model, and none of these matches it.
        for glob in ["*1", "??*", "*b", "*.x"] {
            let own = policy(&on_x([json!({"glob": glob})]));
            for (_, arguments) in probe.iter().filter(|(call, _)| own.admit(None, call).is_ok()) {
                let sent = arguments["x"].as_str().unwrap();
                // No file's name ends in a colon.
                if !sent.trim_end_matches('/').ends_with(':') {
                    let place = opened(sent);
                    let name = place.rsplit('/').next().unwrap();
                    let verdict = judge(&json!({"glob": glob}), name, &Kinds::new(), None);
                    assert_eq!(verdict, Ok(()), "{glob} on {sent} under {kinds:?}");
                    admitted += 1;
                }
            }
        }
    }
    assert!(admitted > 100, "{admitted}");
}

#[test]
fn no_proof_loses_what_a_glob_refuses_on_windows() {
    let limits = Limits::default();
    let values = ["d/a", "d/a~1", "d/a:a", "d/a~1:a", "d/b~1/../a", "ab://h/a~1", "C:/a~1"];
    let deeper = ["d/a/b~1", "d/a~1/b", "d/ab~1", "d/a/../a~1", "C:/a/b~1", "C:/a~1/b"];
    let arguments = Vec::from_iter(values.iter().chain(&deeper).map(|it| json!({"x": it})));
    let globs = ["d/?*", "d/a*", "d/*:*", "d/*a", "**a**", "d/a", "d/a~1", "ab://?/**", "?**"];
    let all = (globs.iter().map(|it| json!({"glob": it})))
        .chain(["d/a", "ab://h/", "C:/"].map(|it| json!({"prefix": it})))
        .chain(
            ["d", "d/", "d/a/", "d/ab", "d/a~1/", "C:/a", "C:/a/"].map(|it| json!({"prefix": it})),
        )
        .chain(values[..3].iter().map(|it| json!({"eq": it})));
    let all = Vec::from_iter(all.map(|it| bound(&on_x([it]))));
    for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
        let (meet, always) = (a.meet(b, &limits).unwrap(), a.is_always_within(b, &limits));
        for kinds in settings() {
            let is_within = always || a.subset(b, &kinds, &limits) == Subset::Yes;
            for (arguments, disk) in
                arguments.iter().flat_map(|it| [(it, None), (it, Some(disk as Resolver))])
            {
                let call = Call::from_value("t", Some(arguments), &kinds).with_resolver(disk);
                let [in_a, in_b, in_meet] = [a, b, &meet].map(|it| it.admit(&call).is_ok());
                let is_right = in_meet == (in_a && in_b) && !(is_within && in_a && !in_b);
                assert!(
                    is_right,
                    "{} and {} on {arguments} under {kinds:?}",
                    a.to_json(),
                    b.to_json()
                );
            }
        }
    }
    let of = |it| bound(&on_x([it]));
    let (inner, outer) = (of(json!({"prefix": "/s/a/d/x"})), of(json!({"glob": "/s/*/d/**"})));
    assert_eq!(inner.subset(&outer, &Kinds::new(), &limits), Subset::Yes);
    assert!(of(json!({"glob": "/s/*/d/*.md"})).is_always_within(&outer, &limits));
}

#[test]
fn meet_and_subset_hold_for_windows_paths() {
    let (rng, limits) = (&mut Rng::with_seed(1), Limits::default());
    let arguments = Vec::from_iter(spellings().into_iter().step_by(5));
    let mut rules = || {
        let folder = rng
            .choice(FOLDERS.iter().chain(&["/", "/a/", "\\", "a/", ""]).collect::<Vec<_>>())
            .unwrap();
        let name = rng.choice(["a", "A", "a.", "NUL", "b/../a"]).unwrap();
        let wildcard = rng.choice(["*", "**", "[!A]", "?**", "*a*"]).unwrap();
        on_x([match rng.u8(..3) {
            0 => json!({"eq": format!("{folder}{name}")}),
            1 => json!({"glob": folder.replace('\\', r"\\") + wildcard}),
            _ => json!({"prefix": folder}),
        }])
    };
    let mut proved = 0;
    for kinds in settings() {
        let probe = Probe::new(&arguments, &kinds);
        for _ in 0..cases(60) {
            let (a, b) = (bound(&rules()), bound(&rules()));
            let meet = reparse(&a.meet(&b, &limits).unwrap().to_json());
            let is_within = a.subset(&b, &kinds, &limits) == Subset::Yes;
            proved += usize::from(is_within);
            for (call, arguments) in probe.iter().filter(|(call, _)| call.tool() == "t") {
                let [in_a, in_b, in_meet] = [&a, &b, &meet].map(|it| it.admit(call).is_ok());
                let is_right = in_meet == (in_a && in_b) && !(is_within && in_a && !in_b);
                assert!(
                    is_right,
                    "{} and {} on {arguments} under {kinds:?}",
                    a.to_json(),
                    b.to_json()
                );
            }
        }
        let [inner, outer] =
            [r"C:\Work\a\", "c:/work/"].map(|it| bound(&on_x([json!({"prefix": it})])));
        assert_eq!(inner.subset(&outer, &kinds, &limits), Subset::Yes);
        assert!(!inner.is_always_within(&outer, &limits));
    }
    assert!(proved > 20, "{proved}");
}
