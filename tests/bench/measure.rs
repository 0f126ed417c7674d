//! Times whole processes side by side.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

/// A contender that has taken this long in all is not run again.
const PATIENCE: Duration = Duration::from_secs(30);

fn output(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn run(command: &mut Command) {
    output(command);
}

/// An empty folder.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("bench")
        .join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn files(tree: &Path) -> impl Iterator<Item = (PathBuf, u64)> + use<> {
    let entries = walkdir::WalkDir::new(tree)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    entries
        .filter(|it| it.file_type().is_file())
        .map(|it| (it.path().to_owned(), it.metadata().unwrap().len()))
}

type Prepare = Box<dyn Fn(&Path)>;

enum Clock {
    Wall,
    /// The command prints the seconds that count.
    Own,
}

/// One command to time. It runs in an empty folder, whose contents afterwards count as its output.
pub struct Contender {
    label: String,
    command: Command,
    prepare: Option<Prepare>,
    clock: Clock,
    /// Wall time, busy cores and peak KiB of each run.
    runs: Vec<(Duration, f64, u64)>,
}

impl Contender {
    pub fn new(label: &str, program: impl AsRef<OsStr>, arguments: &[&dyn AsRef<OsStr>]) -> Self {
        let mut command = Command::new("time");
        command
            .args(["-f", "%U %S %M", "-o", "../usage"])
            .arg(program)
            .args(arguments);
        Self {
            label: label.to_owned(),
            command,
            prepare: None,
            clock: Clock::Wall,
            runs: Vec::new(),
        }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// For what is too short to be timed from outside: it prints its own seconds.
    pub fn timing_itself(self) -> Self {
        Self {
            clock: Clock::Own,
            ..self
        }
    }

    /// Counts user and system time, as bash gives them to the millisecond.
    pub fn timing_cpu(self) -> Self {
        let mut command = Command::new("bash");
        command
            .args([
                "-c",
                r#"TIMEFORMAT="%3U %3S"; { time "$@" >/dev/null; } 2>&1"#,
                "-",
            ])
            .arg(self.command.get_program())
            .args(self.command.get_args());
        Self {
            command,
            clock: Clock::Own,
            ..self
        }
    }

    /// Fills the folder before each run, off the clock.
    pub fn prepare(mut self, prepare: impl Fn(&Path) + 'static) -> Self {
        self.prepare = Some(Box::new(prepare));
        self
    }

    fn run_once(&mut self, folder: &Path) {
        self.prepare.iter().for_each(|prepare| prepare(folder));
        // Otherwise a run pays for writing out what the one before it has left in the cache.
        run(&mut Command::new("sync"));
        let start = Instant::now();
        let printed = output(self.command.current_dir(folder));
        let whole = start.elapsed();
        let wall = match self.clock {
            Clock::Own => Duration::from_secs_f64(
                printed
                    .split_whitespace()
                    .map(|it| it.parse::<f64>().unwrap())
                    .sum(),
            ),
            Clock::Wall => whole,
        };
        let usage = fs::read_to_string(folder.join("../usage")).unwrap();
        let usage: Vec<f64> = usage
            .split_whitespace()
            .map(|it| it.parse().unwrap())
            .collect();
        self.runs.push((
            wall,
            (usage[0] + usage[1]) / whole.as_secs_f64(),
            usage[2] as u64,
        ));
    }
}

pub fn print_header() {
    println!("| Input | Command | Wall | Ours ÷ this | Cores | Peak | Output | Archives |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
}

/// Runs the contenders in turn, `rounds` times, and prints each one's median run. Ours is first.
pub fn race(input: &str, rounds: usize, contenders: impl IntoIterator<Item = Contender>) {
    let mut contenders: Vec<_> = contenders.into_iter().map(|it| (it, 0, 0)).collect();
    for _ in 0..rounds {
        for (index, (contender, output, archives)) in contenders.iter_mut().enumerate() {
            if contender.runs.iter().map(|run| run.0).sum::<Duration>() < PATIENCE {
                let folder = scratch(&format!("run-{index}"));
                contender.run_once(&folder);
                *output = files(&folder).map(|(_, size)| size).sum();
                *archives = files(&folder)
                    .filter(|it| it.0.extension() == Some("kpack".as_ref()))
                    .map(|it| it.1)
                    .sum();
            }
        }
    }
    let megabytes = |bytes: u64| {
        if bytes == 0 {
            String::new()
        } else {
            format!("{:.2} MB", bytes as f64 / 1e6)
        }
    };
    let mut ours = None;
    for (
        Contender {
            label, mut runs, ..
        },
        output,
        archives,
    ) in contenders
    {
        let peak = runs.iter().map(|run| run.2).max().unwrap() / 1024;
        runs.sort_by_key(|run| run.0);
        let (wall, cores, _) = runs[runs.len() / 2];
        let wall = wall.as_secs_f64();
        let (name, ratio) = (
            if ours.is_none() { input } else { "" },
            *ours.get_or_insert(wall) / wall,
        );
        let wall = format!("{:.1$} ms", wall * 1e3, if wall < 0.01 { 2 } else { 0 });
        let (output, archives) = (megabytes(output), megabytes(archives));
        println!(
            "| {name} | {label} | {wall} | {ratio:.2} | {cores:.1} | {peak} MiB | {output} | {archives} |"
        );
    }
}
