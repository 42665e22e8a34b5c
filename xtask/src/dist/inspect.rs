//! Reads a built file for what would keep it from starting on the machines that its tags promise.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use object::macho::LC_CODE_SIGNATURE;
use object::read::elf::ElfFile64;
use object::read::macho::{LoadCommandVariant, MachOFile64};
use object::{Architecture, Endianness, File, Object as _, ObjectSymbol as _};

use crate::cross::{GLIBC, Platform};

/// The oldest macOS that the wheels' tags admit. It is Zig's floor.
pub(super) const MACOS: u32 = 13;

/// What manylinux2014 promises, as far as Rust uses it.
const ON_LINUX: &[&str] = &[
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
    "ld-linux-x86-64.so.2",
    "ld-linux-aarch64.so.1",
];
const ON_MACOS: &[&str] = &["/usr/lib/", "/System/Library/Frameworks/"];
/// Parts of Windows 10. So is each `api-ms-win-*`.
const ON_WINDOWS: &[&str] = &[
    "advapi32",
    "bcrypt",
    "bcryptprimitives",
    "combase",
    "crypt32",
    "iphlpapi",
    "kernel32",
    "ncrypt",
    "ntdll",
    "ole32",
    "oleaut32",
    "rpcrt4",
    "secur32",
    "shell32",
    "user32",
    "userenv",
    "ws2_32",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Program,
    Extension,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Program { "the program" } else { "the extension" })
    }
}

/// `local` are folders of this machine, which it must not name.
pub(super) fn faults(
    bytes: &[u8],
    kind: Kind,
    platform: Platform,
    local: &[&str],
) -> Result<Vec<String>> {
    let file = File::parse(bytes)?;
    let mut faults = match (&file, platform) {
        (File::Elf64(elf), Platform::LinuxX64 | Platform::LinuxArm64) => linux(elf)?,
        (File::MachO64(macho), Platform::MacX64 | Platform::MacArm64) => macos(macho)?,
        (File::Pe64(_), Platform::WindowsX64) => Vec::new(),
        _ => vec![format!("is in the format {:?}", file.format())],
    };
    faults.extend(libraries(&file, kind)?);
    let expected = match platform {
        Platform::LinuxArm64 | Platform::MacArm64 => Architecture::Aarch64,
        _ => Architecture::X86_64,
    };
    if file.architecture() != expected {
        faults.push(format!("is for {:?}", file.architecture()));
    }
    let is_rust = |name: &str| name.contains("ZN4core") || name.contains("_4core");
    // What a Mach-O file exports must stay, and what it reaches through a pointer.
    let needed = indirect_symbols(&file)?;
    let mut own = file.symbols().filter(|it| it.is_local() && !needed.contains(&it.index().0));
    if file.has_debug_symbols() || own.any(|it| it.name().is_ok_and(is_rust)) {
        faults.push("is not stripped".into());
    }
    let holds = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    if kind == Kind::Extension && !holds("PyInit__native") {
        faults.push("lacks Python's entry point".into());
    }
    let named = local.iter().filter(|folder| holds(&format!("{folder}/")));
    faults.extend(named.map(|folder| format!("names this machine's folder {folder}")));
    Ok(faults)
}

/// The positions of the symbols that a Mach-O file's indirect table names.
fn indirect_symbols(file: &File<'_>) -> Result<BTreeSet<usize>> {
    let File::MachO64(macho) = file else { return Ok(BTreeSet::new()) };
    let (endian, mut commands) = (macho.endian(), macho.macho_load_commands()?);
    let mut positions = BTreeSet::new();
    while let Some(command) = commands.next()? {
        if let Some(table) = command.dysymtab()? {
            let entries = table.indirect_symbols(endian, macho.data())?;
            positions.extend(entries.iter().map(|entry| entry.get(endian).0 as usize));
        }
    }
    Ok(positions)
}

