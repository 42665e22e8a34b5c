use crate::error::{BAD_VARIABLE, Error};

pub(crate) fn parse_grant(name: &str) -> Result<String, Error> {
    let is_allowed = |b: u8| b.is_ascii_graphic() && !matches!(b, b'=' | b'*' | b'$');
    if name.is_empty() || !name.bytes().all(is_allowed) {
        return Err(Error::about(BAD_VARIABLE, name, "is not the name of one variable"));
    }
    Ok(name.to_owned())
}
