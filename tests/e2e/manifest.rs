//! `kpack.toml`, and the flags that override it.

use crate::support::synthetic::{bundle_for, library};
use crate::support::{LIBRARY, Sandbox, assert_has, oracle, outcome};

const CLEAN: &str = r#"targets = ["gfx9*", "gfx110X-all"]
exclude = ["bin/**"]

[archive]
dir = "share/gpu"
level = 5

[families]
rdna3 = ["gfx110X-all"]
instinct = ["gfx90a", "gfx94*"]
"#;

#[test]
fn it_reads_the_same_however_it_is_saved() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", CLEAN);
    let clean = sandbox.json("split fat --output out --dry-run");
    assert_eq!(outcome(&clean, "bin/sample")["reason"], "excluded");
    assert!(
        clean["archives"][0]["path"]
            .as_str()
            .unwrap()
            .starts_with("share/gpu/")
    );
    let variants = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN
            .replace("gfx", "GFX")
            .replace("90a", "90A")
            .replace("-all", "-ALL")
            .replace("rdna", "RDNA"),
        CLEAN.replace("\"gfx90a\"", "' gfx90a '"),
        CLEAN
            .replace("\"bin/**\"", "'./bin/'")
            .replace("\"share/gpu\"", r"'.\share\gpu\'"),
        CLEAN.replace("bin/**", "/bin"),
    ];
    for variant in variants {
        sandbox.write("kpack.toml", &variant);
        assert_eq!(
            sandbox.json("split fat --output out --dry-run"),
            clean,
            "{variant:?}"
        );
    }
}

#[test]
fn errors_point_at_the_line() {
    let cases = [
        (
            "\ntragets = []",
            "2:1: unknown key `tragets`; did you mean `targets`?",
        ),
        (
            "[archive]\nlvl = 3",
            "2:1: unknown key `lvl`; did you mean `level`?",
        ),
        (
            "[archive]\r\ncompression = 'zst'",
            "2:15: unknown value `zst`; did you mean `zstd`?",
        ),
        ("[archive]\nlevel = 99", "2:9: the level must be from"),
        (
            "[archive]\ndir = '/opt'",
            "2:7: the archive folder \"/opt\" must be a path inside the tree",
        ),
        (
            "[archive]\ntargets = ['gfx90a']",
            "2:1: `targets` must come before the first [table]",
        ),
        (
            "[families]\nexclude = ['bin']",
            "2:1: `exclude` must come before the first [table]",
        ),
        (
            "targets = 'gfx90a'",
            "1:11: invalid type: string \"gfx90a\", expected a list",
        ),
        ("targets = []", "1:11: `targets` is empty"),
        (
            "targets = [\n 'gxf90a']",
            "2:2: \"gxf90a\" is not a GPU target or family; did you mean `gfx90a`?",
        ),
        (
            "targets = ['gfx94X-gpu']",
            "1:12: \"gfx94x-gpu\" is not a GPU target or family",
        ),
        (
            "targets = ['gfx90a;gfx942']",
            "1:12: \"gfx90a;gfx942\" is not one target",
        ),
        (
            "targets = ['gfx90a:xnack']",
            "1:12: \"gfx90a:xnack\" is not a target ID",
        ),
        (
            "targets = ['gfx90a-xnack-']",
            "1:12: \"gfx90a-xnack-\" is not a target; a feature follows a colon",
        ),
        (
            "families.x1 = ['gxf11*']",
            "1:16: \"gxf11*\" is not a GPU target or family",
        ),
        ("exclude = ['a[']", "1:12: error parsing glob"),
        (
            "[families]\nz9 = ['gfx9*']\nmi = ['gfx942']",
            "3:7: gfx942 is in two families, `mi` and `z9`",
        ),
        (
            "[families]\nhost = ['gfx942']",
            "2:1: the package name `host` is reserved",
        ),
        (
            "[families]\nmy_gpus = ['gfx942']",
            "2:1: the package name \"my_gpus\" must suit deb, rpm and wheels",
        ),
        ("[families]\nmi = []", "2:1: the family `mi` is empty"),
        (
            "[families]\nmi = ['gfx942:xnack+']",
            "2:7: `gfx942:xnack+` has features",
        ),
        ("\n\n[archive", "3:"),
    ];
    let sandbox = Sandbox::with_sample();
    for (manifest, expected) in cases {
        sandbox.write("kpack.toml", manifest);
        let error = sandbox.fails("pack fat --output out");
        assert_has(&error, &format!("error: kpack.toml:{expected}"));
        assert_eq!(error.lines().count(), 1);
    }
    sandbox.write("kpack.toml", b"\xff\xfet\0");
    assert_has(
        &sandbox.fails("pack fat --output out"),
        "kpack.toml: the file is not UTF-8",
    );
    assert_has(
        &sandbox.fails("pack fat --output out --config gone.toml"),
        "gone.toml: No such file",
    );
}

fn processors(sandbox: &Sandbox, tree: &str) -> Vec<String> {
    let names = sandbox
        .archives(tree)
        .into_iter()
        .filter(|it| it.contains("/lib"));
    names
        .map(|it| it.rsplit('_').next().unwrap().replace(".kpack", ""))
        .collect()
}

