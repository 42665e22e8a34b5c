use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::mem;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;

use super::{MAX_RECORD_BYTES, rotated_numbers, rotated_path};
use crate::{Error, ErrorKind, os};

/// A writer that has not yet noticed a rotation adds to the old file, so we watch it this long.
const LATE_RECORDS: Duration = Duration::from_secs(5);
const BLOCK_BYTES: usize = 64 << 10;

/// One line of the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// A JSON text, without its line end.
    Record(String),
    /// What a crash or a full disk left of a record.
    Damaged,
}

/// Reads the log from its oldest kept record on, and can follow it through rotations.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    /// Oldest first.
    files: Vec<Segment>,
    current: usize,
    known_numbers: Vec<u64>,
}

#[derive(Debug)]
struct Segment {
    file: BufReader<File>,
    /// A line whose end has not been written yet.
    partial: Vec<u8>,
    overlong: bool,
    rotated: Option<Instant>,
    /// What is left to read backwards: this many bytes of the file, and then `held`.
    earlier: u64,
    held: Vec<u8>,
}

impl Reader {
    /// Starts at the oldest record. A log that does not exist yet reads as empty.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let path = os::follow_links(path).map_err(|error| ErrorKind::Read(error).at(path))?;
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(ErrorKind::NotAFile.at(&path));
        }
        Ok(Self { path, files: Vec::new(), current: 0, known_numbers: Vec::new() })
    }

    /// Starts after the newest record, so that [`previous_line`](Self::previous_line) gives those
    /// that are there, and [`next_line`](Self::next_line) those that are added.
    pub fn open_at_end(path: impl AsRef<Path>) -> Result<Self, Error> {
        let mut reader = Self::open(path)?;
        let found = reader.find_files();
        let skipped = found.and_then(|()| reader.files.iter_mut().try_for_each(Segment::skip));
        skipped.map_err(|error| ErrorKind::Read(error).at(&reader.path))?;
        Ok(reader)
    }

    /// The newest line not yet given of those before the start. Only as much as it takes is read.
    pub fn previous_line(&mut self) -> Result<Option<Line>, Error> {
        let line = self.files.iter_mut().rev().find_map(|file| file.previous_line().transpose());
        line.transpose().map_err(|error| ErrorKind::Read(error).at(&self.path))
    }

    /// The next line, or `None` if there is none for now. To follow the log, pause and ask again.
    pub fn next_line(&mut self) -> Result<Option<Line>, Error> {
        self.advance().map_err(|error| ErrorKind::Read(error).at(&self.path))
    }

    fn advance(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.read_on()? {
            return Ok(Some(line));
        }
        self.find_files()?;
        self.current = 0;
        self.read_on()
    }

    fn read_on(&mut self) -> io::Result<Option<Line>> {
        while let Some(segment) = self.files.get_mut(self.current) {
            if let Some(line) = segment.next_line()? {
                return Ok(Some(line));
            }
            if segment.rotated.is_none_or(|at| at.elapsed() < LATE_RECORDS) {
                self.current += 1;
            } else if self.files.remove(self.current).is_torn() {
                return Ok(Some(Line::Damaged));
            }
        }
        Ok(None)
    }

    fn find_files(&mut self) -> io::Result<()> {
        // The live file is opened first: if it is rotated meanwhile, the listing has it too.
        let live = open_if_present(&self.path)?;
        let numbers = rotated_numbers(&self.path)?;
        for number in &numbers {
            if self.known_numbers.binary_search(number).is_err()
                && let Some(file) = open_if_present(&rotated_path(&self.path, *number))?
            {
                self.add(file)?;
            }
        }
        self.known_numbers = numbers;
        let live = live.map(|file| self.add(file)).transpose()?;
        for (index, segment) in self.files.iter_mut().enumerate() {
            if Some(index) == live {
                segment.rewind_if_emptied()?;
            } else {
                segment.rotated.get_or_insert_with(Instant::now);
            }
        }
        Ok(())
    }

    /// Adds a file unless it is open already, and returns its place.
    fn add(&mut self, file: File) -> io::Result<usize> {
        for (index, segment) in self.files.iter().enumerate() {
            if os::is_same(segment.file.get_ref(), &file)? {
                return Ok(index);
            }
        }
        let file = BufReader::new(file);
        self.files.push(Segment {
            file,
            partial: Vec::new(),
            overlong: false,
            rotated: None,
            earlier: 0,
            held: Vec::new(),
        });
        Ok(self.files.len() - 1)
    }
}

