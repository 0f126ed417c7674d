#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| kpack_fuzz::bundles(b"__CLANG_OFFLOAD_BUNDLE__", data));
