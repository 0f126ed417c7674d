//! The wheels of a release, as pip and uv install them.

use crate::resolver::plug_in;
use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, code, library};
use crate::support::wheels::assert_valid;
use crate::support::{Sandbox, assert_has, documented};

pub const LINUX: &str = "py3-none-linux_x86_64";
pub const TARGETS: &[&str] = &["gfx90a", "gfx1100", "gfx1101", "gfx1151"];

/// Writes `dist/<name>-<version>-<tags>.whl`, with these further `fields` and `members`.
pub fn wheel(
    sandbox: &Sandbox,
    [name, version, tags]: [&str; 3],
    fields: &str,
    members: &[(&str, Vec<u8>)],
) {
    let info = format!("members/{name}-{version}.dist-info");
    sandbox.write(
        format!("{info}/METADATA"),
        format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}"),
    );
    sandbox.write(
        format!("{info}/WHEEL"),
        format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n"),
    );
    sandbox.write(format!("{info}/RECORD"), "");
    members
        .iter()
        .for_each(|(path, bytes)| drop(sandbox.write(format!("members/{path}"), bytes)));
    sandbox.shell(&format!("mkdir -p dist; cd members; /usr/bin/python3 -m zipfile -c ../dist/{name}-{version}-{tags}.whl *; cd ..; rm -r members"));
}

pub fn demo(sandbox: &Sandbox, version: &str, tags: &str, targets: &[&str]) {
    let members = [
        (
            "demo/libx.so",
            library(&[bundle_for(targets, version.len())]),
        ),
        ("demo/__init__.py", Vec::new()),
    ];
    let fields = "Author: The demo maintainers\nProject-URL: Source, https://example.org/demo\n";
    wheel(
        sandbox,
        ["demo", version, tags],
        fields,
        &members[usize::from(targets.is_empty())..],
    );
}

/// Verifies the environment `env`, and returns its version of `demo` and its families.
pub fn installed(sandbox: &Sandbox, env: &str) -> String {
    sandbox.shell(&format!(
        "cd {env}/lib/python*/site-packages; $KPACK verify -q .; echo $(ls -d demo-* demo_device_* | sed 's/^demo-\\(.*\\).dist-info/\\1/; s/demo_device_//; s/-.*//')"
    ))
}

