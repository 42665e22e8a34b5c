use std::{fmt, ops::Deref};

use zeroize::Zeroizing;

/// Text that holds a private key. It is zeroised on drop, and `Debug` does not show it.
pub struct SecretText(Zeroizing<String>);

/// Takes the buffer over without copying it.
impl From<String> for SecretText {
    fn from(text: String) -> Self {
        Self(Zeroizing::new(text))
    }
}

impl Deref for SecretText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretText").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_holds_none_of_the_text() {
        assert_eq!(format!("{:?}", SecretText::from("d".to_owned())), "SecretText { .. }");
    }
}
