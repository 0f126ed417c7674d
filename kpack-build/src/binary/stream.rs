//! Reads code objects out of bundles on every core, in bounded memory.

use crate::error::{At, Result};
use crate::fs::Input;
use kpack_format::bundle::{Bundle, DecoderMemory, Entry, PayloadReader};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

/// More threads start no further work while their buffers and decoders hold this many bytes.
pub(crate) const MEMORY_BUDGET: u64 = 128 << 20;
/// This many objects are in work whatever their size, so that reading and compressing overlap.
const MIN_IN_WORK: usize = 2;
/// A decoder's memory is used again if it is at most this many times too large. More would keep others from starting.
const MAX_OVERSIZE: u64 = 4;
/// The share of the budget for one file, where several are rewritten side by side.
pub(crate) const FILE_BUDGET: u64 = MEMORY_BUDGET / MIN_IN_WORK as u64;

/// Cuts `work` into batches that can each be done on every core within `budget`. It is for work on
/// whole bundles or files, which [`for_each`] cannot schedule.
pub(crate) fn batches<T>(mut work: &[T], budget: u64, memory: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let mut batches = Vec::new();
    while !work.is_empty() {
        let mut held: u64 = 0;
        let mut holders = 0;
        let mut length = 0;
        for piece in work {
            let needed = memory(piece);
            held = held.saturating_add(needed);
            if needed > 0 && held > budget && holders >= MIN_IN_WORK {
                break;
            }
            holders += usize::from(needed > 0);
            length += 1;
        }
        let (batch, rest) = work.split_at(length);
        batches.push(batch);
        work = rest;
    }
    batches
}

/// A code object to read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ObjectToRead<'a> {
    pub input: &'a Input,
    pub bundle: &'a Bundle,
    pub entry: &'a Entry,
}

/// A code object that has been read, in a buffer that the visitor may change.
pub(crate) struct Payload<'a> {
    pub buffer: &'a mut Vec<u8>,
    pub place: Range<usize>,
}

impl Payload<'_> {
    pub fn code(&self) -> &[u8] {
        &self.buffer[self.place.clone()]
    }
}

/// Objects that must be read in turn: one of a plain bundle, or those of a compressed one.
struct Run<'a> {
    objects: Range<usize>,
    reader: Option<PayloadReader<'a, Arc<File>>>,
    /// The memory that its decoder may take.
    window: u64,
    /// That memory, before the first object and after the last.
    memory: DecoderMemory,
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
    /// The buffers that no thread is using, smallest first.
    spare: Vec<Vec<u8>>,
    /// A run that has ended, and whose memory the next to begin will take over.
    ended: Option<Box<Run<'a>>>,
    /// The bytes of all buffers, and of the decoders of the runs that have begun or are in `ended`.
    held: u64,
    /// How many threads wait. Waking none would still cost a system call.
    waiting: usize,
    failed: bool,
}

/// Calls `visit` with the position in `wanted` and the bytes of each object, and a state per thread.
/// A bundle's objects should be together, in offset order.
///
/// While `is_full` says that the caller holds too many early results, no thread runs further ahead.
pub(crate) fn for_each<S>(
    wanted: &[ObjectToRead<'_>],
    is_full: impl Fn() -> bool + Sync,
    new_state: impl Fn() -> Result<S> + Sync,
    visit: impl Fn(&mut S, usize, Payload<'_>) -> Result<()> + Sync,
) -> Result<()> {
    let state = State {
        ready: BTreeMap::new(),
        next: 0,
        being_read: 0,
        in_work: BTreeSet::new(),
        spare: Vec::new(),
        ended: None,
        held: 0,
        waiting: 0,
        failed: false,
    };
    let queue = Queue {
        state: Mutex::new(state),
        changed: Condvar::new(),
    };
    let work = || -> Result<()> {
        let mut state = None;
        let mut last = LastInput::default();
        while let Some((mut run, mut buffer)) = queue.take(wanted, &is_full) {
            let index = run.objects.start;
            let place = run.read(&wanted[index], &mut last, &mut buffer);
            queue.put_back(place.is_ok().then_some(run), wanted);
            let mut own = state.take().map_or_else(&new_state, Ok)?;
            visit(
                &mut own,
                index,
                Payload {
                    place: place?,
                    buffer: &mut buffer,
                },
            )?;
            state = Some(own);
            queue.finish(index, buffer);
        }
        Ok(())
    };
    let threads = rayon::current_num_threads().min(wanted.len());
    (0..threads)
        .into_par_iter()
        .with_max_len(1)
        .try_for_each(|_| work().inspect_err(|_| queue.fail()))
}

/// The file that a thread has last read from. It stays open, since the next object is usually in it too.
#[derive(Default)]
struct LastInput<'a>(Option<(&'a Input, Arc<File>)>);

