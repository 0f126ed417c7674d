#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| kpack_fuzz::binary(b"\x7fELF", data));
