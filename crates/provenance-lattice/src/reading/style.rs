//! What a server's settings and platform add to every reading.

/// How a string is spelt before it is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Style {
    /// Unicode simple case folding.
    pub(crate) fold: bool,
    pub(crate) windows: Windows,
}

/// Whether Windows opens a string.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Windows {
    No,
    /// It may, but the string could be anything else. That refuses more, and admits nothing more.
    Maybe,
    /// It does, so case and the choice of separator do not count.
    Path,
}

impl Style {
    pub(crate) const EXACT: Self = Self { fold: false, windows: Windows::No };
    pub(crate) const FOLDED: Self = Self { fold: true, windows: Windows::No };
    pub(crate) const ALL: [Self; 6] = [
        Self::EXACT,
        Self::FOLDED,
        Self { fold: false, windows: Windows::Maybe },
        Self { fold: true, windows: Windows::Maybe },
        Self { fold: false, windows: Windows::Path },
        Self { fold: true, windows: Windows::Path },
    ];

    #[inline]
    pub(crate) fn on_windows(self) -> bool {
        self.windows != Windows::No
    }

    #[inline]
    pub(crate) fn is_windows_path(self) -> bool {
        self.windows == Windows::Path
    }

    #[inline]
    pub(crate) fn ignores_case(self) -> bool {
        self.fold || self.is_windows_path()
    }

    pub(crate) fn separators(self) -> &'static [char] {
        if self.on_windows() { &['/', '\\'] } else { &['/'] }
    }

    pub(crate) fn as_windows_path(self) -> Self {
        Self { windows: Windows::Path, ..self }
    }
}
