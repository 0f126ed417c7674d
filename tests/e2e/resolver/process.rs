//! The resolver works in any process in which the fat binary loads, or says why not.

use super::{assert_serves, link_bundles, load, packed, plug_in, record, with_recorder};
use crate::support::project::Project;
use crate::support::synthetic::{PAGE, bundle, bundle_for, code};
use crate::support::tools::handmade;
use crate::support::{assert_has, oracle};

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
const WITHOUT_PROC: &str = "unshare --mount sh -c 'mount -t tmpfs none /proc; exec \"$@\"' -";

/// Builds `./situations`.
fn with_situations(project: Project) -> Project {
    project.sh("cc -w -pthread $REPOSITORY/tests/runtime/situations.c -o situations");
    project
}

/// Checks that HIP gets the same from `command` in the trees `fat` and `packed`, which `TREE` stands for.
#[track_caller]
fn assert_as_fat(project: &Project, command: &str) {
    let (fat_printed, fat) = record(project, &command.replace("TREE", "fat"));
    let (printed, recorded) = record(project, &command.replace("TREE", "packed"));
    assert_eq!(printed, fat_printed, "{command}");
    assert_serves(&recorded, &fat, "gfx");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn from_any_thread_at_any_time_with_no_proc() {
    let project = with_situations(packed("lld"));
    for situation in ["main-has-ended", "own-namespace", "busy", "new-environment"] {
        assert_as_fat(
            &project,
            &format!("{WITHOUT_PROC} ./situations {situation} TREE/lib/libcase.so"),
        );
    }
    for program in [
        "TREE/bin/pie",
        "TREE/bin/fixed",
        "/lib64/ld-linux-x86-64.so.2 TREE/bin/pie",
    ] {
        assert_as_fat(&project, &format!("{WITHOUT_PROC} {program}"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn under_proot_with_the_tree_at_another_path() {
    let project = packed("lld");
    for command in ["/elsewhere/bin/pie".to_owned(), load("/elsewhere")] {
        assert_as_fat(&project, &format!("proot -b TREE:/elsewhere {command}"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn under_a_name_that_no_longer_leads_to_the_binary() {
    let project = with_situations(packed("lld"));
    // An interpreter has the name of its script.
    assert_as_fat(
        &project,
        "printf '#!TREE/bin/pie\n' >script; chmod +x script; ./script",
    );
    project.sh("chmod 755 .; mkdir -p users/bin; mkdir -m 700 users/lib; cp script users/bin");
    let (_, recorded) = record(
        &project,
        &format!("chmod 777 recorded; {NOBODY} users/bin/script"),
    );
    assert_serves(&recorded, &record(&project, "fat/bin/pie").1, "gfx");
    // An earlier constructor changes the folder that a relative name starts from.
    project.write("away.c", "int chdir(const char*); __attribute__((constructor)) static void go(void) { chdir(\"away\"); }");
    project.sh("mkdir away; ln -s ../recorded ../comgr-cache ../machine away; cc -shared -fPIC away.c -o old/libaway.so
        patchelf-newest --add-needed libaway.so fat/lib/libcase.so; kpack-build pack fat --output packed");
    assert_as_fat(&project, "./situations plain TREE/lib/libcase.so");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_folder_that_cannot_be_listed_serves_and_a_closed_one_is_named() {
    let project = with_situations(packed("lld"));
    plug_in(&project, &[90010]);
    project.sh("chmod 755 .; chmod 711 packed/lib/kpack; cp $(command -v kpack-build) .");
    let command = format!("chmod 777 recorded; {NOBODY} ./situations plain TREE/lib/libcase.so");
    assert_as_fat(&project, &command);
    assert_has(
        &project.sh(&format!(
            "{NOBODY} ./kpack-build doctor packed/lib/libcase.so --gpu gfx90a"
        )),
        "ready",
    );

    for (change, name) in [
        ("600 packed/lib/kpack/*gfx90a*", "gfx90a.kpack"),
        ("700 packed/lib/kpack", "lib/kpack/"),
    ] {
        let (printed, _) = record(
            &project,
            &format!("chmod {change}; {}", command.replace("TREE", "packed")),
        );
        assert_has(
            &printed,
            &format!("{name} cannot be read: permission is denied\nfat\n"),
        );
        assert_eq!(printed.matches("kpack:").count(), 1, "{printed}");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_setuid_program_trusts_neither_its_name_nor_its_environment() {
    let project = packed("lld");
    plug_in(&project, &[90010]);
    project.sh("chmod 755 .; patchelf-newest --set-rpath $PWD/old fat/bin/pie; kpack-build pack fat --output packed
        mkdir -p users/bin; ln -s $PWD/packed/bin/pie users/bin; mv packed/lib users; chmod u+s packed/bin/pie");
    let (printed, recorded) = record(&project, "users/bin/pie");
    assert!(
        recorded.iter().all(|bundle| !bundle.is_empty()),
        "{printed}"
    );
    let (printed, recorded) = record(
        &project,
        &format!(
            "ROCM_KPACK_SEARCH_PATH=$PWD/users/lib/kpack ROCM_KPACK_DEBUG=1 {NOBODY} users/bin/pie"
        ),
    );
    assert!(!recorded.is_empty() && recorded.iter().all(Vec::is_empty));
    assert!(!printed.contains("gfx90a"), "{printed}");
    let (printed, _) = record(&project, &format!("{WITHOUT_PROC} {NOBODY} users/bin/pie"));
    assert_has(&printed, "bin/pie cannot tell where it was loaded from");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn with_one_descriptor_and_little_data_memory() {
    let project = with_situations(with_recorder(Project::new("cmake")));
    let entries = [
        ("gfx90a", code(1, 1_000_000)),
        ("gfx942", code(2, 20_000)),
        ("gfx1100", code(3, 9000)),
    ];
    link_bundles(&project, &[&bundle(&entries, PAGE)[..]; 20]);
    for form in ["none", "zstd"] {
        project.ok(&format!("pack fat --output packed --config {form}.toml"));
        for limit in ["-n 4", "-d 4000"] {
            assert_as_fat(
                &project,
                &format!("ulimit {limit}; exec ./situations plain TREE/lib/libcase.so"),
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn mapped_frames_take_no_data_memory() {
    let project = with_situations(with_recorder(Project::new("cmake")));
    let entries = [
        ("gfx90a", code(1, 6_000_000)),
        ("gfx1100", code(2, 6_000_000)),
    ];
    link_bundles(&project, &[&bundle(&entries, PAGE)]);
    project.ok("pack fat --output packed --config zstd.toml");
    assert_as_fat(
        &project,
        "ulimit -d 4000; exec ./situations plain TREE/lib/libcase.so",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_lack_of_memory_is_named_and_the_library_still_loads() {
    let project = with_situations(with_recorder(Project::new("cmake")));
    link_bundles(
        &project,
        &[&bundle(&[("gfx90a", code(1, 1_000_000))], PAGE)[..]; 40],
    );
    project.ok("pack fat --output packed");
    let (printed, recorded) = record(
        &project,
        "ulimit -v 60000; exec ./situations plain packed/lib/libcase.so",
    );
    assert_has(
        &printed,
        "libcase.so cannot map its GPU code: the process has reached its limit of memory",
    );
    assert!(recorded.len() == 40 && recorded.iter().all(Vec::is_empty));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_large_library_takes_a_bounded_number_of_mappings() {
    let project = with_situations(with_recorder(Project::new("cmake")));
    let targets = ["gfx908", "gfx90a", "gfx942", "gfx1100"];
    let entries = Vec::from_iter(
        targets
            .into_iter()
            .zip(0..)
            .map(|(target, seed)| (target, code(seed, 70_000))),
    );
    link_bundles(&project, &[&bundle(&entries, PAGE)[..]; 400]);
    let mappings = |tree: &str| {
        let command =
            format!("RECORDER_READS_NOTHING=1 ./situations print-mappings {tree}/lib/libcase.so");
        record(&project, &command).0.lines().count()
    };
    for (form, limit) in [("none", 140), ("zstd", 2060)] {
        project.ok(&format!("pack fat --output {form} --config {form}.toml"));
        assert!(mappings(form) <= mappings("fat") + limit, "{form}");
        project.sh(&format!("rm {form}/lib/kpack/*gfx9*"));
        assert!(mappings(form) <= mappings("fat") + 6, "{form}");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn with_one_package_each_bundle_is_part_of_the_mapped_archive() {
    let project = with_situations(packed("uneven-targets"));
    for form in ["none", "zstd"] {
        project.sh(&format!("echo \"families.every = ['gfx*']\" >>{form}.toml; kpack-build pack fat --output {form} --config {form}.toml"));
        let (printed, _) = record(
            &project,
            &format!("./situations print-mappings {form}/lib/libcase.so"),
        );
        assert_eq!(printed.matches(".kpack\n").count(), 1);
        let name = project
            .archives(form)
            .into_iter()
            .find(|name| name.contains("libcase"))
            .unwrap();
        let archive = project.read(format!("{form}/{name}"));
        for file in project.files("recorded") {
            let bundle = project.read(format!("recorded/{file}"));
            assert!(
                memchr::memmem::find(&archive, &bundle).is_some(),
                "{form} {file}"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_variable_that_the_program_has_set_counts() {
    let project = with_situations(packed("lld"));
    plug_in(&project, &[110000]);
    project.sh("rm packed/lib/kpack/*gfx90a*");
    let (printed, _) = record(
        &project,
        "./situations new-environment packed/lib/libcase.so",
    );
    assert_has(&printed, "has no GPU code installed for gfx90a");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_library_that_can_be_run_frees_its_mappings_too() {
    let project = with_recorder(Project::new("cmake"));
    project.write("interp.c", "const char interp[] __attribute__((section(\".interp\"))) = \"/lib64/ld-linux-x86-64.so.2\";");
    handmade(
        &project,
        "fat/lib/libcase.so",
        &bundle_for(&["gfx90a"], 0),
        "-shared -fPIC -fuse-ld=bfd interp.c",
    );
    project.sh("readelf -l fat/lib/libcase.so | grep -q INTERP; kpack-build pack fat --output packed --strict
        cc $REPOSITORY/tests/runtime/reload.c -Wl,--no-as-needed -Lold -lhip_stub -o reload");
    let (_, recorded) = record(&project, "./reload packed/lib/libcase.so");
    assert_eq!(
        recorded.last(),
        oracle::bundles(&project.path("fat/lib/libcase.so")).last()
    );
}
