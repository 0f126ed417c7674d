use serde::de::DeserializeOwned;
use std::io::Read;

/// Reads one MessagePack map, and no byte beyond it. Serde alone would also take an array.
pub(crate) fn read<T: DeserializeOwned>(mut reader: impl Read) -> Result<T, String> {
    let first = crate::source::read_array::<1>(&mut reader).map_err(|error| error.to_string())?;
    if !matches!(first, [0x80..=0x8f | 0xde | 0xdf]) {
        return Err("it is not a MessagePack map".into());
    }
    let mut decoder = rmp_serde::Deserializer::new(first.chain(reader));
    decoder.set_max_depth(32);
    T::deserialize(&mut decoder).map_err(|error| error.to_string())
}
