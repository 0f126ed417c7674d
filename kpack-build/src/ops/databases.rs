//! Whether the libraries of a tree have their database files for a GPU.

use crate::binary::survey::Survey;
use crate::config::{Audience, Databases};
use crate::error::{At, Result};
use crate::fs::{Input, Kind, contains_any};
use crate::paths::{parent, portable};
use crate::report::text::joined;
use kpack_format::Processor;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// A library that cannot multiply matrices without Tensile's files. MIOpen is not among these,
/// because it is only slower without its own.
struct TensileLibrary {
    /// Its preset, which is also the name of its file and of its folder.
    preset: &'static str,
    title: &'static str,
    /// A function that every build of it has.
    function: &'static str,
}

const LIBRARIES: [TensileLibrary; 3] = [
    TensileLibrary {
        preset: "rocblas",
        title: "rocBLAS",
        function: "rocblas_create_handle",
    },
    TensileLibrary {
        preset: "hipblaslt",
        title: "hipBLASLt",
        function: "hipblasLtCreate",
    },
    TensileLibrary {
        preset: "hipsparselt",
        title: "hipSPARSELt",
        function: "hipsparseLtInit",
    },
];

/// How the name of the variable ends by which each of them can be given another folder.
const FOLDER_VARIABLE: &[u8] = b"_TENSILE_LIBPATH";

/// The database of one library.
struct Database {
    title: &'static str,
    /// The GPUs that it has files for. With none, it is absent.
    audiences: BTreeSet<Audience>,
}

/// The databases that a tree has or needs. Each is under the path in the tree of its folder, or of
/// its library if it is absent.
pub(super) struct InstalledDatabases(BTreeMap<PathBuf, Database>);

/// A database that has nothing for some GPU.
pub(super) struct Gap {
    pub path: PathBuf,
    pub cause: String,
}

impl InstalledDatabases {
    pub fn of(survey: &Survey) -> Result<Self> {
        let mut presets = Databases::default();
        presets.add_all_presets();
        let finder = presets.in_tree(std::iter::empty());
        let mut databases = BTreeMap::new();
        // A build tree has the files of any library in `Tensile/library`.
        let mut has_unknown_database = false;
        for input in &survey.inputs {
            let path = portable(&input.path);
            let Some(file) = finder.find(&path) else {
                has_unknown_database |= path.contains("/TensileLibrary") && path.contains("gfx");
                continue;
            };
            if let Some(library) = LIBRARIES
                .iter()
                .find(|library| file.preset == Some(library.preset))
                && let Some((above, _)) = path.rsplit_once("/library/")
            {
                let empty = Database {
                    title: library.title,
                    audiences: BTreeSet::new(),
                };
                let database = databases
                    .entry(format!("{above}/library").into())
                    .or_insert(empty);
                database.audiences.insert(file.audience);
            }
        }

        for library in &LIBRARIES {
            let has_files = databases
                .values()
                .any(|database| database.title == library.title);
            if has_files || has_unknown_database || !survey.is_folder {
                continue;
            }
            for input in &survey.inputs {
                if library.is(input) && library.needs_database_in_tree(input)? {
                    let absent = Database {
                        title: library.title,
                        audiences: BTreeSet::new(),
                    };
                    databases.insert(input.path.clone(), absent);
                }
            }
        }
        Ok(Self(databases))
    }

    pub fn gaps(&self, gpu: &Processor) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for (path, Database { title, audiences }) in &self.0 {
            let cause = if audiences.is_empty() {
                format!("the database of {title} is absent, so it has no files for {gpu}")
            } else if audiences.iter().any(|audience| audience.serves(gpu)) {
                continue;
            } else {
                let others = joined(audiences, " ");
                format!("the database of {title} has no files for {gpu}, only for {others}")
            };
            gaps.push(Gap {
                path: path.clone(),
                cause,
            });
        }
        gaps
    }
}

impl TensileLibrary {
    /// auditwheel and delvewheel add `-<hash>` to a library's name.
    fn is(&self, input: &Input) -> bool {
        let name = input
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let rest = name
            .trim_start_matches("lib")
            .strip_prefix(self.preset)
            .unwrap_or_default();
        let unversioned = rest.trim_end_matches(|last: char| last == '.' || last.is_ascii_digit());
        let is_shared_library = unversioned.ends_with(".so") || unversioned.ends_with(".dll");
        input.stat.kind == Kind::File && rest.starts_with(['.', '-']) && is_shared_library
    }

    fn needs_database_in_tree(&self, library: &Input) -> Result<bool> {
        // Nix links to a folder elsewhere.
        let folder = parent(&library.source).join(self.preset);
        if folder.is_symlink() || folder.join("library").is_symlink() {
            return Ok(false);
        }
        let file = library.open()?;
        let has = |text: &[u8]| contains_any(&file, &[text]).at(&library.source);
        let is_built_without_tensile = !has(FOLDER_VARIABLE)? && has(self.function.as_bytes())?;
        Ok(!is_built_without_tensile)
    }
}
