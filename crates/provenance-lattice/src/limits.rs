//! What a hostile chain or call may cost.

/// Caps on size and work. Past one, the answer is an error or a refusal, never a guess.
///
/// A step is about one automaton state visited for one byte. Steps are charged whether or not a
/// cache saves the work, so no decision depends on what ran before it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of JSON in a chain, or in a bound parsed alone. Default: 1 MiB.
    pub chain_bytes: usize,
    /// Hops in a chain. Default: 64.
    pub hops: usize,
    /// Rules in one bound. Default: 4,096.
    pub rules: usize,
    /// Bytes in a `prefix` or `glob` operand. Default: 4 KiB.
    pub pattern_bytes: usize,
    /// Bytes of one call's arguments that may be decoded and normalised. A path that is already
    /// in normal form does not count, nor does text that needs no Unicode normalisation or
    /// folding. Default: 1 MiB.
    pub reading_bytes: usize,
    /// Steps to admit one call. Default: 2^26.
    pub admit_steps: u64,
    /// Steps for one meet. Default: 2^25.
    pub meet_steps: u64,
    /// Steps for one subset question. Default: 2^27.
    pub subset_steps: u64,
    /// Steps for each of the subset question and the meet behind a [`Conferral`](crate::Conferral),
    /// which run on a call's path. Default: 2^21.
    pub conferral_steps: u64,
}

impl Limits {
    pub(crate) const DEFAULT: Self = Self {
        chain_bytes: 1 << 20,
        hops: 64,
        rules: 4096,
        pattern_bytes: 4096,
        reading_bytes: 1 << 20,
        admit_steps: 1 << 26,
        meet_steps: 1 << 25,
        subset_steps: 1 << 27,
        conferral_steps: 1 << 21,
    };

    /// No operand in a chain grows beyond this when it is written for comparing.
    pub(crate) const fn compared_bytes(&self) -> usize {
        self.chain_bytes.saturating_mul(4)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// A budget ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Spent;

/// What is left of the work that one operation may do.
#[derive(Debug)]
pub(crate) struct Budget {
    steps: u64,
    pub(crate) reading_bytes: usize,
    /// Past this size, an array, an object or a number is not compared: it equals nothing.
    pub(crate) compared_bytes: usize,
}

impl Budget {
    pub(crate) fn new(steps: u64, reading_bytes: usize) -> Self {
        Self { steps, reading_bytes, compared_bytes: usize::MAX }
    }

    /// For work on operands alone, whose readings the size of a bound already caps.
    pub(crate) fn of_steps(steps: u64) -> Self {
        Self::new(steps, usize::MAX)
    }

    #[inline]
    pub(crate) fn spend(&mut self, steps: usize) -> Result<(), Spent> {
        let left = self.steps.checked_sub(steps as u64);
        self.steps = left.unwrap_or(0);
        left.map(drop).ok_or(Spent)
    }

    pub(crate) fn spend_reading(&mut self, bytes: usize) -> Result<(), Spent> {
        self.reading_bytes = self.reading_bytes.checked_sub(bytes).ok_or(Spent)?;
        Ok(())
    }
}