impl<'a> LastInput<'a> {
    fn open(&mut self, input: &'a Input) -> Result<Arc<File>> {
        let file = match self.0.take() {
            Some((last, file)) if std::ptr::eq(last, input) => {
                input.check(&file.metadata().at(&input.source)?)?;
                file
            }
            _ => Arc::new(input.open()?),
        };
        self.0 = Some((input, file.clone()));
        Ok(file)
    }
}

impl<'a> Run<'a> {
    fn read(
        &mut self,
        wanted: &ObjectToRead<'a>,
        last: &mut LastInput<'a>,
        scratch: &mut Vec<u8>,
    ) -> Result<Range<usize>> {
        let source = &wanted.input.source;
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => {
                let file = last.open(wanted.input)?;
                PayloadReader::with_memory(wanted.bundle, file, mem::take(&mut self.memory))
            }
        };
        let place = reader.read_to_place(wanted.entry, scratch).at(source)?;
        self.objects.start += 1;
        if self.objects.is_empty() {
            self.memory = reader.finish_with_memory().at(source)?;
        } else {
            self.reader = Some(reader);
        }
        Ok(place)
    }
}

/// The most that a decoder of `bundle` holds. clang's window is the whole decoded bundle, up to 128 MiB.
pub(crate) fn window(bundle: &Bundle) -> u64 {
    let decoded: u64 = bundle.entries.iter().map(|it| it.size).sum();
    if bundle.is_compressed() {
        decoded.min(128 << 20)
    } else {
        0
    }
}

impl<'a> State<'a> {
    /// Makes a run of the next objects. The caller has added its [`growth`](Self::growth) to `held`.
    fn begin_run(&mut self, wanted: &[ObjectToRead<'a>]) -> Box<Run<'a>> {
        let start = self.next;
        let bundle = wanted[start].bundle;
        let in_stream =
            |it: &&ObjectToRead<'_>| bundle.is_compressed() && std::ptr::eq(it.bundle, bundle);
        self.next += 1 + wanted[start + 1..].iter().take_while(in_stream).count();
        let mut run = Box::new(Run {
            objects: start..self.next,
            reader: None,
            window: window(bundle),
            memory: DecoderMemory::default(),
        });
        if let Some(ended) = self.ended.take() {
            run.memory = ended.memory;
            run.window = run.window.max(ended.window);
        }
        run
    }

    /// The position in `spare` of the smallest buffer that holds `size` bytes, or else of the largest.
    fn buffer_for(&self, size: u64) -> Option<usize> {
        let last = self.spare.len().checked_sub(1)?;
        Some(
            self.spare
                .partition_point(|it| (it.len() as u64) < size)
                .min(last),
        )
    }

    /// By how many bytes `held` would grow if a thread took the object `next`.
    fn growth(&self, next: &ObjectToRead<'_>) -> u64 {
        let at_hand = self
            .buffer_for(next.entry.size)
            .map_or(0, |at| self.spare[at].len() as u64);
        let mut growth = next.entry.size.saturating_sub(at_hand);
        if self.ready.is_empty() {
            let taken_over = self.ended.as_ref().map_or(0, |run| run.window);
            growth += window(next.bundle).saturating_sub(taken_over);
        }
        growth
    }
}

impl<'a> Queue<'a> {
    /// The run of the next object, and a buffer for that object.
    fn take(
        &self,
        wanted: &[ObjectToRead<'a>],
        is_full: impl Fn() -> bool,
    ) -> Option<(Box<Run<'a>>, Vec<u8>)> {
        let next_of = |state: &State<'_>| state.ready.keys().next().copied().unwrap_or(state.next);
        let must_wait = |state: &mut State<'_>| {
            let next = next_of(state);
            let Some(object) = wanted.get(next) else {
                return !state.failed && state.being_read > 0;
            };
            let is_ahead = state
                .in_work
                .first()
                .is_some_and(|&earliest| earliest < next);
            let growth = state.growth(object);
            // Reading and compressing overlap with one decoder too, so a further one gets no exception.
            let adds_decoder =
                state.ready.is_empty() && state.being_read > 0 && window(object.bundle) > 0;
            let is_exempt = state.in_work.len() < MIN_IN_WORK && !adds_decoder;
            let lacks_memory = growth > 0 && state.held + growth > MEMORY_BUDGET && !is_exempt;
            !state.failed && (lacks_memory || (is_ahead && is_full()))
        };
        let mut state = self.state.lock().unwrap();
        state.waiting += 1;
        state = self.changed.wait_while(state, must_wait).unwrap();
        state.waiting -= 1;
        let object = wanted.get(next_of(&state)).filter(|_| !state.failed)?;
        state.held += state.growth(object);
        let buffer = state
            .buffer_for(object.entry.size)
            .map(|at| state.spare.remove(at))
            .unwrap_or_default();
        let run = match state.ready.pop_first() {
            Some((_, run)) => run,
            None => state.begin_run(wanted),
        };
        state.being_read += 1;
        state.in_work.insert(run.objects.start);
        Some((run, buffer))
    }

    fn put_back(&self, run: Option<Box<Run<'a>>>, wanted: &[ObjectToRead<'a>]) {
        let mut state = self.state.lock().unwrap();
        state.being_read -= 1;
        let next = wanted.get(state.next);
        let suits_next = |run: &Run<'_>| {
            run.window > 0 && next.is_some_and(|it| run.window <= window(it.bundle) * MAX_OVERSIZE)
        };
        match run {
            Some(run) if !run.objects.is_empty() => {
                state.ready.insert(run.objects.start, run);
            }
            Some(run) if state.ended.is_none() && suits_next(&run) => state.ended = Some(run),
            Some(run) if run.window > 0 => {
                // Freeing a window takes too long for the others to wait.
                let window = run.window;
                drop(state);
                drop(run);
                state = self.state.lock().unwrap();
                state.held -= window;
            }
            _ => {}
        }
        self.wake(&state);
    }

