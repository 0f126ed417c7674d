//! Reads code objects out of bundles on every core, holding one object per thread.

use crate::error::{At, Result};
use crate::fs::Input;
use kpack_format::bundle::{Bundle, Entry, PayloadReader};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

/// A code object to read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted<'a> {
    pub input: &'a Input,
    pub bundle: &'a Bundle,
    pub entry: &'a Entry,
}

/// Objects that must be read in turn: one of a plain bundle, or those of a compressed one.
struct Run<'a> {
    objects: Range<usize>,
    reader: Option<PayloadReader<'a, Arc<File>>>,
}

/// Threads take the earliest run that no other is reading from, and put it back before they work on
/// the object. So one huge compressed bundle feeds many threads, many small ones are decoded side by
/// side, and results arrive nearly in order.
struct Queue<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

struct State<'a> {
    /// By their next object.
    ready: BTreeMap<usize, Box<Run<'a>>>,
    /// The first object that is in no run yet.
    next: usize,
    being_read: usize,
    /// The objects that threads have taken and not finished.
    in_work: BTreeSet<usize>,
    failed: bool,
}

/// Calls `visit` with the position in `wanted` and the bytes of each object, and a state per thread.
/// A bundle's objects should be together, in offset order.
///
/// While the caller `is_full` of results that came before their turn, no thread runs further ahead.
pub(crate) fn for_each<S>(
    wanted: &[Wanted<'_>],
    is_full: impl Fn() -> bool + Sync,
    new_state: impl Fn() -> Result<S> + Sync,
    visit: impl Fn(&mut S, usize, &[u8]) -> Result<()> + Sync,
) -> Result<()> {
    let state = State {
        ready: BTreeMap::new(),
        next: 0,
        being_read: 0,
        in_work: BTreeSet::new(),
        failed: false,
    };
    let queue = Queue { state: Mutex::new(state), changed: Condvar::new() };
    let work = || -> Result<()> {
        let (mut state, mut scratch) = (new_state()?, Vec::new());
        while let Some(mut run) = queue.take(wanted, &is_full) {
            let index = run.objects.start;
            let object = run.read(&wanted[index], &mut scratch);
            queue.put_back(object.is_ok().then_some(run));
            visit(&mut state, index, object?)?;
            queue.finish(index);
        }
        Ok(())
    };
    let threads = rayon::current_num_threads().min(wanted.len());
    (0..threads)
        .into_par_iter()
        .with_max_len(1)
        .try_for_each(|_| work().inspect_err(|_| queue.fail()))
}

impl<'a> Run<'a> {
    fn read<'b>(&mut self, wanted: &Wanted<'a>, scratch: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let source = &wanted.input.source;
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => PayloadReader::new(wanted.bundle, Arc::new(wanted.input.open()?)),
        };
        let object = reader.read(wanted.entry, scratch).at(source)?;
        self.objects.start += 1;
        if self.objects.is_empty() {
            reader.finish().at(source)?;
        } else {
            self.reader = Some(reader);
        }
        Ok(object)
    }
}

impl<'a> Queue<'a> {
    fn take(&self, wanted: &[Wanted<'a>], is_full: impl Fn() -> bool) -> Option<Box<Run<'a>>> {
        let must_wait = |state: &mut State<'_>| {
            let next = state.ready.keys().next().copied().unwrap_or(state.next);
            let is_ahead = state.in_work.first().is_some_and(|&earliest| earliest < next);
            let may_come = next == wanted.len() && state.being_read > 0;
            !state.failed && (may_come || (next < wanted.len() && is_ahead && is_full()))
        };
        let mut state = self.changed.wait_while(self.state.lock().unwrap(), must_wait).unwrap();
        if state.failed {
            return None;
        }
        let run = match state.ready.pop_first() {
            Some((_, run)) => run,
            None => {
                let start = state.next;
                let bundle = wanted.get(start)?.bundle;
                let in_stream =
                    |it: &&Wanted<'_>| bundle.is_compressed() && std::ptr::eq(it.bundle, bundle);
                state.next += 1 + wanted[start + 1..].iter().take_while(in_stream).count();
                Box::new(Run { objects: start..state.next, reader: None })
            }
        };
        state.being_read += 1;
        state.in_work.insert(run.objects.start);
        Some(run)
    }

    fn put_back(&self, run: Option<Box<Run<'a>>>) {
        let mut state = self.state.lock().unwrap();
        state.being_read -= 1;
        if let Some(run) = run.filter(|run| !run.objects.is_empty()) {
            state.ready.insert(run.objects.start, run);
        }
        self.changed.notify_all();
    }

    fn finish(&self, object: usize) {
        self.state.lock().unwrap().in_work.remove(&object);
        self.changed.notify_all();
    }

    fn fail(&self) {
        self.state.lock().unwrap().failed = true;
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::{Wanted, for_each};
    use crate::binary::code_file::{CodeFile, Holding};
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn few_results_wait_behind_a_slow_object() {
        const THREADS: usize = 4;
        const ROOM: usize = 10;
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/sample/tree/bin/sample");
        let file = CodeFile::open(sample).unwrap();
        let Holding::Fat(fat) = &file.content else { panic!("the sample is fat") };
        let bundles = vec![fat.bundles[0].clone(); 500];
        let wanted = bundles.iter().map(|bundle| Wanted {
            input: &file.input,
            bundle,
            entry: &bundle.entries[1],
        });
        let wanted: Vec<_> = wanted.collect();

        let (done, ahead_of_the_first) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let visit = |_: &mut (), index: usize, _: &[u8]| {
            if index == 0 {
                std::thread::sleep(std::time::Duration::from_millis(200));
                ahead_of_the_first.store(done.load(SeqCst), SeqCst);
            }
            done.fetch_add(1, SeqCst);
            Ok(())
        };
        let run = || for_each(&wanted, || done.load(SeqCst) >= ROOM, || Ok(()), visit);
        crate::fs::with_threads(Some(THREADS), run).unwrap();
        assert_eq!(done.load(SeqCst), wanted.len());
        assert!(ahead_of_the_first.load(SeqCst) < ROOM + THREADS);
    }
}
