//! Whether a variable looks like a credential. It is a guess, which errs towards yes.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

/// A word of a name that ends so, as in `PGPASSWORD`.
const ENDINGS: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "SSHPASS",
    "TOKEN",
];
/// Too short to count inside another word.
const WORDS: &[&str] = &[
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "COOKIE",
    "CREDS",
    "DSN",
    "JWT",
    "KEY",
    "PASS",
    "PAT",
    "PW",
    "PWD",
    "WEBHOOK",
];
/// The sessions of Bitwarden's and 1Password's commands.
const STARTS: &[&str] = &["BW_SESSION", "OP_SESSION_"];
/// A name that ends with one of these is a setting about a credential.
const SETTINGS: &[&str] = &[
    "DIR", "ENDPOINT", "FILE", "HOST", "LIMIT", "METHOD", "MODE", "PATH", "PORT", "PROVIDER",
    "SOCK", "TTL", "TYPE", "URI", "URL",
];
/// How well-known issuers start their tokens.
const TOKEN_STARTS: &[&str] = &[
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghr_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "pypi-",
    "rk_live_",
    "sk-",
    "sk_live_",
    "xapp-",
    "xoxb-",
    "xoxp-",
];
const SHORTEST_TOKEN: usize = 20;
/// In lower case: a PEM key, a connection string, a signed URL, a header.
const MARKS: &[&str] =
    &["private key-----", "password=", ";pwd=", "accountkey=", "token=", "api_key=", "bearer "];

pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let is_switch = ["", "0", "1", "true", "false"].iter().any(|it| value.eq_ignore_ascii_case(it));
    !is_switch && (is_credentials_name(name) || is_credentials_value(value))
}

/// Its runs of letters and digits, in upper case.
pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_ascii_uppercase)
}

pub(crate) fn is_credentials_word(word: &str) -> bool {
    let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
    WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_credentials_name(name: &str) -> bool {
    let words: Vec<_> = words(name).collect();
    let has = |word: &str| words.iter().any(|it| it == word);
    let is_setting = words.last().is_some_and(|last| SETTINGS.contains(&last.as_str()));
    // A webhook's URL is its secret.
    let is_excused = is_setting && !has("WEBHOOK") || has("PUBLIC");
    !is_excused && words.iter().any(|word| is_credentials_word(word))
        || STARTS.iter().any(|start| name.to_ascii_uppercase().starts_with(start))
}

fn is_credentials_value(value: &str) -> bool {
    let has_password = |after_scheme: &str| {
        let authority = after_scheme.split(['/', ' ']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':') || is_token(user))
    };
    let lower = value.to_ascii_lowercase();
    is_token(value)
        || value.split("://").skip(1).any(has_password)
        || MARKS.iter().any(|mark| lower.contains(mark))
}

fn is_token(text: &str) -> bool {
    text.len() >= SHORTEST_TOKEN
        && TOKEN_STARTS.iter().any(|start| text.starts_with(start))
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.=".contains(&b))
}

/// Whether it is a private JWK, or JSON that holds one. CI systems often keep such a file in base64.
pub fn holds_private_key(value: &str) -> bool {
    let digits = value.bytes().filter(|b| !b.is_ascii_whitespace() && *b != b'=');
    let decoded = STANDARD_NO_PAD.decode(Vec::from_iter(digits)).unwrap_or_default();
    [value, &String::from_utf8_lossy(&decoded)].iter().any(|it| !private_members(it).is_empty())
}

/// The secret member of each private JWK in a key's or a delegation's JSON.
pub fn private_members(json: &str) -> Vec<String> {
    let mut pending = Vec::from_iter(serde_json::from_str::<Value>(json).ok());
    let mut found = Vec::new();
    while let Some(value) = pending.pop() {
        let secret = value.get("kty").and(value.get("d")).and_then(Value::as_str);
        found.extend(secret.filter(|it| it.len() >= SHORTEST_TOKEN).map(str::to_owned));
        match value {
            Value::Object(members) => pending.extend(members.into_iter().map(|(_, it)| it)),
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    found
}