    fn finish(&self, object: usize, buffer: Vec<u8>) {
        let mut state = self.state.lock().unwrap();
        state.in_work.remove(&object);
        let place = state.spare.partition_point(|it| it.len() < buffer.len());
        state.spare.insert(place, buffer);
        self.wake(&state);
    }

    fn wake(&self, state: &State<'_>) {
        if state.waiting > 0 {
            self.changed.notify_all();
        }
    }

    fn fail(&self) {
        self.state.lock().unwrap().failed = true;
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::{ObjectToRead, for_each};
    use crate::binary::code_file::{CodeFile, DeviceCode};
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    const SAMPLE: &str = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/sample/tree/bin/sample"
    );

    #[test]
    fn a_batch_stays_in_its_budget_but_for_two_pieces() {
        let batches = super::batches(&[4, 0, 4, 2, 1, 30, 0, 30, 0, 30], 10, |&size| size);
        assert_eq!(batches, [&[4, 0, 4, 2][..], &[1, 30, 0], &[30, 0, 30]]);
    }

    /// `count` times the first code object of `file`.
    fn read_again(file: &CodeFile, count: usize) -> Vec<ObjectToRead<'_>> {
        let DeviceCode::Fat(fat) = &file.code else {
            panic!("the sample is fat")
        };
        let bundle = &fat.bundles[0];
        let object = ObjectToRead {
            input: &file.input,
            bundle,
            entry: &bundle.entries[1],
        };
        vec![object; count]
    }

    #[test]
    fn a_change_between_two_objects_is_an_error() {
        let copy = tempfile::NamedTempFile::new().unwrap();
        std::fs::copy(SAMPLE, &copy).unwrap();
        let file = CodeFile::open(copy.path()).unwrap();
        let wanted = read_again(&file, 2);
        let change = |_: &mut (), _, _: super::Payload<'_>| file.input.backdate();
        let run = || for_each(&wanted, || false, || Ok(()), change);
        let error = crate::fs::with_threads(Some(1), run).unwrap_err();
        assert!(error.to_string().ends_with("it changed while it was read"));
    }

    #[test]
    fn few_results_wait_behind_a_slow_object() {
        const THREADS: usize = 4;
        const ROOM: usize = 10;
        let file = CodeFile::open(SAMPLE).unwrap();
        let wanted = read_again(&file, 500);

        let (done, ahead_of_the_first) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let visit = |_: &mut (), index: usize, _: super::Payload<'_>| {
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
