//! Reading a zip archive that may lie about its sizes.

use anyhow::{Context, Result, ensure};
use convoy_semantics::memory::could_hold;
use std::io::{Cursor, Read};
use zip::ZipArchive;

/// The most that an archive may unpack to, beyond its own size.
const MAX_GROWTH: u64 = 4 << 30;

/// A zip archive whose declared sizes are within the limits.
pub struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    /// Reads the archive's directory, and unpacks nothing.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let (mut archive, mut total) = (ZipArchive::new(Cursor::new(bytes))?, 0u64);
        for index in 0..archive.len() {
            total = total.saturating_add(archive.by_index_raw(index)?.size());
        }
        ensure!(
            total <= bytes.len() as u64 + MAX_GROWTH,
            "the archive grows by more than 4 GiB when unpacked"
        );
        ensure!(could_hold(total as usize), "there is not enough memory to unpack {total} bytes");
        Ok(Self(archive))
    }

    /// The names of its entries, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.file_names().map(str::to_owned).collect()
    }

    /// An entry's contents, which have the declared size and checksum.
    pub fn unpack(&mut self, name: &str) -> Result<Vec<u8>> {
        let entry = self.0.by_name(name)?;
        let (size, mut contents) = (entry.size(), Vec::new());
        let room = contents.try_reserve_exact(size as usize);
        room.ok().with_context(|| format!("there is no memory for its {size} bytes"))?;
        // Reading past the end is what makes `zip` verify the checksum.
        entry.take(size + 1).read_to_end(&mut contents)?;
        ensure!(contents.len() as u64 == size, "it is not of its declared size");
        Ok(contents)
    }
}
