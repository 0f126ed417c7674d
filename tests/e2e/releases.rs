//! The ways in which a release of wheels could be installed without its kernels.

use crate::publishing::{LINUX, TARGETS, demo, installed, wheel};
use crate::support::synthetic::{bundle_for, code, library};
use crate::support::{Sandbox, assert_has};

const NEW_ENV: &str = "rm -rf env; /usr/bin/python3 -m venv --without-pip env";
const PIP: &str = "pip-newest --python env/bin/python";
const ALL_FAMILIES: &str = "1.0 cdna2 rdna3 rdna3_5\n";

fn released() -> Sandbox {
    let sandbox = Sandbox::new();
    demo(&sandbox, "1.0", LINUX, TARGETS);
    sandbox.shell("$KPACK wheel dist/*.whl --output split");
    sandbox
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_lowest_resolution_has_every_family_too() {
    let sandbox = released();
    for uv in ["uv", "uv-0.4"] {
        for resolution in ["highest", "lowest"] {
            for (requirement, expected) in [
                ("demo", ALL_FAMILIES),
                ("demo[device-gfx90a]", "1.0 cdna2\n"),
            ] {
                sandbox.shell(&format!(
                    "{NEW_ENV}; {uv} pip install --no-cache --python env/bin/python --no-index --find-links split \\
                    --resolution {resolution} '{requirement}'"
                ));
                assert_eq!(installed(&sandbox, "env"), expected, "{uv} {resolution}");
            }
        }
    }
}

/// Shell code that serves `split` as the index `$INDEX` on the loopback address, until the shell ends.
const SERVE: &str = r#"
    for file in split/*.whl; do
        project=$(basename $file | cut -d- -f1 | tr _ -); mkdir -p simple/$project; cp $file simple/$project
    done
    rm -f server.log; /usr/bin/python3 -u -m http.server --bind 127.0.0.1 0 >server.log 2>&1 &
    trap "kill $!" EXIT
    until grep -qs ' port ' server.log; do sleep 0.1; done
    INDEX=http://127.0.0.1:$(sed -n 's/.* port \([0-9]*\) .*/\1/p' server.log)/simple
    unset PIP_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX PDM_PYPI_URL
    export no_proxy=127.0.0.1 HOME=$PWD/home XDG_CACHE_HOME=$PWD/home VIRTUAL_ENV=$PWD/env UV_PROJECT_ENVIRONMENT=$PWD/env
    export PDM_CHECK_UPDATE=false POETRY_KEYRING_ENABLED=false
    cat >pyproject.toml <<END
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = []
[tool.uv]
index = [{ url = "$INDEX", default = true }]
[tool.poetry]
package-mode = false
source = [{ name = "local", url = "$INDEX", priority = "primary" }]
[tool.pdm]
distribution = false
source = [{ name = "pypi", url = "$INDEX", verify_ssl = false }]
END
"#;

#[test]
#[ignore = "needs tests/run.sh"]
fn in_a_locked_project_the_advised_command_adds_the_code() {
    for tool in ["uv", "poetry", "pdm"] {
        let sandbox = released();
        let add = |requirements: &str| {
            sandbox.shell(&format!("{NEW_ENV}; rm -f *.lock; {SERVE} set -f; for it in {requirements}; do {tool} add $it; done"));
            installed(&sandbox, "env")
        };
        assert_eq!(add("demo"), ALL_FAMILIES, "{tool}");
        assert_eq!(add("demo[device-gfx90a]"), "1.0 cdna2\n", "{tool}");
        // The plain name may leave the empty selector in the lock file.
        assert_has(
            &add("demo[device-gfx90a] demo demo[device-gfx1100]"),
            " rdna3",
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn verify_takes_a_whole_release() {
    let sandbox = Sandbox::new();
    for tags in ["cp311-cp311-linux_x86_64", "cp312-cp312-linux_x86_64"] {
        demo(&sandbox, "1.0", tags, TARGETS);
    }
    demo(&sandbox, "1.0", "py3-none-linux_aarch64", &["gfx942"]);
    demo(&sandbox, "1.0", "py3-none-macosx_11_0_arm64", &[]);
    assert_has(
        &sandbox.shell("$KPACK wheel dist/* -qo split; $KPACK verify split/*.whl"),
        "Checked 3 split binaries",
    );
    for (change, cause) in [
        (
            "rm *rdna3_5*",
            "x86_64.whl: it requires a wheel of demo-device-rdna3-5, which is missing",
        ),
        (
            "rm *cdna3*",
            "aarch64.whl: it requires a wheel of demo-device-cdna3, which is missing",
        ),
        ("rm demo_device-*.2-*", ".2-py3-none-any.whl is missing"),
        (
            "truncate -s 101M x; cat *cdna3* >>x; mv x *cdna3*",
            "and PyPI takes 104.9 MB",
        ),
    ] {
        let printed = sandbox.shell(&format!("rm -rf copy; cp -r split copy; cd copy; {change}; $KPACK verify *.whl 2>&1 || echo status $?"));
        assert_has(&printed, cause);
        assert_has(&printed, "status 1");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_later_run_reuses_no_name_for_other_bytes() {
    let sandbox = Sandbox::new();
    for (run, pythons) in [["cp310", "cp311"], ["cp312", "cp313"]]
        .into_iter()
        .enumerate()
    {
        for python in pythons {
            let members = [("demo/libx.so", library(&[bundle_for(TARGETS, run)]))];
            wheel(
                &sandbox,
                ["demo", "1.0", &format!("{python}-{python}-linux_x86_64")],
                "",
                &members,
            );
        }
        sandbox.shell(&format!(
            "SOURCE_DATE_EPOCH=170000000{run}0 $KPACK wheel dist/* --output run{run}; rm -r dist"
        ));
    }
    let (first, second) = (sandbox.snapshot("run0"), sandbox.snapshot("run1"));
    let common: Vec<_> = first
        .keys()
        .filter(|name| second.contains_key(*name))
        .collect();
    assert_eq!(common.len(), 3);
    for name in common {
        assert_eq!(first[name], second[name], "{name}");
    }
    sandbox.shell(&format!(
        "{NEW_ENV}; {PIP} install --no-index --find-links run0 --find-links run1 demo"
    ));
    assert_eq!(installed(&sandbox, "env"), ALL_FAMILIES);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn uninstalling_removes_neither_too_much_nor_too_little() {
    let sandbox = released();
    demo(&sandbox, "1.1", LINUX, TARGETS);
    sandbox.write(
        "renamed.toml",
        "[families]\ninstinct = ['gfx90a']\nrdna3 = ['gfx110*']\n'rdna3.5' = ['gfx115*']",
    );
    sandbox.shell(&format!(
        "$KPACK wheel dist/demo-1.1-* --output split --config renamed.toml; {NEW_ENV}
        for version in 1.0 1.1; do {PIP} install --no-index --find-links split \"demo[device-gfx90a]==$version\"; done
        {PIP} uninstall --yes demo-device-cdna2; $KPACK doctor env --gpu gfx90a; {PIP} uninstall --yes demo"
    ));
    assert_has(
        &sandbox.shell("env/bin/python -c 'import demo' 2>&1 || :"),
        "No module named 'demo'",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn device_wheels_have_the_licences_and_families_their_members_requirements() {
    let sandbox = Sandbox::new();
    let members = [
        (
            "demo/libx.so",
            library(&[bundle_for(&["gfx1100", "gfx1250", "gfx1251"], 0)]),
        ),
        ("demo/data", code(0, 300_000)),
        ("demo-1.0.dist-info/LICENSE.txt", b"old place".to_vec()),
        (
            "demo-1.0.dist-info/licenses/third/NOTICE",
            b"new place".to_vec(),
        ),
    ];
    let fields = "Provides-Extra: device-gfx1250\nRequires-Dist: rocm[device-gfx1250]; os_name == 'posix' and extra == 'device_gfx1250'\n";
    wheel(&sandbox, ["demo", "1.0", LINUX], fields, &members);
    let summary = sandbox.shell("$KPACK wheel dist/* --output split; twine check split/demo_*");
    assert_has(
        &summary,
        "  demo-device\n  demo-device-gfx12-5\n  demo-device-rdna3\n",
    );
    assert_has(&summary, "Note: PyPI refuses the tag");
    assert_has(
        &summary,
        "Note: the split hardly pays: an extra downloads at least 10",
    );

    let device = sandbox.shell(
        "unzip -p split/*rdna3* '*/METADATA' '*/licenses/LICENSE.txt' '*/licenses/third/NOTICE'",
    );
    for part in [
        "License-File: LICENSE.txt\nLicense-File: third/NOTICE\n",
        "old place",
        "new place",
    ] {
        assert_has(&device, part);
    }
    assert_eq!(
        sandbox.shell(
            "unzip -p split/demo-* '*/METADATA' | sed -n 's/^Requires-Dist: rocm.*posix. and //p'"
        ),
        "extra == 'device_gfx1250'\nextra == \"device-all\"\nextra == \"device-gfx12-5\"\n"
    );
}
