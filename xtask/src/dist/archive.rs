//! Archives whose bytes depend on their files alone: no time, no owner.

use std::fs::{self, File};
use std::io::{Cursor, Read as _, Write as _};
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use zip::write::SimpleFileOptions;

/// 1980-01-01, a zip file's earliest time.
const TIME: u64 = 315_532_800;

pub(super) struct Entry {
    pub(super) name: String,
    pub(super) bytes: Vec<u8>,
    pub(super) mode: u32,
}

impl Entry {
    pub(super) fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), bytes: bytes.into(), mode: 0o644 }
    }

    pub(super) fn from_workspace(name: &str, path: &str) -> Result<Self> {
        let bytes = fs::read(crate::workspace().join(path));
        Ok(Self::new(name, bytes.with_context(|| format!("cannot read {path}"))?))
    }

    pub(super) fn executable(self) -> Self {
        Self { mode: 0o755, ..self }
    }
}

pub(super) fn under(folder: &str, entries: Vec<Entry>) -> Vec<Entry> {
    entries.into_iter().map(|it| Entry { name: format!("{folder}/{}", it.name), ..it }).collect()
}

pub(super) fn tar(path: &Path, entries: &[Entry]) -> Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for Entry { name, bytes, mode } in entries {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(*mode);
        header.set_mtime(TIME);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, name, bytes.as_slice())?;
    }
    Ok(fs::write(path, archive.into_inner()?.finish()?)?)
}

pub(super) fn zip(path: &Path, entries: &[Entry]) -> Result<()> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for Entry { name, bytes, mode } in entries {
        let options = SimpleFileOptions::default().last_modified_time(zip::DateTime::default());
        archive.start_file(name, options.unix_permissions(*mode))?;
        archive.write_all(bytes)?;
    }
    Ok(fs::write(path, archive.finish()?.into_inner())?)
}

/// The first file in a zip or tar archive whose name ends so.
pub(super) fn read(path: &Path, ending: &str) -> Result<Vec<u8>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let missing = || format!("{} has no {ending}", path.display());
    let mut bytes = Vec::new();
    if path.extension().is_some_and(|it| it == "whl" || it == "zip") {
        let mut archive = zip::ZipArchive::new(file)?;
        let mut names = 0..archive.len();
        let index = names.find(|at| {
            archive.by_index(*at).is_ok_and(|it| it.name_raw().ends_with(ending.as_bytes()))
        });
        archive.by_index(index.with_context(missing)?)?.read_to_end(&mut bytes)?;
    } else {
        let mut archive = tar::Archive::new(GzDecoder::new(file));
        let mut entries = archive.entries()?.map_while(Result::ok);
        let entry = entries.find(|it| it.path_bytes().ends_with(ending.as_bytes()));
        entry.with_context(missing)?.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
