//! Nothing is lost when a run is killed, the disk fills, or files change under it.

use crate::support::synthetic::{bundle_for, code, library};
use crate::support::tools::ZOO;
use crate::support::{PROGRAM, Sandbox, assert_has, oracle, output, run_failing, text};
use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};

const BINARIES: [&str; 5] = [
    "bin/tool",
    "lib/liba.so",
    "lib/libb.so",
    "lib/libc.so",
    "opt/deep/hard.so",
];

/// A tree with hard links, symlinks and plain files. Each version has other code and text.
fn write_tree(sandbox: &Sandbox, tree: &str, version: usize) {
    for (at, path) in BINARIES[..3].iter().enumerate() {
        let bundles = [0, 1].map(|unit| {
            bundle_for(
                &["gfx90a", "gfx942", "gfx1100"],
                version * 10 + at * 2 + unit,
            )
        });
        sandbox.write(format!("{tree}/{path}"), library(&bundles));
    }
    sandbox.write(
        format!("{tree}/share/{version}/notes"),
        code(version, 20_000),
    );
    sandbox.write(format!("{tree}/include/a.h"), code(version, 100));
    sandbox.shell(&format!("cd {tree}; mkdir -p opt/deep; ln -f lib/libb.so lib/libc.so; ln -f lib/libb.so opt/deep/hard.so; ln -sf liba.so lib/link.so"));
}

/// A run that replaces version 0's output in `work` with version 1's.
struct Scene {
    sandbox: Sandbox,
    command: &'static str,
    /// What an undisturbed run gives.
    expected: BTreeMap<String, String>,
    /// The calls that it makes.
    log: Vec<String>,
}

const IN_PLACE: &str = "pack work --in-place";
const REPACK: &str = "pack v1 --output work";

impl Scene {
    fn new(command: &'static str, fault: &str) -> Self {
        let sandbox = Sandbox::new();
        (0..2).for_each(|version| write_tree(&sandbox, &format!("v{version}"), version));
        let mut scene = Self {
            sandbox,
            command,
            expected: BTreeMap::new(),
            log: Vec::new(),
        };
        let install = if command == IN_PLACE {
            "cp -a --remove-destination v1/. work"
        } else {
            ":"
        };
        scene.sandbox.shell(&format!(
            "$KPACK pack v0 -qo work; {install}; mkdir start; mv work .kpack-record-work start"
        ));
        scene.reset();
        assert!(
            output(scene.faulty(fault, usize::MAX >> 1).env("FAULT_LOG", "log"))
                .status
                .success()
        );
        scene.expected = scene.sandbox.snapshot("work");
        scene.log = text(&scene.sandbox.read("log"))
            .lines()
            .map(str::to_owned)
            .collect();
        scene
    }

    fn reset(&self) {
        self.sandbox
            .shell("rm -rf work .kpack-record*; cp -a start/work start/.kpack-record-work .");
    }

    fn faulty(&self, fault: &str, at: usize) -> Command {
        let mut command = self.sandbox.kpack(self.command);
        command
            .env("LD_PRELOAD", ZOO.join("obj/fault.so"))
            .env("FAULT", fault)
            .env("FAULT_AT", at.to_string());
        command
    }

    /// Each binary is whole, and finds the code of the version that it is.
    fn assert_loadable(&self, context: &str) {
        for binary in BINARIES {
            let (path, [old, new]) = (
                self.sandbox.path("work").join(binary),
                ["v0", "v1"].map(|it| self.sandbox.path(it).join(binary)),
            );
            if std::fs::read(&path).unwrap() == std::fs::read(&new).unwrap() {
                continue;
            }
            let found = ["gfx90a", "gfx942", "gfx1100"].map(|device| oracle::load(&path, device));
            let code_of = |fat| {
                ["gfx90a", "gfx942", "gfx1100"].map(|device| {
                    oracle::bundles(fat)
                        .iter()
                        .map(|it| oracle::choose(it, device).cloned())
                        .collect::<Vec<_>>()
                })
            };
            assert!(
                found == code_of(&new) || (self.command == REPACK && found == code_of(&old)),
                "{binary} after {context}"
            );
        }
    }

    fn assert_a_rerun_finishes(&self, context: &str) {
        self.assert_loadable(context);
        self.sandbox.ok(self.command);
        assert_eq!(
            self.sandbox.snapshot("work"),
            self.expected,
            "after {context}"
        );
    }
}