#[test]
#[ignore = "needs tests/run.sh"]
fn every_way_to_install_gives_working_code() {
    let sandbox = Sandbox::new();
    for version in ["1.0", "1.0.1"] {
        demo(&sandbox, version, LINUX, TARGETS);
        sandbox.shell(&format!(
            "$KPACK wheel dist/demo-{version}-*.whl --output split"
        ));
    }
    wheel(
        &sandbox,
        ["user", "1", "py3-none-any"],
        "Requires-Dist: demo\n",
        &[],
    );
    sandbox.shell("cp dist/user-* split");
    let all = "cdna2 rdna3 rdna3_5";
    let cases = [
        ("demo", "1.0.1", all),
        ("demo==1.0", "1.0", all),
        ("demo[device-gfx1101]", "1.0.1", "rdna3"),
        ("demo[device-rdna3-5]", "1.0.1", "rdna3_5"),
        ("demo[device-gfx1l00]", "1.0.1", all),
        ("user", "1.0.1", all),
        ("user demo[device-gfx90a]", "1.0.1", "cdna2"),
        ("demo[device-gfx90a]==1.0; -U demo", "1.0.1", all),
        (
            "demo[device-gfx90a]==1.0; -U demo[device-gfx90a]",
            "1.0.1",
            "cdna2",
        ),
    ];
    for installer in [
        "pip-newest --python env/bin/python install --no-compile",
        "uv pip install --no-cache --python env/bin/python",
    ] {
        for (steps, version, families) in cases {
            let steps = steps
                .split("; ")
                .map(|it| format!("{installer} --no-index --find-links split {it}\n"));
            sandbox.shell(&format!(
                "set -f; rm -rf env; /usr/bin/python3 -m venv --without-pip env\n{}",
                String::from_iter(steps)
            ));
            assert_eq!(
                installed(&sandbox, "env"),
                format!("{version} {families}\n"),
                "{installer}"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn uv_locks_a_release_for_several_platforms() {
    let sandbox = Sandbox::new();
    demo(&sandbox, "1.0", LINUX, TARGETS);
    demo(&sandbox, "1.0", "py3-none-macosx_11_0_arm64", &[]);
    demo(&sandbox, "1.0", "py3-none-linux_aarch64", &["gfx942"]);
    sandbox.shell("$KPACK wheel dist/*.whl --output split");
    assert_valid(&sandbox, "split");
    assert_eq!(
        sandbox.shell(
            "for it in split/demo-*; do unzip -p $it '*/METADATA' | cksum; done | uniq | wc -l"
        ),
        "1\n"
    );
    assert_has(
        &sandbox.shell("unzip -p split/*cdna2* '*/METADATA'"),
        "Author: The demo maintainers\nProject-URL: Source,",
    );

    let uv = "--no-cache --python /usr/bin/python3 --no-index --find-links split";
    sandbox.write("pyproject.toml", documented("docs/wheels.md", "[tool.uv]"));
    sandbox.shell(&format!("uv lock {uv}"));
    for (flag, families) in [
        ("", "cdna2 rdna3 rdna3_5"),
        ("--no-default-groups --group small", "cdna2"),
    ] {
        sandbox.shell(&format!("uv sync --frozen {uv} {flag}"));
        assert_eq!(
            installed(&sandbox, ".venv"),
            format!("1.0 {families}\n"),
            "{flag}"
        );
    }
    for (platform, expected) in [
        ("aarch64-apple-darwin", "0\n"),
        ("aarch64-unknown-linux-gnu", "1\n"),
    ] {
        let compile = format!(
            "echo demo | uv pip compile {uv} --python-platform {platform} - >locked; grep -c ^demo-device- locked || :"
        );
        assert_eq!(sandbox.shell(&compile), expected);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn device_wheels_are_shared_only_where_that_is_sound() {
    let devices = |wheels: &[(&str, &[&str])]| {
        let sandbox = Sandbox::new();
        wheels
            .iter()
            .for_each(|(tags, targets)| demo(&sandbox, "1.0", tags, targets));
        sandbox.shell("$KPACK wheel dist/*.whl -qo split; cd split; for it in *cdna2*; do echo ${it#*1.0-} $(unzip -l $it | grep -c 'kpack$'); done")
    };
    let (old, new, one) = (
        "cp311-cp311-linux_x86_64",
        "cp312-cp312-linux_x86_64",
        &["gfx90a"][..],
    );
    assert_eq!(
        devices(&[(old, one), (new, one)]),
        "cp311.cp312-cp311.cp312-linux_x86_64.whl 1\n"
    );
    assert_eq!(
        devices(&[(old, one), (new, TARGETS)]),
        format!("{old}.whl 1\n{new}.whl 1\n")
    );
    assert_eq!(
        devices(&[(old, one), ("cp311-cp311-musllinux_1_2_x86_64", &[])]),
        format!("{old}.whl 1\ncp311-cp311-musllinux_1_2_x86_64.whl 0\n")
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_variant_keeps_its_label_and_releases_do_not_mix() {
    let sandbox = Sandbox::new();
    demo(&sandbox, "1.0", "py3-none-linux_x86_64-rocm7", TARGETS);
    assert_has(
        &sandbox.shell("$KPACK wheel dist/* -o split"),
        "before the host's:\n  demo-device\n  demo-device-cdna2\n",
    );
    let file = sandbox
        .shell("unzip -p split/demo_device_cdna2-1.0-py3-none-linux_x86_64-rocm7.whl '*/WHEEL'");
    assert!(
        file.ends_with("false\nTag: py3-none-linux_x86_64\n"),
        "{file}"
    );
    demo(&sandbox, "2.0", LINUX, TARGETS);
    assert_has(
        &sandbox.shell("! $KPACK wheel dist/* -o split 2>&1"),
        "Split one release at a time",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_other_commands_take_wheels() {
    let sandbox = Sandbox::new();
    let binary = library(&[bundle_for(TARGETS, 0)]);
    wheel(
        &sandbox,
        ["demo", "1.0", LINUX],
        "",
        &[("demo/libx.so", binary), ("demo/data", code(0, 99))],
    );
    let (fat, host) = (
        format!("dist/demo-1.0-{LINUX}.whl"),
        format!("split/demo-1.0-{LINUX}.whl"),
    );
    sandbox.ok(&format!("wheel {fat} -o split"));
    assert_eq!(
        sandbox.json(&format!("inspect {fat}"))["targets"]["gfx1151"]["bytes"],
        5000
    );
    assert_has(&sandbox.ok(&format!("init {fat} -o -")), "\"rdna3.5\" = ");
    sandbox.shell(&format!(
        "$KPACK verify {host} --against {fat}; $KPACK doctor {host} --gpu gfx90a; rm split/*cdna2*"
    ));
    assert_has(
        &sandbox.fails(&format!("verify {host} --against {fat}")),
        &format!("{host}/demo/libx.so: wrapper 0 finds no code on gfx90a"),
    );
    assert_has(
        &sandbox.shell(&format!("! $KPACK doctor {host} --gpu gfx90a")),
        "run: pip install 'demo[device-gfx90a]'",
    );

    sandbox.shell(&format!("$KPACK prune {fat} --targets gfx1151 -o small; $KPACK verify small/*.whl --against {fat} --targets gfx1151"));
    sandbox.shell(&format!("wheel unpack -d unpacked small/*.whl; $KPACK prune {fat} --targets gfx1151 --in-place; cmp {fat} small/*.whl"));
    assert_eq!(
        sandbox.json(&format!("inspect {fat}"))["targets"]
            .as_object()
            .unwrap()
            .len(),
        1
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_large_member_is_deflated_in_pieces() {
    let sandbox = Sandbox::new();
    sandbox.write("data", code(0, 5 << 20));
    sandbox.write("data.s", ".section .rodata\n.incbin \"data\"");
    let binary = crate::support::tools::handmade(
        &sandbox,
        "libx.so",
        &bundle_for(&["gfx90a"], 0),
        "-shared -fPIC data.s",
    );
    wheel(
        &sandbox,
        ["demo", "1.0", LINUX],
        "",
        &[("demo/libx.so", sandbox.read(binary))],
    );
    sandbox.shell("$KPACK wheel dist/* -o split -j 3; $KPACK wheel dist/* -o serial -j 1; unzip -t split/demo-*; wheel unpack -d unpacked split/demo-*");
    assert_eq!(sandbox.snapshot("split"), sandbox.snapshot("serial"));
    assert!(sandbox.read(format!("split/demo-1.0-{LINUX}.whl")).len() < 4 << 20);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn scikit_build_core_from_source_to_install() {
    let project = Project::from_template("cmake", "python-wheel");
    project.sh(
        "/usr/bin/python3 -m venv tool; tool/bin/pip install -q scikit-build-core auditwheel
        CXX=hipcc CMAKE_ARGS=\"-DCMAKE_MODULE_PATH=$MODULES -DAMDGPU_TARGETS=gfx90a\" tool/bin/pip wheel --no-build-isolation ./src -w built
        mkdir path; ln -s $(command -v patchelf-newest) path/patchelf
        PATH=$PWD/path:$PATH tool/bin/auditwheel repair --exclude 'libamdhip64.so.*' -w dist built/*.whl
        kpack-build wheel dist/*.whl --output split
        tool/bin/pip install --no-index --find-links split 'saxpy[device-gfx90a]'; kpack-build verify tool/lib/*/site-packages/saxpy",
    );
    assert!(!project.sh("unzip -l split/saxpy-*").contains(".kpack\n"));
    let import =
        "ROCM_KPACK_SYSROOT=machine tool/bin/python -c 'import saxpy; saxpy.saxpy(1, 0, 0, 0)'";
    plug_in(&project, &[90010]);
    assert_eq!(project.sh(import), "");
    plug_in(&project, &[100300]);
    assert_has(
        &project.sh(import),
        "for gfx1030; run: pip install 'saxpy[device-gfx1030]' (or uv add, poetry add, pdm add)\n",
    );
}
