//! Bundles, and their manifests alone: inside an archive, checksums keep a changed manifest from being read.
#![no_main]

use convoy_bundle::Bundle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(manifest) = serde_json::from_slice(bytes) else { return drop(Bundle::from_bytes(bytes)) };
    // Whatever looks like a hash gets a file.
    let text = String::from_utf8_lossy(bytes);
    let hashes = text.split('"').filter(|word| word.len() == 64);
    let files = hashes.map(|hash| (hash.to_owned(), (&[0u8; 1 << 16][..]).into())).collect();
    let mut bundle = Bundle { manifest, files };
    if bundle.validate().is_ok() {
        bundle.drop_unused_files();
        bundle.validate().expect("only unused files are dropped");
    }
});
