//! The tuning database.
#![no_main]

use convoy_runtime::tuning::Database;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let Ok(database) = Database::open(&file) else { return };
    let mut copy = Database::default();
    copy.merge(&database).unwrap();
    assert_eq!(copy.merge(&database).unwrap(), 0, "merging again adds nothing");
    assert_eq!(copy.contenders(), database.contenders());
});
