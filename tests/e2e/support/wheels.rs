//! Wheels, made and read by Python's own tools.

use super::Sandbox;
use super::synthetic::{bundle_for, library};

pub const DEMO: &str = "demo-1.0-py3-none-any.whl";

/// Writes the members of a wheel into `fat`. Each of `binaries` has code for `targets`.
pub fn members(sandbox: &Sandbox, binaries: &[&str], targets: &[&str]) {
    for (seed, binary) in binaries.iter().enumerate() {
        sandbox.write(
            format!("fat/{binary}"),
            library(&[bundle_for(targets, seed * 10)]),
        );
    }
    let metadata = "Metadata-Version: 1.1\r\nName: demo\r\nVersion: 1.0\r\nLicense: MIT\r\n  and more\r\n\r\nName: in the body\r\n";
    sandbox.write("fat/demo-1.0.dist-info/METADATA", metadata);
    sandbox.write(
        "fat/demo-1.0.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    sandbox.write("fat/demo-1.0.dist-info/RECORD", "wrong,sha256=0,0\n");
    sandbox.write("fat/demo-1.0.dist-info/LICENSE", "MIT");
}

/// Zips `fat` into `dist`. `more` is Python that may add to the open `wheel`.
pub fn zip(sandbox: &Sandbox, more: &str) {
    let script = format!(
        "import pathlib, zipfile
with zipfile.ZipFile('dist/{DEMO}', 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
    for path in sorted(pathlib.Path('fat').rglob('*')): wheel.write(path, path.relative_to('fat'))
    {more}"
    );
    sandbox.write("make.py", script);
    sandbox.shell("mkdir -p dist; /usr/bin/python3 -W ignore make.py");
}

/// Has `wheel` check the RECORD of each wheel in `folder`, and twine its metadata.
pub fn assert_valid(sandbox: &Sandbox, folder: &str) {
    sandbox.shell(&format!(
        "twine check {folder}/*.whl; for it in {folder}/*.whl; do wheel unpack -d unpacked $it; rm -r unpacked; done"
    ));
}

/// Installs `requirement` from `folder` into the new environment `env`, runs `check` with its
/// site-packages, and sees that uninstalling leaves nothing. Returns what was installed.
pub fn with_installed(
    sandbox: &Sandbox,
    folder: &str,
    requirement: &str,
    check: impl FnOnce(&str),
) -> Vec<String> {
    sandbox.shell("rm -rf env; /usr/bin/python3 -m venv --without-pip env");
    let before = sandbox.snapshot("env");
    let pip = "pip-newest --python env/bin/python --disable-pip-version-check";
    sandbox.shell(&format!(
        "{pip} install --no-index --no-compile --find-links {folder} '{requirement}'"
    ));
    let site = sandbox.shell("echo env/lib/python*/site-packages");
    let names = sandbox.shell(&format!(
        "cd {}; ls -d *.dist-info | cut -d- -f1",
        site.trim()
    ));
    check(site.trim());
    sandbox.shell(&format!(
        "{pip} uninstall --yes {}",
        names.replace('\n', " ")
    ));
    let left: Vec<_> = sandbox
        .snapshot("env")
        .into_keys()
        .filter(|it| !before.contains_key(it))
        .collect();
    assert!(left.is_empty(), "{left:?}");
    names.lines().map(str::to_owned).collect()
}