#[test]
fn targets_keep_the_generic_code_that_serves_them() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", "targets = ['gfx110*']");
    let report = sandbox.json("pack fat --output packed");
    assert_eq!(
        processors(&sandbox, "packed"),
        ["gfx11-generic", "gfx1100", "gfx1101"]
    );
    assert!(report["dropped"]["gfx90a:xnack+"].as_u64() > Some(0));
    let [fat, packed] = ["fat", "packed"].map(|tree| sandbox.path(tree).join(LIBRARY));
    oracle::assert_same_code_on(&fat, &packed, |device| device.starts_with("gfx110"));
    sandbox.ok("verify packed --against fat");
    assert_has(
        &sandbox.fails("verify packed --against fat --targets gfx942,gfx1100"),
        "finds no code on gfx942",
    );

    sandbox.ok("pack fat --output packed --targets gfx90a:xnack-");
    assert_eq!(processors(&sandbox, "packed"), ["gfx90a"]);
    oracle::assert_same_code_on(&fat, &packed, |it| {
        it.starts_with("gfx90a") && it.ends_with("xnack-")
    });
    assert!(oracle::load(&packed, "gfx90a:xnack+")[0].is_none());
    sandbox.ok("verify packed --against fat --targets gfx90a:xnack-");
}

#[test]
fn a_binary_for_which_targets_keeps_nothing_stays_fat() {
    let sandbox = Sandbox::with_sample();
    let report = sandbox.json("pack fat --output packed --targets gfx1151,gfx906");
    assert_eq!(
        outcome(&report, "bin/sample")["reason"],
        "no-selected-target"
    );
    assert_eq!(outcome(&report, LIBRARY)["outcome"], "split");
    assert_eq!(report["notes"][0], "`gfx906` in `targets` matches no code");
}

#[test]
fn next_years_gpu_needs_no_release() {
    let sandbox = Sandbox::new();
    let targets = [
        "gfx1400",
        "gfx14-generic",
        "gfx1250",
        "gfx1250-strict",
        "gfx11-generic",
    ];
    sandbox.write("fat/libx.so", library(&[bundle_for(&targets, 0)]));
    sandbox.ok("pack fat --output all --assume-runtime");
    assert_eq!(processors(&sandbox, "all").len(), 5);
    sandbox.ok("verify all --against fat");
    sandbox.ok("pack fat --output some --targets gfx1400,gfx1250-strict,gfx1159");
    assert_eq!(
        processors(&sandbox, "some"),
        [
            "gfx11-generic",
            "gfx1250-strict",
            "gfx14-generic",
            "gfx1400"
        ]
    );
}

#[test]
fn excluding_a_symlink_excludes_its_library() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", "exclude = ['lib/libsample.so', 'tests/**']");
    let report = sandbox.json("pack fat --output packed");
    assert_eq!(outcome(&report, LIBRARY)["reason"], "excluded");
    assert_eq!(
        report["notes"][0],
        "`tests/**` in `exclude` matches no file"
    );
}

#[test]
fn archives_can_be_uncompressed() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", "archive.compression = 'none'");
    sandbox.ok("pack fat --output packed");
    let archive =
        oracle::Archive::open(&sandbox.path("packed").join(&sandbox.archives("packed")[0]))
            .unwrap();
    assert!(archive.stored()[0].starts_with(b"\x7fELF"));
    sandbox.assert_same_code("packed", LIBRARY);
}

#[test]
fn targets_may_name_a_family_of_the_manifest_or_a_generation() {
    let sandbox = Sandbox::with_sample();
    let families =
        "archive.compression = 'none'\nfamilies = { mine = ['gfx942'], rdna3 = ['gfx1101'] }";
    sandbox.write("kpack.toml", families);
    sandbox.ok("pack fat --output flag --targets Mine,rdna2,rdna3");
    assert_eq!(
        processors(&sandbox, "flag"),
        ["gfx1030", "gfx11-generic", "gfx1101", "gfx942"]
    );
    sandbox.write(
        "kpack.toml",
        format!("targets = ['mine', 'rdna2', 'rdna3']\n{families}"),
    );
    sandbox.ok("pack fat --output key");
    assert_eq!(sandbox.snapshot("key"), sandbox.snapshot("flag"));
    let error = sandbox.shell("! $KPACK pack fat --output no --targets mi300 2>&1");
    assert!(
        error.ends_with("is not a GPU target or family\n"),
        "{error}"
    );
}

#[test]
fn a_misspelt_member_of_a_family_gets_a_note() {
    let sandbox = Sandbox::with_sample();
    sandbox.write(
        "kpack.toml",
        "families.instinct = ['gfx908', 'gfx90a', 'gfx924']",
    );
    let notes = sandbox.json("split fat --output out")["notes"].to_string();
    assert_has(&notes, "`gfx924` in the family `instinct` is no known GPU");
    assert!(!notes.contains("gfx908"), "{notes}");
}

#[test]
fn a_family_may_list_generic_code_that_the_tree_lacks() {
    let sandbox = Sandbox::with_sample();
    sandbox.write(
        "kpack.toml",
        "families.new = ['gfx12*', 'gfx12-generic', 'gfx12-generik']",
    );
    let result = crate::support::output(&mut sandbox.kpack("split fat --output out"));
    let printed = crate::support::text(&[result.stdout, result.stderr].concat());
    assert!(
        printed.contains("gfx12-generik") && !printed.contains("`gfx12-generic`"),
        "{printed}"
    );
}
