//! A bundle as a zip archive: `manifest.json`, and `files/HASH` for each file.

use crate::{Bundle, Manifest, VERSION, hash, write_whole};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::Path;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const MANIFEST: &str = "manifest.json";
const FOLDER: &str = "files/";

/// The most that an archive may unpack to, beyond its own size.
const MAX_GROWTH: u64 = 4 << 30;

impl Bundle {
    /// Reads and validates the bundle in a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::from_bytes(&bytes).with_context(|| path.display().to_string())
    }

    /// Writes the bundle to a file, whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        write_whole(path, self.to_bytes()?)
    }

    /// Unpacks and validates an archive.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).context("this is not a Convoy bundle")?;
        ensure!(
            archive.index_for_name(MANIFEST).is_some(),
            "this is not a Convoy bundle: it has no {MANIFEST}"
        );
        let names: Vec<_> = archive.file_names().map(str::to_owned).collect();
        let mut room = bytes.len() as u64 + MAX_GROWTH;
        let mut unpack = |name: &str| -> Result<Vec<u8>> {
            let entry = archive.by_name(name)?;
            let size = entry.size();
            room = room.checked_sub(size).context("the archive grows by more than 4 GiB when unpacked")?;
            let mut contents = Vec::new();
            // Reading past the end is what makes `zip` verify the checksum.
            entry.take(size + 1).read_to_end(&mut contents)?;
            ensure!(contents.len() as u64 == size, "it is not of its declared size");
            Ok(contents)
        };

        let manifest = parse(&unpack(MANIFEST).with_context(|| format!("cannot unpack {MANIFEST}"))?)?;
        let mut files = BTreeMap::new();
        for name in &names {
            let Some(expected) = name.strip_prefix(FOLDER).filter(|rest| !rest.is_empty()) else { continue };
            let contents = unpack(name).with_context(|| format!("cannot unpack {name:?}"))?;
            ensure!(hash(&contents) == expected, "{name:?} is damaged: its checksum differs from its name");
            files.insert(expected.to_owned(), contents.into());
        }
        let bundle = Self { manifest, files };
        bundle.validate()?;
        Ok(bundle)
    }

    /// Packs the archive. Equal bundles give equal bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().last_modified_time(zip::DateTime::default());
        archive.start_file(MANIFEST, options)?;
        archive.write_all(&serde_json::to_vec_pretty(&self.manifest)?)?;
        for (hash, contents) in &self.files {
            // Weights hardly compress, and deflating them would take longer than compiling does.
            let stored = options
                .compression_method(CompressionMethod::Stored)
                .large_file(contents.len() >= u32::MAX as usize);
            archive.start_file(format!("{FOLDER}{hash}"), stored)?;
            archive.write_all(contents)?;
        }
        Ok(archive.finish()?.into_inner())
    }
}

/// Reads the version first, since a newer manifest may not parse as this one.
fn parse(json: &[u8]) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let malformed = || format!("{MANIFEST} is malformed");
    let Versioned { version } = serde_json::from_slice(json).with_context(malformed)?;
    ensure!(
        version <= VERSION,
        "the bundle has format version {version}, and this Convoy reads up to {VERSION}: upgrade it or compile again"
    );
    serde_json::from_slice(json).with_context(malformed)
}
