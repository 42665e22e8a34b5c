/// What tells a file from another that takes its name, and from its own earlier self.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Its device, and its number there.
    pub inode: (u64, u64),
    /// How many names it has.
    pub links: u64,
    /// When it last changed in any way, in seconds and nanoseconds. Unlike the time of
    /// modification, no program on Unix can set this.
    pub changed: (i64, i64),
}
