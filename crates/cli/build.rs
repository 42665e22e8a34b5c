//! Options for the linker.

use std::env::var;
use std::process::Command;

/// The one target whose default linker is known to take the option.
const TARGET: &str = "x86_64-unknown-linux-gnu";
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The main thread gets 8 MiB on Unix, and on Windows 1 MiB unless the linker is told.
    match var("TARGET").unwrap_or_default().split_once("-windows-") {
        Some((_, "msvc")) => println!("cargo::rustc-link-arg-bins=/STACK:8388608"),
        Some(_) => println!("cargo::rustc-link-arg-bins=-Wl,--stack,8388608"),
        None => {}
    }
    // Packing the relocations, where the loader can read that, saves each guard 0.5 MiB.
    let is_native = ["HOST", "TARGET"].iter().all(|name| var(name).is_ok_and(|it| it == TARGET));
    // Whoever picks a linker may be building for an older system.
    let picks_linker = var("RUSTC_LINKER").is_ok()
        || var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    if is_native && !picks_linker && glibc().is_some_and(|version| version >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc() -> Option<(u32, u32)> {
    let said = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&said).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