fn linux(elf: &ElfFile64<'_, Endianness>) -> Result<Vec<String>> {
    let (endian, data, sections) = (elf.endian(), elf.data(), elf.elf_section_table());
    let mut faults = Vec::new();
    if let Some((mut libraries, strings)) = sections.gnu_verneed(endian, data)? {
        let strings = sections.strings(endian, data, strings)?;
        while let Some((_, mut versions)) = libraries.next()? {
            while let Some(version) = versions.next()? {
                let name = String::from_utf8_lossy(version.name(endian, strings)?);
                faults.extend((!is_old_enough(&name)).then(|| format!("needs {name}")));
            }
        }
    }
    Ok(faults)
}

/// A version that is no number, such as `GLIBC_ABI_DT_RELR`, is a recent one.
pub(super) fn is_old_enough(version: &str) -> bool {
    let numbers =
        |text: &str| text.split('.').map(|it| it.parse().ok()).collect::<Option<Vec<u32>>>();
    version.strip_prefix("GLIBC_").and_then(numbers).is_some_and(|it| Some(it) <= numbers(GLIBC))
}

fn macos(macho: &MachOFile64<'_, Endianness>) -> Result<Vec<String>> {
    let (endian, mut commands) = (macho.endian(), macho.macho_load_commands()?);
    let (mut faults, mut oldest, mut is_signed) = (Vec::new(), None, false);
    while let Some(command) = commands.next()? {
        match command.variant()? {
            LoadCommandVariant::BuildVersion(it, _) => oldest = Some(it.minos.get(endian)),
            LoadCommandVariant::VersionMin(it) => oldest = Some(it.version.get(endian)),
            LoadCommandVariant::LinkeditData(it) if command.cmd() == LC_CODE_SIGNATURE => {
                let parts = macho.data().split_at_checked(it.dataoff.get(endian) as usize);
                is_signed = parts.and_then(|(code, signature)| signs(signature, code)).is_some();
            }
            _ => {}
        }
    }
    if oldest.is_none_or(|version| version.0 > MACOS << 16) {
        faults.push(format!("does not say that it runs on macOS {MACOS}"));
    }
    if macho.architecture() == Architecture::Aarch64 && !is_signed {
        faults.push("has no signature that fits its code, so macOS would kill it".into());
    }
    Ok(faults)
}

/// `Some` if the signature's code directory has the SHA-256 of each page. Any edit after the link
/// breaks that.
fn signs(signature: &[u8], code: &[u8]) -> Option<()> {
    use sha2::{Digest as _, Sha256};
    let word = |bytes: &[u8], at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
    // The first blob's offset, then in that blob the hashes' offset and the page size's logarithm.
    let directory = signature.get(word(signature, 16)? as usize..)?;
    let mut hashes = directory.get(word(directory, 16)? as usize..)?.chunks(32);
    let mut pages = code.chunks(1usize.checked_shl((*directory.get(39)?).into())?);
    pages.all(|page| hashes.next() == Some(&*Sha256::digest(page))).then_some(())
}

/// The libraries that it needs and a bare system lacks.
fn libraries(file: &File<'_>, kind: Kind) -> Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for library in file.import_libraries()? {
        names.insert(String::from_utf8_lossy(library?.name()).into_owned());
    }
    let mut faults = Vec::new();
    if kind == Kind::Extension && matches!(file, File::Pe64(_)) && !names.remove("python3.dll") {
        faults.push("does not import python3.dll".into());
    }
    names.retain(|name| match file {
        File::Elf64(_) => !ON_LINUX.contains(&name.as_str()),
        File::MachO64(_) => !ON_MACOS.iter().any(|folder| name.starts_with(folder)),
        _ => {
            let name = name.to_lowercase();
            !name.starts_with("api-ms-win-") && !ON_WINDOWS.contains(&name.trim_end_matches(".dll"))
        }
    });
    faults.extend(names.iter().map(|name| format!("needs {name}")));
    Ok(faults)
}
