/// Whether `uri` could be an expansion of an RFC 6570 template.
///
/// Servers differ on what an expression matches, so here it matches any text.
pub(crate) fn could_expand_to(template: &str, uri: &str) -> bool {
    let mut pieces = template.split('{');
    let Some(mut rest) = pieces.next().and_then(|head| uri.strip_prefix(head)) else {
        return false;
    };
    let mut literals = pieces.map(|piece| piece.split_once('}').map(|(_, literal)| literal));
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    for literal in literals {
        match literal.and_then(|literal| rest.split_once(literal)) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    last.is_some_and(|last| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::could_expand_to;

    #[test]
    fn literals_must_appear_in_order_and_at_the_ends() {
        for (template, uri, expected) in [
            ("db://{table}/row/{id}", "db://users/row/7", true),
            ("db://{table}/row/{id}", "db://users/7", false),
            ("db://{a}{?b}", "db://x?b=1", true),
            ("db://{a}.json", "db://x.json.bak", false),
            ("db://{a}ab{b}ba", "db://aba", false),
            ("db://fixed", "db://fixed", true),
            ("db://fixed", "db://fixed/more", false),
            ("db://{open", "db://x", false),
            ("db://{a}", "file://x", false),
        ] {
            assert_eq!(could_expand_to(template, uri), expected, "{template} {uri}");
        }
    }
}
