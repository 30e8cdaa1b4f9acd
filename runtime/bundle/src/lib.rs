//! The format of a compiled Convoy program.
//!
//! A [`Bundle`] is a [`Manifest`] and the files that it names. On disk it is a zip archive.

mod archive;
mod file;
mod manifest;
mod prune;
mod unpack;
mod validate;

pub use file::write_whole;
pub use manifest::*;
pub use unpack::Archive;

use anyhow::{Context, Result};
use bytes::Bytes;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// A compiled program.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    /// Its buffers and steps.
    pub manifest: Manifest,
    /// Its code and constants, each under its [`hash`].
    pub files: BTreeMap<String, Bytes>,
}

impl Bundle {
    /// The code or constant with this hash.
    pub fn file(&self, hash: &str) -> Result<&Bytes> {
        self.files.get(hash).with_context(|| format!("the bundle has no file {hash:?}"))
    }
}

/// The name of a file with these contents: their SHA-256 in hexadecimal.
pub fn hash(contents: &[u8]) -> String {
    format!("{:x}", Sha256::digest(contents))
}
