//! JSON from a peer, as a type.

/// Reads untrusted JSON strictly, and only then gives it a type. The error quotes no input.
pub(super) fn from_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    let document = toolbound_jcs::Document::parse(json).map_err(|error| error.code())?;
    let value = document.root().to_value().map_err(|error| error.code())?;
    serde_json::from_value(value).map_err(|error| {
        let error = error.to_string();
        match error.rsplit_once(", expected ") {
            Some((_, expected)) => format!("a member is not {expected}"),
            None if error.starts_with("missing field") => error,
            None => "a member has the wrong form".to_owned(),
        }
    })
}
