//! Lines over file descriptors.

mod fd;
mod reader;
mod writer;

pub(crate) use fd::Fd;
pub(crate) use reader::LineReader;
pub(crate) use writer::LineWriter;
