//! `cargo xtask dist`: the files of a release.

mod archive;
mod build;
mod crates;
mod inspect;
mod npm;
mod registry;
mod release;
mod trial;
mod wheel;

use std::fs;
use std::path::Path;

use anyhow::Result;
use lexopt::prelude::*;
use sha2::{Digest as _, Sha256};

use self::release::{Release, VERSION};
use crate::cross::Platform;

const SUMS: &str = "SHA256SUMS";

/// Says whether all that was made, or tried, passed its checks.
pub(crate) fn run(mut args: lexopt::Parser) -> Result<bool> {
    let (mut platforms, mut tries, mut packs_crates) = (Vec::new(), false, false);
    while let Some(arg) = args.next()? {
        match arg {
            Long("try") => tries = true,
            Long("crates") => packs_crates = true,
            Value(name) => platforms.push(Platform::named(&name.string()?)?),
            other => return Err(other.unexpected().into()),
        }
    }
    if platforms.is_empty() && !tries && !packs_crates {
        platforms = Platform::ALL.into();
    }
    let folder = crate::workspace().join("target/dist");
    fs::create_dir_all(&folder)?;
    let mut is_sound = true;
    for platform in platforms {
        let (release, faults) = build::release(platform)?;
        faults.iter().for_each(|fault| eprintln!("{}: {fault}", platform.name()));
        is_sound &= faults.is_empty();
        if faults.is_empty() {
            pack(&release, &folder)?;
            print!("{}", list(&folder)?);
        }
    }
    if packs_crates {
        crates::pack(&folder.join("crates"))?;
    }
    Ok(is_sound && (!tries || trial::run(&folder)?))
}

fn pack(release: &Release, folder: &Path) -> Result<()> {
    let name = format!("toolbound-{}-{}", release.version, release.platform.name());
    let mut files = release.with_program()?;
    files.push(archive::Entry::from_workspace("README.md", "README.md")?);
    let files = archive::under(&name, files);
    match release.platform {
        Platform::WindowsX64 => archive::zip(&folder.join(format!("{name}.zip")), &files)?,
        _ => archive::tar(&folder.join(format!("{name}.tar.gz")), &files)?,
    }
    wheel::pack(release, folder)?;
    npm::pack(release, folder)
}

/// Removes other versions' files, and writes the checksums of the rest.
fn list(folder: &Path) -> Result<String> {
    let mut paths = fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let mut sums = String::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if [".tgz", "-"].iter().any(|next| name.contains(&format!("-{VERSION}{next}"))) {
            sums.extend(Sha256::digest(fs::read(path)?).iter().map(|byte| format!("{byte:02x}")));
            sums += &format!("  {name}\n");
        } else if name.starts_with("toolbound-") {
            fs::remove_file(path)?;
        }
    }
    fs::write(folder.join(SUMS), &sums)?;
    Ok(sums)
}

#[cfg(test)]
mod tests;
