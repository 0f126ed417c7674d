#![no_main]

use kpack_build::Marker;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(marker) = Marker::read(data) {
        assert_eq!(Marker::read(marker.to_bytes().as_slice()).unwrap(), marker);
    }
});
