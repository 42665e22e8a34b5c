use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::Error;

vocabulary! {
    /// What a call does to the world, from least to most restrictive.
    Effect as "effect" {
        /// Changes nothing.
        ReadOnly = "read-only",
        /// Creates or changes data.
        WritesData = "writes-data",
        /// Deletes or overwrites data.
        Destructive = "destructive",
    }
}

vocabulary! {
    /// Where data may be sent, from least to most restrictive.
    Egress as "egress" {
        /// Nowhere.
        None = "none",
        /// Inside the organisation.
        Internal = "internal",
        /// Outside it.
        External = "external",
    }
}

vocabulary! {
    /// The data that a declaration handles, from least to most restrictive.
    Sensitivity as "dataSensitivity" {
        /// Anyone may see it.
        Public = "public",
        /// For the organisation.
        Internal = "internal",
        /// For some in the organisation.
        Confidential = "confidential",
        /// Credentials and the like.
        Secret = "secret",
    }
}

/// A full set of labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Labels {
    /// What a call does.
    pub effect: Effect,
    /// Where it may send data.
    pub egress: Egress,
    /// The data that it handles.
    pub data_sensitivity: Sensitivity,
    /// Whether a call can be undone. Shown to a reviewer; it changes no decision.
    pub reversible: bool,
    /// Whether a repeated call does nothing more. Shown to a reviewer; it changes no decision.
    pub idempotent: bool,
}

impl Labels {
    /// What is assumed of a tool about which nothing is known.
    pub const MOST_RESTRICTIVE: Self = Self {
        effect: Effect::Destructive,
        egress: Egress::External,
        data_sensitivity: Sensitivity::Secret,
        reversible: false,
        idempotent: false,
    };

    /// The labels that decide. `reversible` and `idempotent` start as false.
    pub const fn new(effect: Effect, egress: Egress, data_sensitivity: Sensitivity) -> Self {
        Self { effect, egress, data_sensitivity, ..Self::MOST_RESTRICTIVE }
    }

    /// Whether the tool writes, destroys or sends data out: the ones that need provenance, and
    /// for which an operator can require an attestation.
    pub fn is_high_risk(&self) -> bool {
        self.effect != Effect::ReadOnly || self.egress == Egress::External
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, egress {}, {} data", self.effect, self.egress, self.data_sensitivity)
    }
}

/// Some labels, as an operator writes them. It deserialises as [`PartialLabels::from_value`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PartialLabels {
    /// See [`Labels::effect`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// See [`Labels::egress`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub egress: Option<Egress>,
    /// See [`Labels::data_sensitivity`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_sensitivity: Option<Sensitivity>,
    /// See [`Labels::reversible`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reversible: Option<bool>,
    /// See [`Labels::idempotent`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
}

impl PartialLabels {
    /// The names of the labels, as SEP-3140 spells them.
    pub const NAMES: &'static [&'static str] =
        &["effect", "egress", "dataSensitivity", "reversible", "idempotent"];

    /// Reads an operator's labels.
    ///
    /// # Errors
    /// On an unknown label, an unknown word or a wrong type, naming it.
    pub fn from_value(labels: &Value) -> Result<Self, Error> {
        let members = labels.as_object().ok_or_else(|| bad("labels", labels, &["an object"]))?;
        let mut parsed = Self::default();
        // Sorted, so that the first fault is the same whichever map serde_json was built with.
        for (name, value) in members.iter().collect::<BTreeMap<_, _>>() {
            parsed.set(name, value)?;
        }
        Ok(parsed)
    }

    /// The labels in a `trust` block that have a known value.
    pub(crate) fn recognised(trust: Option<&Value>) -> Self {
        let mut parsed = Self::default();
        for &name in Self::NAMES {
            if let Some(value) = trust.and_then(|trust| trust.get(name)) {
                // A value that is refused leaves its label unset, which is the answer.
                let _ = parsed.set(name, value);
            }
        }
        parsed
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), Error> {
        let flag = |field| value.as_bool().ok_or_else(|| bad(field, value, &["true", "false"]));
        match name {
            "effect" => self.effect = Some(word("effect", value)?),
            "egress" => self.egress = Some(word("egress", value)?),
            "dataSensitivity" => self.data_sensitivity = Some(word("dataSensitivity", value)?),
            "reversible" => self.reversible = Some(flag("reversible")?),
            "idempotent" => self.idempotent = Some(flag("idempotent")?),
            _ => return Err(Error::UnknownLabel(name.to_owned())),
        }
        Ok(())
    }

    /// Whether no label is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl<'de> Deserialize<'de> for PartialLabels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_value(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

fn word<T: FromStr<Err = Error>>(field: &'static str, value: &Value) -> Result<T, Error> {
    value.as_str().ok_or_else(|| bad(field, value, &["a string"]))?.parse()
}

fn bad(field: &'static str, value: &Value, expected: &'static [&'static str]) -> Error {
    let found = match value {
        Value::String(text) => format!("{text:?}"),
        Value::Array(_) => "an array".to_owned(),
        Value::Object(_) => "an object".to_owned(),
        scalar => scalar.to_string(),
    };
    Error::BadValue { field, found, expected }
}
