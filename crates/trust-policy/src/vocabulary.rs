/// A word or member that a closed vocabulary does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The value is not one of the field's words, or has the wrong type.
    #[error("{field} cannot be {found}; expected {}", expected.join(" or "))]
    BadValue {
        /// The field at fault.
        field: &'static str,
        /// What was found, escaped.
        found: String,
        /// What the field takes.
        expected: &'static [&'static str],
    },
    /// There is no label of this name.
    #[error(
        "{0:?} is not a label; expected effect, egress, dataSensitivity, reversible or idempotent"
    )]
    UnknownLabel(String),
}

impl Error {
    /// A stable code for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::BadValue { .. } => "policy.bad-value",
            Self::UnknownLabel(_) => "policy.unknown-label",
        }
    }
}

/// An enum whose variants are words on the wire, ordered as they are written.
macro_rules! vocabulary {
    (
        $(#[$meta:meta])*
        $name:ident as $field:literal { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every value, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The word for this value.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::Error;

            fn from_str(word: &str) -> Result<Self, crate::Error> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(crate::Error::BadValue {
                        field: $field,
                        found: format!("{word:?}"),
                        expected: &[$($word),+],
                    }),
                }
            }
        }
    };
}