#[track_caller]
fn assert_one_clear_line(result: &Output, part: &str) {
    let error = text(&result.stderr);
    assert_eq!(
        (result.status.code(), error.lines().count()),
        (Some(1), 1),
        "{error}"
    );
    assert_has(&error, part);
}

/// Every call is a point, and seeded ones with several threads make up the rest.
fn killed_at_200_points(command: &'static str) {
    let scene = Scene::new(command, "kill");
    assert!((50..200).contains(&scene.log.len()), "{}", scene.log.len());
    let seeded = code(7, 400)
        .chunks(2)
        .map(|it| (usize::from(it[0]) * 17 + usize::from(it[1])) % scene.log.len() + 1)
        .collect::<Vec<_>>();
    let points = (1..=scene.log.len())
        .map(|at| (at, "1"))
        .chain(seeded.into_iter().map(|at| (at, "4")));
    for (at, jobs) in points.take(200) {
        scene.reset();
        assert_eq!(
            output(scene.faulty("kill", at).args(["--jobs", jobs]))
                .status
                .signal(),
            Some(9)
        );
        scene.assert_a_rerun_finishes(&format!("a kill at call {at} with {jobs} threads"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn killed_in_place() {
    killed_at_200_points(IN_PLACE);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn killed_over_an_older_output() {
    killed_at_200_points(REPACK);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_disk_fills_at_any_point() {
    for command in [IN_PLACE, REPACK] {
        let scene = Scene::new(command, "full");
        let last_rename = scene
            .log
            .iter()
            .rposition(|it| it.starts_with("rename"))
            .unwrap();
        for at in (1..=last_rename + 1).rev().step_by(2) {
            scene.reset();
            assert_one_clear_line(
                &output(scene.faulty("full", at).args(["--jobs", "1"])),
                "No space left on device",
            );
            scene.assert_a_rerun_finishes(&format!("a full disk at call {at}"));
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_real_full_disk() {
    let scene = Scene::new(IN_PLACE, "");
    scene.reset();
    let before = scene.sandbox.snapshot("work");
    let script = "mkdir disk; mount -t tmpfs -o size=2m none disk; cp -a work disk; cat /dev/zero >disk/filler || :; truncate -s -40K disk/filler
        status=0; $KPACK pack disk/work --in-place 2>error || status=$?; rm -r work; cp -a disk/work .; echo $status";
    assert_eq!(
        crate::support::run(
            scene
                .sandbox
                .command("unshare")
                .args(["-rm", "sh", "-ec", script])
                .env("KPACK", PROGRAM)
        ),
        "1\n"
    );
    assert_has(
        &text(&scene.sandbox.read("error")),
        "No space left on device",
    );
    assert_eq!(scene.sandbox.snapshot("work"), before);
    scene.assert_a_rerun_finishes("a full disk");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn in_place_the_archives_are_on_disk_before_the_code_goes() {
    let Scene { log, sandbox, .. } = Scene::new(IN_PLACE, "");
    let calls = |name: &str, part: &str| -> Vec<usize> {
        (0..log.len())
            .filter(|&at| log[at].starts_with(name) && log[at].contains(part))
            .collect()
    };
    let (flushed, published) = (
        calls("fsync", "lib/kpack/.kpack-tmp"),
        calls("rename", "lib/kpack/"),
    );
    let folder = log
        .iter()
        .position(|it| *it == format!("fsync {}", sandbox.path("work/lib/kpack").display()))
        .unwrap();
    let binaries: Vec<usize> = BINARIES.iter().flat_map(|it| calls("rename", it)).collect();
    assert_eq!(
        (
            flushed.len(),
            published.len(),
            binaries.len(),
            calls("fsync", ".kpack-tmp").len()
        ),
        (9, 9, 5, 12)
    );
    assert!(
        calls("fsync", ".kpack-tmp")
            .iter()
            .all(|it| it < &published[0])
    );
    assert!(
        published[8] < folder
            && folder < binaries[0]
            && binaries[4] < calls("unlink", ".kpack")[0].max(calls("unlink", "_gfx")[0])
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_input_shrinks_while_it_is_read() {
    for file in ["v1/lib/libb.so", "v1/share/1/notes"] {
        let scene = Scene::new(REPACK, "shrink");
        let mut refused = 0;
        for at in (1..scene.log.len()).step_by(5) {
            scene.reset();
            let result = output(
                scene
                    .faulty("shrink", at)
                    .env("FAULT_FILE", file)
                    .args(["--jobs", "1"]),
            );
            // Otherwise it had been read already.
            if !result.status.success() {
                assert_one_clear_line(&result, file);
                refused += 1;
            }
            write_tree(&scene.sandbox, "v1", 1);
            scene.assert_a_rerun_finishes(&format!("{file} shrank at call {at}"));
        }
        assert!(refused > 3);
    }
}

#[test]
fn two_runs_into_one_prefix_at_once() {
    let sandbox = Sandbox::new();
    for version in 0..2 {
        write_tree(&sandbox, &format!("v{version}"), version);
        sandbox.ok(&format!("pack v{version} --output alone{version}"));
    }
    let code_of = |tree: &str| {
        sandbox
            .snapshot(tree)
            .into_iter()
            .filter(|it| !it.0.starts_with("share"))
            .collect::<Vec<_>>()
    };
    let together = |lines: [&str; 2]| {
        let children = lines.map(|line| sandbox.kpack(line).stdout(Stdio::null()).spawn().unwrap());
        children
            .into_iter()
            .for_each(|mut child| assert!(child.wait().unwrap().success()));
    };
    for _ in 0..10 {
        sandbox.shell("rm -rf work; cp -a v1 work");
        together([IN_PLACE, IN_PLACE]);
        assert_eq!(sandbox.snapshot("work"), sandbox.snapshot("alone1"));
        together([
            "pack v0 --output work --overwrite",
            "pack v1 --output work --overwrite",
        ]);
        assert!([code_of("alone0"), code_of("alone1")].contains(&code_of("work")));
    }
}

/// Root would ignore the modes.
#[test]
fn read_only_files_and_folders() {
    use std::os::unix::process::CommandExt;
    let sandbox = Sandbox::new();
    write_tree(&sandbox, "work", 1);
    let is_root = sandbox.shell("id -u") == "0\n";
    sandbox.shell("cp $KPACK kpack; cp -a work fat; chmod 444 work/lib/lib*.so; chmod 555 work/opt/deep; chmod 4755 work/bin/tool");
    if is_root {
        sandbox.shell("chown -hR 4321:4321 .; chown 0:0 work/bin/tool; chmod 4755 work/bin/tool");
    }
    let as_user = |line: &str| {
        let mut command = sandbox.command("sh");
        command.args(["-c", &format!("./kpack {line}")]);
        if is_root {
            command.uid(4321).gid(4321);
        }
        command
    };
    let before = sandbox.snapshot("work");
    assert_has(
        &run_failing(&mut as_user(IN_PLACE)),
        "opt/deep/hard.so: cannot write in its folder: Permission denied",
    );
    assert_eq!(sandbox.snapshot("work"), before);
    assert_has(
        &run_failing(&mut as_user("pack work --output work/opt/deep/out")),
        "deep/out: Permission denied",
    );

    for _ in 0..2 {
        crate::support::run(&mut as_user("pack work --output copy"));
    }
    sandbox.shell("chmod 755 work/opt/deep");
    crate::support::run(&mut as_user(IN_PLACE));
    for tree in ["work", "copy"] {
        BINARIES
            .iter()
            .for_each(|binary| sandbox.assert_same_code(tree, binary));
        // Under another owner, the setuid bit would grant that owner's rights.
        assert_eq!(
            sandbox.shell(&format!("cd {tree}; stat -c %a lib/liba.so bin/tool")),
            if is_root { "444\n755\n" } else { "444\n4755\n" }
        );
    }
    sandbox.shell("chmod 755 copy/opt/deep; chmod 0 work/include/a.h");
    assert_has(
        &run_failing(&mut as_user("pack work --output unreadable")),
        "include/a.h: Permission denied",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_program_that_is_running() {
    let sandbox = Sandbox::new();
    let waiting = sandbox.write("wait.c", "char byte; long read(); __attribute__((destructor)) void wait(void) { read(0, &byte, 1); }");
    let program = crate::support::tools::handmade(
        &sandbox,
        "work/bin/tool",
        &bundle_for(&["gfx90a"], 0),
        waiting.to_str().unwrap(),
    );
    sandbox.shell("cp -a work fat; $KPACK pack fat --output expected");
    for line in [IN_PLACE, "pack fat --output work"] {
        let mut command = Command::new(&program);
        let mut child = command
            .env("LD_LIBRARY_PATH", ZOO.join("obj"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        sandbox.ok(line);
        assert!(child.try_wait().unwrap().is_none());
        let result = child.wait_with_output().unwrap();
        assert_eq!(
            (result.status.code(), text(&result.stdout).as_str()),
            (Some(0), "fat 0\n")
        );
        assert_eq!(sandbox.snapshot("work"), sandbox.snapshot("expected"));
    }
}
