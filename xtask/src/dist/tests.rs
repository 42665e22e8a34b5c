use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::inspect::{self, Kind};
use super::release::{Release, VERSION};
use super::{archive, build, crates, list, pack, wheel};
use crate::cross::Platform;

fn release(platform: Platform, program: &str) -> Release {
    let (version, program) = (VERSION.into(), program.into());
    Release { platform, version, program, extension: b"native".into(), notices: b"theirs".into() }
}

fn packed() -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("toolbound-0.0.1.tgz"), "an earlier release").unwrap();
    Platform::ALL.iter().for_each(|it| pack(&release(*it, it.name()), folder.path()).unwrap());
    let sums = list(folder.path()).unwrap();
    (folder, sums)
}

fn text(folder: &Path, file: &str, ending: &str) -> String {
    String::from_utf8(archive::read(&folder.join(file), ending).unwrap()).unwrap()
}

#[test]
fn each_platform_gets_its_own_program_under_its_own_tags() {
    let (folder, sums) = packed();
    assert_eq!((sums.lines().count(), &sums), (16, &packed().1));
    assert!(!folder.path().join("toolbound-0.0.1.tgz").exists());
    let text = |file: &str, ending: &str| text(folder.path(), file, ending);
    for (name, tag, suffix, module) in [
        ("linux-x64", "manylinux2014_x86_64", "", "abi3.so"),
        ("linux-arm64", "manylinux_2_17_aarch64", "", "abi3.so"),
        ("darwin-x64", "macosx_13_0_x86_64", "", "abi3.so"),
        ("darwin-arm64", "macosx_13_0_arm64", "", "abi3.so"),
        ("win32-x64", "win_amd64", ".exe", "pyd"),
    ] {
        let wheel = wheel::file_name(VERSION, Platform::named(name).unwrap());
        let npm = format!("toolbound-{name}-{VERSION}.tgz");
        let kind = if suffix.is_empty() { "tar.gz" } else { "zip" };
        for file in [&wheel, &npm, &format!("toolbound-{VERSION}-{name}.{kind}")] {
            assert_eq!(text(file, &format!("/toolbound{suffix}")), name);
            assert_eq!(text(file, "/THIRD-PARTY-NOTICES"), "theirs");
        }
        assert!(wheel.contains(tag) && text(&wheel, "/WHEEL").contains(&format!("abi3-{tag}\n")));
        assert_eq!(text(&wheel, &format!("toolbound/_native.{module}")), "native");
        assert!(text(&wheel, "/METADATA").contains("; extra == 'mcp'\n"));

        let manifest: Value = serde_json::from_str(&text(&npm, "/package.json")).unwrap();
        let (os, cpu) = name.split_once('-').unwrap();
        assert_eq!((&manifest["os"], &manifest["cpu"]), (&json!([os]), &json!([cpu])));
        assert_eq!(manifest.get("libc").is_some(), os == "linux");
        let launcher = text(&format!("toolbound-{VERSION}.tgz"), "/package.json");
        let launcher: Value = serde_json::from_str(&launcher).unwrap();
        assert_eq!(launcher["optionalDependencies"][manifest["name"].as_str().unwrap()], VERSION);
        assert!(launcher.get("scripts").is_none() && manifest.get("scripts").is_none());
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
fn an_ordinary_build_fails_the_checks() {
    let own = fs::read(std::env::current_exe().unwrap()).unwrap();
    let here = crate::workspace().to_str().unwrap();
    let faults = |it| inspect::faults(&own, Kind::Program, it, &[here]).unwrap().join("\n");
    let found = faults(Platform::LinuxArm64);
    for fault in ["needs GLIBC_2.", "needs libgcc_s", "is for X86_64", "not stripped", here] {
        assert!(found.contains(fault), "{fault}: {found}");
    }
    assert!(faults(Platform::WindowsX64).contains("format Elf"));
}

#[test]
fn glibc_versions_compare_as_numbers() {
    assert!(["GLIBC_2.2.5", "GLIBC_2.9", "GLIBC_2.17"].into_iter().all(inspect::is_old_enough));
    assert!(
        !["GLIBC_2.18", "GLIBC_ABI_DT_RELR", "GCC_3.0"].into_iter().any(inspect::is_old_enough)
    );
}

#[test]
fn a_build_or_a_crate_without_overflow_checks_is_caught() {
    let line = |folder: &str, checks: bool| {
        let (files, profile) =
            ([format!("/t/{folder}/a.rlib")], json!({ "overflow_checks": checks }));
        json!({ "manifest_path": "a", "filenames": files, "profile": profile }).to_string() + "\n"
    };
    let triple = Platform::MacX64.triple();
    let messages = line(triple, true) + &line("release", false) + &line(triple, false);
    assert_eq!(build::unchecked(&build::artifacts(&messages, Platform::MacX64)).len(), 1);

    let read = |path| fs::read_to_string(crate::workspace().join(path)).unwrap();
    let bare = read("crates/cli/Cargo.toml");
    assert!(!crates::checks_overflow(&bare));
    assert!(crates::checks_overflow(
        &(bare + &crates::release_profile(&read("Cargo.toml")).unwrap())
    ));
    assert!(crates::checks_overflow(&read("crates/cli/.cargo/config.toml")));
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod interop {
    use std::io::{BufRead as _, BufReader};
    use std::os::unix::process::ExitStatusExt as _;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    #[ignore = "run by cargo xtask interop"]
    fn the_npm_launcher_ends_as_its_program_does_or_says_why_there_is_none() {
        let folder = tempfile::tempdir().unwrap();
        let shell = |line: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", line]).current_dir(&folder).stdin(Stdio::null());
            command
        };
        let unpack = |file: &str, to: &str| {
            let line = format!("mkdir -p {to} && tar -xf {file}-{VERSION}.tgz -C {to} --strip 1");
            assert!(shell(&line).status().unwrap().success());
        };
        let launch = |script: &str| shell(&format!("exec main/toolbound.cjs '{script}' 'a b'"));
        let fails = |mut command: Command, why: &str| {
            let output = command.output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            assert!(output.status.code() == Some(2) && said.contains(why), "{said}");
        };
        pack(&release(Platform::LinuxX64, "#!/bin/sh\neval \"$1\"\n"), folder.path()).unwrap();
        unpack("toolbound", "main");
        fails(launch(""), "--omit=optional");
        let elsewhere = "Object.defineProperty(process, 'arch', {value: 's390x'})";
        fails(
            shell(&format!("node -e \"{elsewhere}; require('./main/toolbound.cjs')\"")),
            "linux-s390x",
        );

        unpack("toolbound-linux-x64", "node_modules/@toolbound/linux-x64");
        let output = launch("echo \"$2\"; exit 7").output().unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(7), &b"a b\n"[..]));
        assert_eq!(launch("kill $$").status().unwrap().signal(), Some(15));
        for signal in ["TERM", "INT", "HUP"] {
            let script =
                format!("trap \"exit 9\" {signal}; echo; for i in $(seq 600); do sleep .1; done");
            let mut child = launch(&script).stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
            shell(&format!("kill -{signal} {}", child.id())).status().unwrap();
            assert_eq!(child.wait().unwrap().code(), Some(9), "{signal}");
        }
        // A terminal's master side is a terminal too, and sends no keys.
        let terminal = fs::File::options().read(true).write(true).open("/dev/ptmx").unwrap();
        let script = "test -t 0 || exit 1; trap \"exit 9\" INT; kill -INT $PPID; \
            for i in $(seq 600); do sleep .1; done";
        assert_eq!(launch(script).stdin(terminal).status().unwrap().code(), Some(9));
    }
}
