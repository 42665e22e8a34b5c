use toolbound_jcs::{JsonKind, Node};

/// What a server's `declarations` capability offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Advertisement {
    /// It has a signed manifest. From here on a failed check is tampering, never "unsigned".
    pub signed: bool,
    /// Its declarations carry `trust` blocks.
    pub labels: bool,
}

impl Advertisement {
    /// What a server advertises that signs its declarations and labels them.
    pub const SIGNED_WITH_LABELS: Self = Self { signed: true, labels: true };

    /// Reads a server's `capabilities` object.
    ///
    /// A value that is neither `false` nor `null` counts as an offer, so that a garbled one is verified.
    pub fn from_capabilities(capabilities: Node<'_>) -> Self {
        let offers = |name| {
            let value = capabilities.get("declarations").and_then(|offer| offer.get(name));
            value.is_some_and(|value| {
                value.as_bool() != Some(false) && value.kind() != JsonKind::Null
            })
        };
        Self { signed: offers("signed"), labels: offers("labels") }
    }

    /// The value of `capabilities.declarations`.
    pub fn to_json(self) -> String {
        format!(r#"{{"signed":{},"labels":{}}}"#, self.signed, self.labels)
    }
}
