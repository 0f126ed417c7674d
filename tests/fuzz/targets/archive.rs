#![no_main]

use kpack_build::kpack_format::archive::Archive;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(archive) = Archive::new(data) else {
        return;
    };
    for (.., entry) in archive
        .entries()
        .filter(|(.., entry)| entry.original_size < kpack_fuzz::LARGE)
    {
        let _ = archive.read(entry);
    }
});
