//! Says which package to install. HIP itself would say only that there is no code for the GPU.

use kpack_format::Gpus;
use kpack_format::Marker;
use kpack_format::installed::Finder;
use kpack_wire::verdict::{State, Verdict, hint, judge};
use std::path::Path;

/// A line for each of the machine's GPUs whose code `binary` lacks, if some package has it.
pub(crate) fn line(marker: &Marker, binary: &Path) -> Option<Vec<u8>> {
    let Gpus::Known(gpus) = Gpus::detect() else {
        return None;
    };
    let installed = Finder::default().archives(marker, binary.parent()?);
    let state = |name: &[u8]| match installed.iter().any(|it| {
        it.processor()
            .is_some_and(|it| it == marker.label(&String::from_utf8_lossy(name)))
    }) {
        true => State::Whole,
        false => State::Absent,
    };
    let package = |name: &[u8]| marker.packages.get(str::from_utf8(name).ok()?);
    let mut lines = Vec::new();
    for gpu in &gpus {
        if let Verdict::Missing(processor) =
            judge(gpu.as_bytes(), |it| package(it).is_some(), state)
        {
            let advice = marker.advice(str::from_utf8(processor).ok()?)?;
            lines.extend(
                hint(
                    binary.as_os_str().as_encoded_bytes(),
                    gpu.as_bytes(),
                    advice.as_bytes(),
                )
                .concat(),
            );
        }
    }
    (!lines.is_empty()).then_some(lines)
}
