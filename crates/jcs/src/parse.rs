//! The ways into the scanner.

use crate::scan::scan;
use crate::{Document, Error, Outline, Parser};

impl Parser {
    /// Checks the input and indexes every value in it.
    ///
    /// # Errors
    /// If the input is not strict JSON or passes a limit, with the line and column.
    pub fn parse<'a>(&self, input: &'a [u8]) -> Result<Document<'a>, Error> {
        scan(input, *self, usize::MAX)
    }

    /// Checks the input's syntax, but indexes only the outermost value's direct children.
    ///
    /// Duplicate keys are found at that level alone.
    pub fn outline<'a>(&self, input: &'a [u8]) -> Result<Outline<'a>, Error> {
        scan(input, *self, 1).map(Outline)
    }
}

impl<'a> Document<'a> {
    /// Parses strictly, with the default [`Parser`].
    ///
    /// # Errors
    /// If the input is not strict JSON or nests too deep, with the line and column.
    pub fn parse(input: &'a [u8]) -> Result<Self, Error> {
        Parser::new().parse(input)
    }
}
