//! `install.sh` under dash and BusyBox, and `install.ps1` under PowerShell, against a server on the loopback address.

use super::application;
use crate::resolver::plug_in;
use crate::support::project::Project;
use crate::support::tools::ZOO;
use crate::support::{assert_has, output, text};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// A name that is code in either language, and no valid part of a URL.
const NAME: &str = "it’s $(touch x) `a` '@ #%é";

#[derive(Clone, Copy, PartialEq)]
#[allow(clippy::enum_variant_names, reason = "it is called PowerShell")]
enum Shell {
    Dash,
    BusyBox,
    PowerShell,
}

/// A user's machine, and a server with the folder `out`.
struct Machine {
    project: Project,
    shell: Shell,
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    fn new(shell: Shell) -> Self {
        let project = application();
        project.sh(&format!(
            "cp {}/windows/bin/case.dll fat/bin",
            ZOO.display()
        ));
        // The archives are then those of a split into folders, whatever the format.
        project.sh("sed -i '1i archive.compression = \"none\"' kpack.toml");
        match shell {
            Shell::BusyBox => drop(project.sh("mkdir applets; busybox --install -s applets")),
            // Windows has no such names.
            Shell::PowerShell => {
                drop(project.sh("rm -r fat/share/long*; find fat -type l -delete"))
            }
            Shell::Dash => {}
        }
        plug_in(&project, &[]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (folder, log) = (project.path("out"), requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let file = percent_encoding::percent_decode_str(&path[1..]).decode_utf8_lossy();
                let (status, body) = match std::fs::read(folder.join(&*file)) {
                    Ok(body) => ("200 OK", body),
                    Err(_) => ("404 Not Found", Vec::new()),
                };
                log.lock().unwrap().push(
                    file.rsplit(['-'])
                        .next()
                        .unwrap()
                        .split('.')
                        .next()
                        .unwrap()
                        .to_owned(),
                );
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Self {
            project,
            shell,
            address,
            requests,
        }
    }

    fn release(&self, version: &str) {
        let format = match self.shell {
            Shell::Dash => "tar.zst",
            Shell::BusyBox => "tar.xz",
            Shell::PowerShell => "zip",
        };
        let mut split = self
            .project
            .kpack(&format!("split fat --output out --format {format} --name"));
        crate::support::run(split.arg(format!("{NAME}-{version}")));
    }

    /// Whether the installer succeeds, and what it prints. `gpus` may be empty.
    fn try_install(&self, before: &str, gpus: &str) -> (bool, String) {
        let (mut command, flag) = match self.shell {
            Shell::Dash => (
                "dash out/install.sh --from $FROM --prefix 'my app'",
                "--gpu",
            ),
            Shell::BusyBox => (
                "PATH=$PWD/tools:$PWD/applets sh out/install.sh --from=$FROM/ --prefix 'my app'",
                "--gpu",
            ),
            Shell::PowerShell => (
                "pwsh -NoProfile out/install.ps1 -From $FROM -Prefix 'my app'",
                "-Gpu",
            ),
        };
        let with_gpus = format!("{command} {flag} {gpus}");
        if !gpus.is_empty() {
            command = &with_gpus;
        }
        let output = output(&mut self.project.script(&format!(
            "export FROM={} no_proxy=127.0.0.1 ROCM_KPACK_SYSROOT=machine HOME=$PWD/home PATH=$PWD/tools:$PATH
            export POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
            {before}
            {command}",
            self.address
        )));
        assert!(!self.project.path("x").exists());
        (output.status.success(), text(&output.stderr))
    }

    /// The packages that an install downloads.
    #[track_caller]
    fn install(&self, before: &str, gpus: &str) -> Vec<String> {
        self.requests.lock().unwrap().clear();
        let (is_done, printed) = self.try_install(before, gpus);
        assert!(is_done, "{printed}");
        let mut packages = self.requests.lock().unwrap().clone();
        packages.sort();
        packages
    }

    fn contents(&self, tree: &str) -> BTreeMap<String, String> {
        let mut entries = self.project.snapshot(tree);
        entries.retain(|path, _| !path.starts_with(".kpack-install"));
        if self.shell == Shell::PowerShell {
            // .NET gives a folder no mode.
            for description in entries.values_mut().filter(|it| it.starts_with("folder")) {
                description.clear();
            }
        }
        entries
    }

    /// Checks that the prefix has just these `packages` of `fat`, and the folder `mine`.
    #[track_caller]
    fn assert_has_only(&self, packages: &str) {
        self.project.sh(&format!(
            "rm -rf folders expected; mkdir -p mine expected; kpack-build split fat --output folders
            for package in {packages} ../mine; do cp -a folders/$package/. expected; done"
        ));
        assert_eq!(self.contents("my app"), self.contents("expected"));
    }

    /// Puts a program in front of the system's.
    fn add_tool(&self, name: &str, script: &str) {
        self.project
            .write(format!("tools/{name}"), format!("#!/bin/sh\n{script}"));
        self.project.sh("chmod +x tools/*");
    }
}

fn an_upgrade_fetches_and_removes_only_what_it_must(shell: Shell) {
    let machine = Machine::new(shell);
    let project = &machine.project;
    project.sh(
        "mkdir fat/was-folder fat/gone; touch fat/was-folder/a fat/was-file fat/gone/a fat/var/old",
    );
    machine.release("1.0");
    assert_eq!(machine.install("", "GFX1100"), ["host", "radeon"]);
    machine.assert_has_only("host radeon");
    assert!(machine.install("", "").is_empty());
    assert_eq!(machine.install("", "gfx942:xnack-"), ["instinct"]);
    assert_eq!(
        machine.install("rm my?app/lib/rocblas/library/*", ""),
        ["radeon"]
    );

    project.sh(
        "mkdir -p mine/gone; echo mine >mine/gone/notes; cp -r mine/* my?app
        cd fat; rm -r was-* gone var/old; mkdir was-file; touch was-file/a was-folder; echo 2 >one",
    );
    machine.release("1.1-rc1");
    assert_eq!(machine.install("", ""), ["host"]);
    machine.assert_has_only("host instinct radeon");

    project.sh("sed -i s/instinct/cdna/ kpack.toml");
    machine.release("2.0");
    assert_eq!(machine.install("", ""), ["cdna", "host"]);
    machine.assert_has_only("host cdna radeon");
    project.sh("kpack-build verify my?app");
}

fn a_failure_leaves_the_old_version(shell: Shell) {
    let machine = Machine::new(shell);
    let project = &machine.project;
    machine.release("1.0");
    machine.install("", "radeon");
    let before = project.snapshot("my app");
    project.sh("echo 2 >fat/one; echo 2 >fat/lib/rocblas/library/Kernels_gfx1100.dat; mkdir fat/zz; touch fat/new fat/zz/a");
    machine.release("1.1");
    project.sh("cp -r out whole");
    for (fault, cause) in [
        ("echo >>\"$(echo out/*1.1-host*)\"", "its SHA-256 differs"),
        ("rm out/*1.1-host*", "cannot download"),
        (
            "cp whole/* out; touch 'my app/zz'",
            "is in the way of a folder",
        ),
    ] {
        let (is_done, printed) = machine.try_install(fault, "");
        assert!(!is_done);
        assert_has(&printed, cause);
        project.sh("rm -f my?app/zz");
        assert_eq!(project.snapshot("my app"), before);
    }
    machine.install("", "");
    machine.assert_has_only("host radeon");
}

fn it_says_what_it_has_for_other_gpus(shell: Shell) {
    let machine = Machine::new(shell);
    machine.release("1.0");
    let (is_done, printed) = machine.try_install("", "gfx803");
    assert!(!is_done && !machine.project.path("my app").exists());
    assert_has(
        &printed,
        "has no code for gfx803. It has code for: gfx1100\n",
    );

    let (is_done, printed) = machine.try_install("", "");
    assert!(is_done, "{printed}");
    assert_has(&printed, "the code of all GPUs is installed");
    machine.assert_has_only("host instinct radeon");

    machine.add_tool("offload-arch", "echo gfx803; echo gfx942:sramecc+");
    let (_, printed) = machine.try_install("", "");
    assert_has(&printed, "has no code for gfx803");
    assert_has(
        &printed,
        "has code for gfx942. All of it has code for: gfx1100\n",
    );
    machine.assert_has_only("host instinct");
}

fn what_else_is_in_the_prefix_stays(shell: Shell) {
    let machine = Machine::new(shell);
    let project = &machine.project;
    project.sh("mkdir -p fat/man 'my app/lib64' 'my app/pages'; touch fat/man/a.1 fat/LICENSE 'my app/lib64/other.so'
        ln -s lib64 'my app/lib'; ln -s pages 'my app/man'");
    machine.release("1.0");
    machine.install("", "radeon,gfx11OO");
    // A product of its own, whose binary stays fat.
    project.sh(
        "mv fat app; mkdir fat; touch fat/LICENSE; cp app/bin/case.dll fat/plugin.dll
        mv kpack.toml app.toml; echo 'exclude = [\"**\"]' >kpack.toml",
    );
    machine.release("1.0-h264");
    assert_eq!(machine.install("", "gfx1100"), ["host"]);

    project.sh(
        "rm -r fat app/man app/LICENSE; mv app fat; mv app.toml kpack.toml; touch stamp; sleep 0.1",
    );
    machine.release("1.1");
    let (is_done, printed) = machine.try_install("", "");
    assert!(is_done && !printed.contains("gfx11oo"), "{printed}");
    project.sh(
        "cd my?app; test -L lib; test -L man; ls LICENSE plugin.dll lib/other.so; test ! -e man/a.1
        test one -nt ../stamp; kpack-build doctor lib64/libsample.so.1.0 --gpu gfx1100",
    );
}

macro_rules! with_each_shell {
    ($($test:ident),*) => {$(
        mod $test {
            with_each_shell!(@one $test, dash Dash, busybox BusyBox, powershell PowerShell);
        }
    )*};
    (@one $test:ident, $($name:ident $shell:ident),*) => {$(
        #[test]
        #[ignore = "needs tests/run.sh"]
        fn $name() {
            super::$test(super::Shell::$shell);
        }
    )*};
}

with_each_shell!(
    an_upgrade_fetches_and_removes_only_what_it_must,
    a_failure_leaves_the_old_version,
    it_says_what_it_has_for_other_gpus,
    what_else_is_in_the_prefix_stays
);

#[test]
#[ignore = "needs tests/run.sh"]
fn the_driver_names_the_gpus_and_hips_variables_rename_them() {
    for shell in [Shell::Dash, Shell::BusyBox] {
        let machine = Machine::new(shell);
        machine.release("1.0");
        plug_in(&machine.project, &[90_010, 80_003]);
        for (variables, packages) in [
            ("", &["host", "instinct"][..]),
            ("HSA_OVERRIDE_GFX_VERSION=11.0.0", &["host", "radeon"]),
            (
                "HSA_OVERRIDE_GFX_VERSION_2=10.3.0",
                &["host", "instinct", "radeon"],
            ),
        ] {
            assert_eq!(
                machine.install(&format!("rm -rf my?app; export A=1 {variables}"), ""),
                packages
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_kill_at_any_rename_leaves_each_binary_its_code() {
    let machine = Machine::new(Shell::Dash);
    let project = &machine.project;
    project.sh("mkdir fat/lib64; echo old >fat/lib64/shared");
    machine.release("1.0");
    machine.install("", "gfx1100");
    // The stale name `lib64/shared` then leads to a live file. The archives get new names too.
    project.sh(
        "cp -a my?app old; rm -r fat/lib64; ln -s lib fat/lib64; echo new >fat/lib/shared
        sed -i s/none/zstd/ kpack.toml",
    );
    machine.release("1.1");
    machine.add_tool("mv", "echo >>renames; [ $(wc -l <renames) != \"$KILL_AT\" ] || exec kill -9 $PPID; exec /bin/mv \"$@\"");
    for step in 1.. {
        let (is_done, _) = machine.try_install(
            &format!("rm -rf renames my?app; cp -a old 'my app'; export KILL_AT={step}"),
            "",
        );
        if is_done {
            assert!(step > 10);
            break;
        }
        project.sh("kpack-build doctor my?app/bin --gpu gfx1100; kpack-build doctor my?app/lib/libsample.so.1.0 --gpu gfx1100");
        machine.install("", "");
        machine.assert_has_only("host radeon");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_written_scripts_pass_their_linters() {
    let machine = Machine::new(Shell::Dash);
    machine.release("1.0");
    // These two warn of a `$` and of a curly quote in the name, which are meant as text.
    machine
        .project
        .sh("shellcheck --exclude SC2016,SC1112 out/install.sh");
    assert!(machine.project.read("out/install.ps1").is_ascii());
}
