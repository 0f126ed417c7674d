//! The keys of the MessagePack maps, for their readers here and their writers in `kpack-format`.
//! `docs/formats.md` describes the values.
#![expect(missing_docs, reason = "each constant is named for its key")]

/// The keys of a marker.
pub mod marker {
    pub const SEARCH_PATHS: &str = "kpack_search_paths";
    pub const KERNEL_NAME: &str = "kernel_name";
    pub const PACKAGES: &str = "kpack_packages";
    pub const IDENTITY: &str = "kpack_identity";
    pub const SHARED: &str = "kpack_shared";
    pub const DEBUG_PATHS: &str = "kpack_debug_paths";
    pub const WHEEL: &str = "kpack_wheel";
    pub const PACKAGE_PREFIX: &str = "kpack_package_prefix";
}

/// The keys of a table of contents.
pub mod toc {
    pub const FORMAT_VERSION: &str = "format_version";
    pub const GROUP_NAME: &str = "group_name";
    pub const GFX_ARCH_FAMILY: &str = "gfx_arch_family";
    pub const GFX_ARCHES: &str = "gfx_arches";
    pub const TOC: &str = "toc";
    pub const COMPRESSION_SCHEME: &str = "compression_scheme";
    pub const BLOBS: &str = "blobs";
    pub const BUNDLE_HEADERS: &str = "bundle_headers";
    pub const ZSTD_OFFSET: &str = "zstd_offset";
    pub const ZSTD_SIZE: &str = "zstd_size";
    pub use super::blob::XXH3_128;
}

/// The keys of an entry in a table of contents.
pub mod entry {
    pub const TYPE: &str = "type";
    pub const ORDINAL: &str = "ordinal";
    pub const ORIGINAL_SIZE: &str = "original_size";
    pub const METADATA: &str = "metadata";
    pub const FRAME_OFFSET: &str = "frame_offset";
    pub const FRAME_SIZE: &str = "frame_size";
    pub const DEBUG_SIZE: &str = "debug_size";
}

/// The key of an entry's metadata.
pub mod metadata {
    pub const TARGET: &str = "target";
}

/// The keys of a blob, and of a bundle's header.
pub mod blob {
    pub const OFFSET: &str = "offset";
    pub const SIZE: &str = "size";
    pub const XXH3_128: &str = "xxh3_128";
    pub const ZSTD: &str = "zstd";
    pub const PREFIX_STRINGS: &str = "prefix_strings";
}

/// The keys of a blob's `prefix_strings`.
pub mod prefix_strings {
    pub const RANGES: &str = "ranges";
    pub use super::blob::XXH3_128;
}
