//! Lines over file descriptors.

#[cfg(unix)]
mod fd;
mod reader;
#[cfg(windows)]
mod windows;
#[cfg(unix)]
mod writer;

#[cfg(unix)]
pub(crate) use fd::Fd;
pub(crate) use reader::LineReader;
#[cfg(windows)]
pub(crate) use windows::{Fd, LineWriter};
#[cfg(unix)]
pub(crate) use writer::LineWriter;
