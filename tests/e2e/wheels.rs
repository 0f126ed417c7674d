//! `wheel`, and its adapter, as pip sees their output.

use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::wheels::{DEMO, assert_valid, members, with_installed, zip};
use crate::support::{Sandbox, assert_has, documented, oracle, run, text, tools};

const SPLIT: &str = "wheel dist/demo-1.0-py3-none-any.whl --output split";

fn simple() -> Sandbox {
    let sandbox = Sandbox::new();
    members(&sandbox, &["demo/libx.so"], &["gfx90a", "gfx1100"]);
    zip(&sandbox, "");
    sandbox
}

#[test]
#[ignore = "needs tests/run.sh"]
fn binaries_anywhere_find_their_code_once_installed() {
    let places = [
        ("demo/deep/a,b \"é\".so", "SITE/demo/deep/a,b \"é\".so"),
        ("demo.libs/libx-1a2b.so.1", "SITE/demo.libs/libx-1a2b.so.1"),
        ("top.so", "SITE/top.so"),
        ("demo-1.0.data/platlib/other/top.so", "SITE/other/top.so"),
        ("demo-1.0.data/scripts/tool", "env/bin/tool"),
        ("demo-1.0.data/data/lib/libdata.so", "env/lib/libdata.so"),
    ];
    let project = Project::new("sh");
    members(&project, &places.map(|it| it.0), &["gfx90a", "gfx1100"]);
    project.write(
        "fat/demo/__init__.py",
        "import os\ndef main(): os.execv(__path__[0] + '/run', ['run'])",
    );
    project.write("fat/demo/run", "#!/bin/sh\necho launched");
    project.write(
        "fat/demo-1.0.dist-info/entry_points.txt",
        "[console_scripts]\nlaunch = demo:main\n",
    );
    project.sh("chmod 755 fat/demo/run fat/top.so");
    zip(&project, "");
    project.sh(&format!(
        "/usr/bin/python3 -m venv manual; . manual/bin/activate; {}",
        documented("docs/wheels.md", "kpack-build wheel")
    ));
    let names = |files: Vec<String>| {
        Vec::from_iter(
            files
                .iter()
                .map(|it| it.split('-').next().unwrap().to_owned()),
        )
    };
    assert_eq!(
        names(project.files("split")),
        [
            "demo",
            "demo_device",
            "demo_device",
            "demo_device",
            "demo_device_cdna2",
            "demo_device_rdna3"
        ]
    );
    project.sh(&documented("docs/wheels.md", "kpack-build verify"));
    assert_valid(&project, "split");

    with_installed(&project, "split", "demo", |site| {
        for (member, installed) in places {
            oracle::assert_same_code(
                &project.path("fat").join(member),
                &project.path(installed.replace("SITE", site)),
            );
        }
        assert_eq!(
            project.sh("PYTHONDONTWRITEBYTECODE=1 env/bin/launch"),
            "launched\n"
        );
        assert_eq!(
            project.archives(format!("{site}/demo.libs/.kpack")).len(),
            8
        );
        project.sh(&format!(
            "test -x {site}/top.so; test -f {site}/demo_device_cdna2-1.0.dist-info/licenses/LICENSE"
        ));
        let metadata = text(&project.read(format!("{site}/demo-1.0.dist-info/METADATA")));
        assert!(
            metadata.ends_with("extra == \"device-rdna3\"\r\n\r\nName: in the body\r\n"),
            "{metadata}"
        );
    });
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_extra_brings_generic_code_and_family_files() {
    let sandbox = Sandbox::new();
    members(&sandbox, &["demo/native.so"], &["gfx90a", "gfx1100"]);
    sandbox.write(
        "fat/demo/generic.so",
        library(&[bundle_for(&["gfx11-generic"], 7)]),
    );
    for key in ["gfx11", "gfx90a", "gfx908"] {
        sandbox.write(format!("fat/demo/db/{key}.dat"), key);
    }
    zip(&sandbox, "");
    sandbox.write(
        "kpack.toml",
        "targets = ['gfx90a', 'gfx11*']\nfamilies.big = ['gfx1100']\nfamilies.small = ['gfx1151']\n[[databases]]\npattern = 'demo/db/{target}.dat'",
    );
    sandbox.ok(SPLIT);
    for (extra, gpu, files) in [
        ("big", "gfx1100", "gfx11.dat"),
        ("small", "gfx1151", "gfx11.dat"),
        ("gfx90a", "gfx90a", "gfx90a.dat"),
    ] {
        with_installed(
            &sandbox,
            "split",
            &format!("demo[device-{extra}]"),
            |site| {
                assert_eq!(sandbox.files(format!("{site}/demo/db")), [files]);
                sandbox.ok(&format!(
                    "verify {site}/demo --against fat/demo --targets {gpu}"
                ));
            },
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn output_is_reproducible_and_members_are_not_recompressed() {
    let sandbox = simple();
    sandbox.write(
        "fat/demo/words.txt",
        format!("{:?}", (0..9000).collect::<Vec<_>>()),
    );
    zip(&sandbox, "");
    sandbox.ok(SPLIT);
    let first = sandbox.snapshot("split");
    sandbox.ok(&format!("{SPLIT} --jobs 1"));
    assert_eq!(sandbox.snapshot("split"), first);
    let words = |folder: &str| {
        sandbox.shell(&format!(
            "unzip -v {folder}/{DEMO} | grep words | awk '{{print $3, $5, $6, $7}}'"
        ))
    };
    assert_eq!(words("split"), words("dist"));
    assert_has(
        &sandbox.shell("unzip -v split/*cdna2* | grep [.]kpack"),
        "Stored",
    );

    for (epoch, time) in [
        ("1700000000", "20231114.221320\n"),
        ("0", "19800101.000000\n"),
    ] {
        run(sandbox.kpack(SPLIT).env("SOURCE_DATE_EPOCH", epoch));
        assert_eq!(
            sandbox.shell(
                "for it in split/demo-* split/demo_device_*; do unzip -ZT $it; done | awk '/^-/ {print $7}' | sort -u"
            ),
            time
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn zip64() {
    let sandbox = simple();
    zip(
        &sandbox,
        "[wheel.writestr(f'demo/{n}', '') for n in range(66000)]",
    );
    sandbox.ok(SPLIT);
    let check = format!(
        "import zipfile; wheel = zipfile.ZipFile('split/{DEMO}'); print(len(wheel.namelist()), wheel.testzip())"
    );
    assert_eq!(
        run(sandbox.command("/usr/bin/python3").args(["-c", &check])),
        "66006 None\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn bad_wheels_are_refused_and_nothing_is_written() {
    let sandbox = simple();
    for (more, cause) in [
        (
            "wheel.writestr('../evil', '')",
            "\"../evil\" is not a plain path",
        ),
        ("wheel.writestr('/evil', '')", "not a plain path"),
        ("wheel.writestr('demo/./libx.so', '')", "not a plain path"),
        ("wheel.writestr('demo/libx.so', '')", "repeated"),
        ("wheel.writestr('b-1.dist-info/METADATA', '')", "it has 2"),
        (
            "wheel.writestr('x', ''); wheel.filelist[-1].file_size = 1 << 40",
            "bomb",
        ),
        (
            "wheel.writestr('x', ''); wheel.filelist[-1].header_offset = wheel.filelist[1].header_offset",
            "demo-1.0-py3-none-any.whl",
        ),
        (
            "wheel.writestr('x', 'x' * 99999); wheel.filelist[-1].file_size = 9",
            ".whl/x: ",
        ),
        (
            "wheel.writestr('x', 'x'); wheel.filelist[-1].CRC = 9",
            ".whl/x: ",
        ),
        (
            "wheel.writestr('demo/cut.so', open('fat/demo/libx.so', 'rb').read().replace(b'__\\3\\0', b'__\\xff\\xff'))",
            ".whl/demo/cut.so: ",
        ),
    ] {
        zip(&sandbox, more);
        assert_has(&sandbox.fails(SPLIT), cause);
        assert!(
            !sandbox.path("split").exists() || sandbox.snapshot("split").is_empty(),
            "{more}"
        );
    }
    sandbox.write(format!("dist/{DEMO}"), "<html>");
    assert_has(&sandbox.fails(SPLIT), "it is not a wheel");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn no_wheel_of_the_user_is_lost() {
    let sandbox = simple();
    assert_has(
        &sandbox.fails(&format!("wheel dist/{DEMO} --output dist/.")),
        "would replace it",
    );
    sandbox.copy("dist", "split");
    assert_has(&sandbox.fails(SPLIT), "--overwrite");
    assert_eq!(sandbox.snapshot("split"), sandbox.snapshot("dist"));
    sandbox.ok(&format!("{SPLIT} --overwrite"));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_dry_run_writes_no_wheel() {
    let sandbox = simple();
    assert_has(&sandbox.ok(&format!("{SPLIT} --dry-run")), "[device-cdna2]");
    assert!(!sandbox.path("split").exists());
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_wheel_is_split_only_by_its_command_and_only_once() {
    let sandbox = simple();
    assert_has(
        &sandbox.fails(&format!("pack dist/{DEMO} --output split")),
        "`kpack-build wheel`",
    );
    sandbox.ok(SPLIT);
    assert_has(
        &sandbox.fails(&format!("wheel split/{DEMO} --output twice")),
        "split already",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_rerun_removes_the_device_wheels_of_old_families() {
    let sandbox = simple();
    sandbox.ok(SPLIT);

    sandbox.write("kpack.toml", "families.big = ['gfx90a']");
    assert_has(
        &sandbox.ok(SPLIT),
        "demo_device_cdna2-1.0-py3-none-any.whl was left by an earlier run",
    );
    assert_eq!(sandbox.files("split").len(), 6);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_extra_of_the_users_own_does_not_make_a_wheel_ours() {
    let sandbox = simple();
    sandbox.shell("sed -i '2i Provides-Extra: device-all' fat/*/METADATA");
    zip(&sandbox, "");
    sandbox.copy("dist", "own");
    assert_has(
        &sandbox.fails(&format!("wheel dist/{DEMO} --output own")),
        "--overwrite",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_bundled_runtime_without_kpack_is_named() {
    let sandbox = simple();
    sandbox.write("fat/demo.libs/libamdhip64-1a2b.so.7", "with no loader");
    zip(&sandbox, "");
    assert_has(
        &sandbox.ok(&format!("{SPLIT} --assume-runtime")),
        ".whl/demo.libs/libamdhip64-1a2b.so.7 has no kpack loader",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_adapter_has_upstreams_names() {
    let project = Project::from_template("sh", "therock");
    members(
        &project,
        &["demo/lib/libx.so", "demo/libx.so", "outside.so"],
        &["gfx90a:xnack-", "gfx1201"],
    );
    project.write("fat/demo/lib/aotriton.images/amd-gfx120x/a.aks2", "images");
    zip(&project, "");
    let tool = "python3 src/split_python_wheels.py --device-package-prefix amd-demo-device --overlay-root demo/ --wheel-type torch-fat -j 2";
    let needs = "--device-requires-dist gone --device-requires-dist 'sdk-@GFXARCH@ == 7' common";
    project.sh(&format!(
        "{tool} --input dist/{DEMO} --output-dir split {needs}"
    ));
    project.sh(&format!("for twice in 1 2; do {tool} --input fat --output-dir folders --output-format directory {needs}; done"));
    assert_valid(&project, "split");
    project.sh("mkdir unzipped; for it in split/*.whl; do unzip -q $it -d unzipped/$(basename $it .whl); done; diff -r -x .kpack-record -x RECORD unzipped folders");

    let requirements = |name: &str| {
        project.sh(&format!(
            "grep -h ^Requires-Dist folders/{name}-1.0*/*/METADATA | cut -c16- | tr -d '\\r'"
        ))
    };
    assert_eq!(
        requirements("amd_demo_device_gfx90a"),
        "demo == 1.0\nsdk-gfx90a == 7\ncommon\n"
    );
    assert_eq!(
        requirements("amd_demo_device_gfx12_0"),
        "demo == 1.0\ncommon\n"
    );
    assert_has(
        &requirements("demo"),
        "amd-demo-device-gfx12-0 == 1.0; extra == \"device-gfx1201\"",
    );
    assert!(!requirements("demo").contains("\"device-gfx12-0\""));
    project.sh("mkdir site; for it in folders/*; do cp -a $it/. site; done; cmp fat/outside.so site/outside.so");
    assert_eq!(
        project.archives("site"),
        [
            "demo/.kpack/demo_gfx1201.kpack",
            "demo/.kpack/demo_gfx90a.kpack"
        ]
    );
    project.assert_same_code("site", "demo/lib/libx.so");
    project.assert_same_code("site", "demo/libx.so");
    assert_eq!(
        kpack_build::CodeFile::open(project.path("site/demo/lib/libx.so"))
            .unwrap()
            .marker()
            .unwrap()
            .kernel_name,
        "lib/libx.so"
    );

    for (flags, cause) in [
        ("--generate-variant-wheel", "not supported"),
        ("--databases nope", "nope"),
        ("--overlay-root gone", "under gone/"),
    ] {
        assert_has(
            &project.sh_fails(&format!("{tool} --input fat --output-dir other {flags}")),
            cause,
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_real_wheel() {
    let (sandbox, wheel) = (
        Sandbox::new(),
        tools::wheel("bitsandbytes==0.51.0", "win_amd64"),
    );
    sandbox.write(
        "kpack.toml",
        "families.rdna3 = ['gfx11*']\ntargets = ['gfx11*', 'gfx90a']",
    );
    sandbox.shell(&format!(
        "unzip -q {0} -d fat; $KPACK wheel {0} --output split --assume-runtime",
        wheel.display()
    ));
    assert_valid(&sandbox, "split");
    sandbox.shell(
        "pip-newest install --no-index --no-deps --no-compile --platform win_amd64 --target site split/*rdna3* split/bitsandbytes-*",
    );
    sandbox.ok("verify site/bitsandbytes --against fat/bitsandbytes --targets gfx11*");
    sandbox.fails("verify site/bitsandbytes --against fat/bitsandbytes");
}