impl Segment {
    fn next_line(&mut self) -> io::Result<Option<Line>> {
        loop {
            let room = (MAX_RECORD_BYTES + 1).saturating_sub(self.partial.len());
            let length = (&mut self.file).take(room as u64).read_until(b'\n', &mut self.partial)?;
            if self.partial.pop_if(|last| *last == b'\n').is_some() {
                let bytes = mem::take(&mut self.partial);
                if mem::take(&mut self.overlong) {
                    return Ok(Some(Line::Damaged));
                } else if !bytes.trim_ascii().is_empty() {
                    return Ok(Some(classify(bytes)));
                }
            } else if self.partial.len() > MAX_RECORD_BYTES {
                self.overlong = true;
                self.partial.clear();
            } else if length == 0 {
                return Ok(None);
            }
        }
    }

    /// Goes to the end, which may be in the middle of a line.
    fn skip(&mut self) -> io::Result<()> {
        self.earlier = self.file.seek(SeekFrom::End(0))?;
        let unfinished = self.take_back_to_line_end()?;
        self.overlong = unfinished.is_none();
        self.partial = unfinished.unwrap_or_default();
        Ok(())
    }

    fn previous_line(&mut self) -> io::Result<Option<Line>> {
        while self.earlier > 0 || !self.held.is_empty() {
            match self.take_back_to_line_end()? {
                Some(bytes) if bytes.trim_ascii().is_empty() => {}
                bytes => return Ok(Some(bytes.map_or(Line::Damaged, classify))),
            }
        }
        Ok(None)
    }

    /// What follows the last line end that is left, unless it is too long for a record.
    fn take_back_to_line_end(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut is_overlong = false;
        loop {
            let end = memchr::memrchr(b'\n', &self.held);
            if end.is_some() || self.earlier == 0 {
                let line = self.held.split_off(end.map_or(0, |end| end + 1));
                self.held.pop();
                return Ok((!is_overlong && line.len() <= MAX_RECORD_BYTES).then_some(line));
            }
            if self.held.len() > MAX_RECORD_BYTES {
                is_overlong = true;
                self.held.clear();
            }
            // Doubling keeps a long line's cost linear.
            let length = self.earlier.min(self.held.len().max(BLOCK_BYTES) as u64);
            self.earlier -= length;
            let (mut block, place) = (Vec::new(), self.file.stream_position()?);
            self.file.seek(SeekFrom::Start(self.earlier))?;
            (&mut self.file).take(length).read_to_end(&mut block)?;
            self.file.seek(SeekFrom::Start(place))?;
            block.append(&mut self.held);
            self.held = block;
        }
    }

    fn is_torn(&self) -> bool {
        self.overlong || !self.partial.is_empty()
    }

    /// Someone may have cleared the log by truncating it.
    fn rewind_if_emptied(&mut self) -> io::Result<()> {
        if self.file.get_ref().metadata()?.len() < self.file.stream_position()? {
            self.partial.clear();
            self.overlong = false;
            self.file.rewind()?;
        }
        Ok(())
    }
}

fn classify(bytes: Vec<u8>) -> Line {
    match String::from_utf8(bytes) {
        Ok(text) if serde_json::from_str::<IgnoredAny>(&text).is_ok() => Line::Record(text),
        _ => Line::Damaged,
    }
}

fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    os::found(os::wary().read(true).open(path).and_then(os::refuse_link))
}
