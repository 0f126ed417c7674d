//! The hooks in the selector, which make PyInstaller take the device wheels' files along.

use super::data_folder::place_of;
use super::metadata::{escape, normalize};
use super::release::Release;
use std::collections::{BTreeSet, HashSet};

/// The files of the `selector`'s package of hooks, by name, and the text of its `entry_points.txt`.
pub(super) fn hooks(release: &Release<'_>, selector: &str) -> (Vec<(String, String)>, String) {
    let package = format!("_{}_pyinstaller", escape(selector));
    let mut wheels = normalize(&release.wheels[0].distribution.name) + "\n";
    for device in release.devices.keys() {
        wheels += &(release.device_name(device) + "\n");
    }
    let mut files = Vec::new();
    let mut add = |name: &str, text: &str| files.push((format!("{package}/{name}"), text.into()));
    add("__init__.py", include_str!("package.py"));
    add("wheels.txt", &wheels);
    add("hook-os.py", include_str!("always.py"));
    add(&format!("hook-{package}.py"), include_str!("collect.py"));
    for module in outermost_modules(release) {
        let name = format!("pre_find_module_path/hook-{module}.py");
        add(&name, include_str!("on_import.py"));
    }
    let entry_points = format!(
        "[pyinstaller40]\nhook-dirs = {package}:hook_dirs\n\n\
         [kpack_build.is_required]\nhost = {package}:is_required\n"
    );
    (files, entry_points)
}

/// The modules of which an application imports at least one to use the release.
fn outermost_modules(release: &Release<'_>) -> BTreeSet<String> {
    let mut paths = HashSet::new();
    for member in release.wheels.iter().flat_map(|it| &it.source.members) {
        match place_of(&member.name) {
            None => paths.insert(member.name.as_str()),
            Some(("purelib" | "platlib", rest)) => paths.insert(rest),
            Some(_) => continue,
        };
    }
    let modules = paths.iter().map(|path| outermost_module(path, &paths));
    modules.flatten().collect()
}

/// The outermost regular package around the module at `path`, or else that module. A namespace package does not
/// count, since other distributions share it.
fn outermost_module(path: &str, paths: &HashSet<&str>) -> Option<String> {
    let (_, extension) = path.rsplit_once('.')?;
    if !["py", "so", "pyd"].contains(&extension) {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        parts.push(part);
        if paths.contains(format!("{}/__init__.py", parts.join("/")).as_str()) {
            return dotted(&parts);
        }
    }
    let (module, _suffixes) = parts.pop()?.split_once('.')?;
    parts.push(module);
    dotted(&parts)
}

/// The name that imports `parts`, if there is one.
fn dotted(parts: &[&str]) -> Option<String> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_name = |part: &&str| !part.is_empty() && part.chars().all(is_in_name);
    parts.iter().all(is_name).then(|| parts.join("."))
}
