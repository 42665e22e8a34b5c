//! Standard error, written by a thread of its own, so that a reader who stops holds up nothing.

use std::collections::VecDeque;
use std::io;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MAX_BYTES: usize = 1 << 20;
/// How long a line is waited for, which keeps it in order with the process's other output.
const PATIENCE: Duration = Duration::from_millis(250);

struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// Of those, and of the one that is being written.
    bytes: usize,
    dropped: usize,
    /// A wait has run out, and the reader has not caught up since.
    is_behind: bool,
}

static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { lines: VecDeque::new(), bytes: 0, dropped: 0, is_behind: false });
static CHANGED: Condvar = Condvar::new();
static HAS_WRITER: LazyLock<bool> =
    LazyLock::new(|| std::thread::Builder::new().name("stderr".to_owned()).spawn(drain).is_ok());

pub(crate) fn write(line: Vec<u8>) {
    if !*HAS_WRITER {
        return write_now(&line);
    }
    let mut queue = lock();
    if queue.bytes >= MAX_BYTES {
        queue.dropped += 1;
        return;
    }
    queue.bytes += line.len();
    queue.lines.push_back(line);
    CHANGED.notify_all();
    if !queue.is_behind {
        wait_until_written(queue);
    }
}

pub(crate) fn flush() {
    wait_until_written(lock());
}

fn lock() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wait_until_written(queue: MutexGuard<'_, Queue>) {
    let waited = CHANGED.wait_timeout_while(queue, PATIENCE, |queue| queue.bytes > 0);
    let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
    queue.is_behind = queue.bytes > 0;
}

fn drain() {
    loop {
        let waited = CHANGED.wait_while(lock(), |queue| queue.lines.is_empty());
        let line = waited.unwrap_or_else(PoisonError::into_inner).lines.pop_front();
        let line = line.unwrap_or_default();
        write_now(&line);
        let mut queue = lock();
        queue.bytes -= line.len();
        if queue.bytes == 0 && queue.dropped > 0 {
            let count = std::mem::take(&mut queue.dropped);
            let note = format!("toolbound: {count} lines were dropped while nobody read them\n");
            queue.bytes = note.len();
            queue.lines.push_back(note.into_bytes());
        }
        queue.is_behind &= queue.bytes > 0;
        CHANGED.notify_all();
    }
}

fn write_now(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match toolbound_os::write_stderr(bytes).map_err(|error| error.kind()) {
            Ok(written @ 1..) => bytes = bytes.get(written..).unwrap_or_default(),
            Err(io::ErrorKind::Interrupted) => {}
            Err(io::ErrorKind::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            _ => return,
        }
    }
}
