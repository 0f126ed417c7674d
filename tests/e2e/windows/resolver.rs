//! The resolver under Wine, in binaries with a real C runtime, before a stand-in for HIP's DLL.

use super::WINE;
use crate::resolver::{assert_serves, record};
use crate::support::oracle::{self, Bundle, number};
use crate::support::project::Project;
use crate::support::tools::{ZOO, wheel};
use crate::support::{assert_has, outcome};

const LINKERS: [&str; 2] = ["gnu", "lld"];
pub const LOAD: &str = "wine hip/load.exe \"$(winepath -w TREE/bin/case.dll)\"";
const RAN: &str = "fat\nfat\ncaught 7, launched 654321;caught 7, launched 654321;";

/// The binaries from `linker` in `fat`, and the stand-in in `hip`.
pub fn project(linker: &str) -> Project {
    let project = Project::new("cmake");
    project.copy(ZOO.join("obj/mingw").join(linker), "fat");
    project.copy(ZOO.join("obj/mingw/hip"), "hip");
    project.write(
        "families.toml",
        "[families]\nrdna3 = ['gfx110*']\ninstinct = ['gfx90a']",
    );
    project
}

/// What `command` prints for `tree`, and the bundles that it registers.
pub fn run(project: &Project, command: &str, tree: &str) -> (String, Vec<Bundle>) {
    let command = command.replace("TREE", tree);
    record(
        project,
        &format!("{WINE}; export WINEPATH=Z:$PWD/hip; {command}"),
    )
}

#[track_caller]
pub fn assert_runs_like_fat(project: &Project, command: &str, tree: &str) {
    let (fat, split) = (run(project, command, "fat"), run(project, command, tree));
    assert_has(&fat.0, RAN);
    assert_eq!(split.0, fat.0);
    assert_serves(&split.1, &fat.1, "gfx");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn hip_is_handed_what_the_fat_binary_gave_it() {
    for linker in LINKERS {
        let project = project(linker);
        project.ok("pack fat --output packed --strict");
        project.ok("verify packed --against fat");
        // The last loads the DLL at another address, frees it and loads it again.
        for command in [
            "wine TREE/bin/program.exe",
            "wine TREE/bin/imports.exe",
            &format!("{LOAD} 3"),
        ] {
            assert_runs_like_fat(&project, command, "packed");
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn shared_compressed_and_debug_archives() {
    let project = project("lld");
    project.sh(
        "cat families.toml >zstd.toml; printf '\\n[archive]\\ncompression = \"zstd\"' >>zstd.toml",
    );
    project.ok("pack fat --output shared --config families.toml");
    project.ok("pack fat --output zstd --config zstd.toml");
    project.ok("pack fat --output debug --debug separate");
    for tree in ["shared", "zstd", "debug"] {
        assert_runs_like_fat(&project, LOAD, tree);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn long_and_foreign_paths_and_the_search_path() {
    let project = project("gnu");
    project.ok("pack fat --output packed");
    let long = format!("{0}/{0}/{0}", "Grüße-世界-🙂".repeat(9));
    project.copy("packed", &long);
    let verbatim = r#"wine hip/load.exe "\\\\?\\Z:$(realpath TREE/bin/case.dll | tr / '\\')""#;
    assert_runs_like_fat(&project, verbatim, &long);

    project.sh("mv packed/lib/kpack 'user cache'; rmdir packed/lib");
    let searching = format!("ROCM_KPACK_SEARCH_PATH=\"C:\\none;Z:$PWD/user cache\" {LOAD}");
    assert_runs_like_fat(&project, &searching, "packed");
    let (printed, _) = run(&project, &format!("GPUS=gfx1100 {LOAD}"), "packed");
    assert_has(
        &printed,
        "it was moved without its archives; looked in Z:\\",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_first_launch_names_a_missing_package_and_other_gpus_run() {
    let project = project("lld");
    project.ok("split fat --output out --config families.toml");
    project.copy("out/host", "mine");
    project.copy("out/rdna3", "mine");
    let original = run(&project, LOAD, "fat").1;
    let (printed, bundles) = run(&project, &format!("GPUS=gfx1101,gfx1201 {LOAD} 2"), "mine");
    assert_eq!(printed, RAN.repeat(2));
    assert_serves(&bundles[..2], &original, "gfx110");

    let gpus = "GPUS=gfx90a:sramecc+:xnack-,gfx90a,gfx1100";
    let (printed, bundles) = run(&project, &format!("{gpus} {LOAD}"), "mine");
    let line = format!(
        "kpack: Z:{} has no GPU code installed for gfx90a; install its device package `instinct`\n",
        project
            .path("mine/bin/case.dll")
            .display()
            .to_string()
            .replace('/', "\\")
    );
    assert_eq!(printed, RAN.replacen("caught", &(line + "caught"), 1));
    // HIP stops at the first GPU without an entry.
    for bundle in &bundles {
        assert_eq!(
            oracle::choose_for_all(bundle, &["gfx90a", "gfx1100"]).len(),
            2
        );
    }
}

/// Checks what Windows demands and Wine does not: sections in order, without a gap, up to the image's size.
#[track_caller]
fn assert_contiguous(file: &[u8]) {
    let header = number(file, 0x3c, 4);
    let table = header + 24 + number(file, header + 20, 2);
    let count = number(file, header + 6, 2);
    let (unit, headers_size) = (number(file, header + 60, 4), number(file, header + 84, 4));
    assert!(table + 40 * count <= headers_size && headers_size.is_multiple_of(unit));
    let mut end = headers_size;
    for section in (table..).step_by(40).take(count) {
        assert_eq!(number(file, section + 12, 4), end.next_multiple_of(4096));
        end = end.next_multiple_of(4096) + number(file, section + 8, 4);
        assert!(number(file, section + 20, 4).is_multiple_of(unit));
    }
    assert_eq!(number(file, header + 80, 4), end.next_multiple_of(4096));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn it_survives_strip_signing_and_unpacking() {
    for linker in LINKERS {
        let project = project(linker);
        project.sh("kpack-build pack fat --output packed; kpack-build unpack packed --output unpacked
            kpack-build pack unpacked --output again --strict; kpack-build verify again --against fat
            for tree in stripped llvm signed; do cp -a packed $tree; done
            x86_64-w64-mingw32-strip stripped/bin/*
            # LLVM refuses some symbols that GNU's linker leaves, in the fat binary too.
            if llvm-strip-22 fat/bin/case.dll -o stripped.dll; then llvm-strip-22 llvm/bin/*; fi
            openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out certificate
            rm signed/bin/case.dll
            osslsigncode sign -certs certificate -key key -in packed/bin/case.dll -out signed/bin/case.dll
            osslsigncode verify -CAfile certificate -in signed/bin/case.dll");
        for tree in ["packed", "unpacked", "again", "stripped", "llvm", "signed"] {
            assert_contiguous(&project.read(format!("{tree}/bin/case.dll")));
            assert_runs_like_fat(&project, LOAD, tree);
            project.ok(&format!("verify {tree} --against fat"));
        }
        let describe = |tree: &str| {
            project.sh(&format!(
                "cd {tree}/bin; llvm-dwarfdump-22 --debug-line case.dll | cksum
                x86_64-w64-mingw32-nm case.dll | cut -c18- | grep '^[NT]' | sort | cksum"
            ))
        };
        assert_eq!(describe("packed"), describe("fat"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn resources_can_be_added_before_and_after() {
    let project = project("lld");
    let printed = project.sh(&format!(
        "{WINE}; llvm-strip-22 fat/bin/case.dll; wine hip/resource.exe fat/bin/case.dll 1
        kpack-build -q pack fat --output packed --strict
        wine hip/resource.exe packed/bin/case.dll 2; wine hip/resource.exe packed/bin/case.dll 3"
    ));
    assert_eq!(printed, "resource 1;resource 1;resource 2;");
    assert_runs_like_fat(&project, LOAD, "packed");
    project.ok("verify packed --against fat");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn llvm_and_binutils_read_its_tables() {
    let project = project("lld");
    project.ok("pack fat --output packed");
    let lines = |script: &str, tree: &str| -> Vec<String> {
        let printed = project.sh(&format!("dll={tree}/bin/case.dll; {script}"));
        printed.lines().map(|line| line.trim().to_owned()).collect()
    };
    let added = |script: &str| {
        let (old, new) = (lines(script, "fat"), lines(script, "packed"));
        assert!(!old.is_empty() && new.starts_with(&old), "{script}");
        new[old.len()..].to_vec()
    };
    let entry_point = lines(
        "llvm-readobj-22 -h $dll | sed -n 's/.*AddressOfEntryPoint: 0x//p'",
        "packed",
    );
    let entry_point = 0x1_8000_0000 + u64::from_str_radix(&entry_point[0], 16).unwrap();
    assert_eq!(
        added(
            "llvm-readobj-22 --coff-load-config $dll | sed -n '/^GuardFidTable/,/^]/p' | grep 0x"
        ),
        [entry_point, entry_point + 16].map(|address| format!("0x{address:X}"))
    );
    let functions = added(
        "llvm-readobj-22 --unwind $dll | grep -E 'StartAddress|EndAddress' | grep -o '0x[0-9A-F]*)$'",
    );
    assert!(functions.len() > 100 && functions.is_sorted());
    assert_has(
        &added("llvm-readobj-22 --coff-imports $dll | grep -E 'Name|Symbol'").concat(),
        "MapViewOfFileEx",
    );
    assert_eq!(
        added("x86_64-w64-mingw32-objdump -p $dll | grep 'DLL Name'"),
        ["DLL Name: kernel32.dll"]
    );
    assert!(added("llvm-readobj-22 --coff-basereloc --coff-exports $dll | tail -n +3").is_empty());
}

#[test]
#[ignore = "needs tests/run.sh"]
fn what_cannot_take_it_stays_fat() {
    let project = project("gnu");
    let dll = project.read("fat/bin/case.dll");
    let header = number(&dll, 0x3c, 4);
    let last_header_byte = number(&dll, header + 84, 4) - 1;
    let directory = |index: usize| header + 136 + 8 * index;
    let changes: [(usize, &[u8], &str); 6] = [
        (header + 4, &[0x64, 0xaa], "it is not for x64 alone"),
        (header + 40, &[0; 4], "it has no entry point"),
        (
            last_header_byte,
            &[1],
            "it has no room for more section headers",
        ),
        (directory(11), &[0, 3, 0, 0, 8], "its imports are bound"),
        (
            directory(12),
            &[0; 8],
            "its headers do not name its import address table",
        ),
        (directory(14), &[0, 0x10, 0, 0, 8], "it has .NET code"),
    ];
    for (offset, bytes, cause) in changes {
        let mut changed = dll.clone();
        changed[offset..][..bytes.len()].copy_from_slice(bytes);
        project.write("fat/bin/case.dll", &changed);
        let report = project.json("pack fat --output packed");
        assert_eq!(outcome(&report, "bin/case.dll")["detail"], cause);
        assert!(project.read("packed/bin/case.dll") == changed);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn another_releases_resolver_is_replaced() {
    let project = project("lld");
    project.ok("pack fat --output packed");
    let mut dll = project.read("packed/bin/case.dll");
    let code = oracle::section(&dll, ".kpackrs");
    dll[code.start + 80..code.start + 200].fill(0xcc);
    project.write("packed/bin/case.dll", dll);
    project.ok("pack packed --in-place");
    assert_contiguous(&project.read("packed/bin/case.dll"));
    assert_runs_like_fat(&project, LOAD, "packed");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn delvewheel_before_and_after() {
    let project = project("gnu");
    project.sh("x86_64-w64-mingw32-strip fat/bin/case.dll");
    let members = [
        ("demo/__init__.py", Vec::new()),
        ("demo/case.pyd", project.read("fat/bin/case.dll")),
    ];
    crate::publishing::wheel(&project, ["demo", "1", "py3-none-win_amd64"], "", &members);
    project.sh("repair() { delvewheel repair --add-path hip --wheel-dir $2 $1/demo-1*.whl; }
        repair dist repaired; kpack-build wheel repaired/*.whl --output before --strict
        kpack-build wheel dist/*.whl --output split --strict; repair split after; cp split/demo_device* after
        for it in before after; do for wheel in $it/*.whl; do unzip -qo $wheel -d site-$it; done; done");
    let original = run(&project, LOAD, "fat").1;
    for tree in ["site-before", "site-after"] {
        let command = r#"WINEPATH=Z:$PWD/TREE/demo.libs wine hip/load.exe "$(winepath -w TREE/demo/case.pyd)""#;
        let (printed, bundles) = run(&project, command, tree);
        assert_eq!(printed, RAN);
        assert_serves(&bundles, &original, "gfx");
        assert_has(
            &project.sh(&format!(
                "llvm-readobj-22 --coff-imports {tree}/demo/case.pyd"
            )),
            "Name: amdhip64_7-",
        );
        project.ok(&format!("verify {tree}"));
    }
}

/// Builds a DLL in `hip` for each of AMD's that `$dll` imports. All but the stand-in's functions do nothing.
const STUBS: &str = r#"
    llvm-readobj-22 --coff-imports $dll |
        awk '$1 == "Name:" { name = $2 } $1 == "Symbol:" && name ~ /hip|roc/ { print $2 >name ".list" }'
    for list in *.list; do
        { echo EXPORTS; grep -Ev '^(__hip|hipLaunchKernel$|hipGetDeviceCount$)' $list | sed 's/$/=__hipRegisterVar/'; } >stubs.def
        clang-22 -w --target=x86_64-w64-windows-gnu -fuse-ld=lld -shared stubs.def \
            $REPOSITORY/tests/zoo/windows/hip.c -o hip/${list%.list}
    done
    rm *.list"#;

#[test]
#[ignore = "needs tests/run.sh"]
fn the_release_of_bitsandbytes_needs_no_flag() {
    let project = project("gnu");
    let [windows, linux] = ["win_amd64", "manylinux_2_24_x86_64"]
        .map(|platform| wheel("bitsandbytes==0.51.0", platform));
    let (windows, linux) = (windows.display(), linux.display());
    project.sh(&format!(
        "rm -r fat; unzip -q {windows} '*rocm*' -d fat
        kpack-build wheel {windows} {linux} --output split --strict
        for wheel in split/*win_amd64.whl; do unzip -qo $wheel -x '*cuda*' -d site 2>/dev/null; done
        kpack-build verify site --against fat"
    ));
    project.sh(
        "kpack-build split fat --output out --config families.toml --targets 'gfx110*'
        kpack-build prune fat --output pruned --targets 'gfx110*'",
    );
    let size = |tree: &str| -> usize {
        project
            .files(tree)
            .iter()
            .map(|file| project.read(format!("{tree}/{file}")).len())
            .sum()
    };
    assert!((size("out/host") + size("out/rdna3")) * 10 <= size("pruned") * 11);

    let dlls = project.files("fat");
    assert_eq!(dlls.len(), 3);
    for dll in dlls {
        project.sh(&format!("dll=fat/{dll}; {STUBS}"));
        assert_contiguous(&project.read(format!("site/{dll}")));
        let command = format!("wine hip/load.exe \"$(winepath -w TREE/{dll})\"");
        let (fat, split) = (
            run(&project, &command, "fat"),
            run(&project, &command, "site"),
        );
        assert_eq!(split.0, fat.0);
        assert_serves(&split.1, &fat.1, "gfx");
    }
}
