//! Which variables a server inherits.

use base64::Engine as _;
use toolbound_confinement::{State, Variables};

fn holds_back(variables: &Variables, pair: &str) -> bool {
    let (name, value) = pair.split_once('=').unwrap_or((pair, "some-value"));
    variables.holds_back(name, value)
}

fn running(command: &[&str]) -> Variables {
    let mut variables = Variables::default();
    variables.command.extend(command.iter().map(ToString::to_string));
    variables
}

#[test]
fn a_credential_is_known_by_its_name_or_its_value() {
    for pair in [
        "GITHUB_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_ACCESS_KEY_ID",
        "OPENAI_API_KEY",
        "api_key",
        "PGPASSWORD",
        "MYSQL_PWD",
        "DB_PASS",
        "GH_PAT",
        "SENTRY_DSN",
        "BW_SESSION",
        "NPM_TOKEN",
        "SLACK_WEBHOOK_URL",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "API_KEY2",
        "TOOLBOUND_HEADER_X",
        "DATABASE_URL=postgres://app:pw@db/app",
        "REMOTE=https://ghp_0123456789abcdefghij@example.test/r",
        "X=ghp_0123456789abcdefghij",
        "X=Server=db;Password=pw",
        "X=-----BEGIN EC PRIVATE KEY-----",
    ] {
        assert!(holds_back(&Variables::default(), pair), "{pair}");
    }
    for pair in [
        "SSH_AUTH_SOCK",
        "PWD",
        "OLDPWD",
        "PATH",
        "XAUTHORITY",
        "XDG_SESSION_ID",
        "GIT_ASKPASS",
        "DBUS_SESSION_BUS_ADDRESS",
        "TOKENIZERS_PARALLELISM",
        "MAX_TOKENS",
        "KEYBOARD",
        "TOKEN_FILE",
        "PASSWORD_STORE_DIR",
        "PUBLIC_KEY",
        "OS_AUTH_URL",
        "GIT_CONFIG_KEY_0",
        "USE_AUTH=true",
        "API_KEY=",
        "NODE_EXTRA_CA_CERTS",
        "X=sk-short",
        "https_proxy=http://me:pw@proxy:3128",
        "DATABASE_URL=postgres://app@db:5432/a:b@c",
    ] {
        assert!(!holds_back(&Variables::default(), pair), "{pair}");
    }
}

#[test]
fn a_private_key_is_known_under_any_name() {
    let public = r#"{"kty":"OKP","crv":"Ed25519","x":"0123456789abcdefghijklmnopqrstuvwxyz"}"#;
    let private = public.replace(r#""x""#, r#""d""#);
    let encoded = base64::engine::general_purpose::STANDARD.encode(&private);
    let delegation = format!(r#"{{"links":[],"keys":[{private}]}}"#);
    let held = [public, &private, &encoded, &delegation];
    let held = held.map(|value| Variables::default().holds_back("X", value));
    assert_eq!(held, [false, true, true, true]);
}

#[test]
fn what_is_named_arrives() {
    let mut variables = running(&["docker", "-e", "B_TOKEN", "echo ${C_TOKEN}", "NOT_D_TOKEN"]);
    variables.named.insert("A_TOKEN".into());
    variables.for_others.extend(["REMOTE".into(), "A_TOKEN".into(), "HOME".into()]);
    let names = ["A_TOKEN", "B_TOKEN", "C_TOKEN", "HOME", "D_TOKEN", "REMOTE"];
    let held = names.map(|name| holds_back(&variables, name));
    assert_eq!(held, [false, false, false, false, true, true]);
}

#[test]
fn a_name_is_held_back_in_any_case() {
    for name in ["Toolbound_Url", "toolbound_header_1", "bw_session", "op_session_a"] {
        assert!(holds_back(&Variables::default(), name), "{name}");
    }
}

#[test]
fn a_runner_has_an_extension_only_on_windows() {
    for runner in ["uv.exe", "npx.cmd"] {
        assert_eq!(holds_back(&running(&[runner]), "NPM_TOKEN"), !cfg!(windows), "{runner}");
    }
}

#[test]
fn only_a_runner_keeps_its_registrys_token() {
    for command in [&["/bin/npx", "pkg"][..], &["sh", "-c", "exec npx pkg"]] {
        let mut variables = running(command);
        assert!(!holds_back(&variables, "NPM_TOKEN") && holds_back(&variables, "GITHUB_TOKEN"));
        variables.is_installed = true;
        assert!(holds_back(&variables, "NPM_TOKEN"));
    }
}

#[test]
fn a_variable_is_a_question_if_it_shares_a_telling_word_with_the_server() {
    let variables = running(&["npx", "-y", "@example/server-github", "--api-key"]);
    for (name, state) in [
        ("GITHUB_PERSONAL_ACCESS_TOKEN", Some(State::Open)),
        ("WORK_TOKEN", Some(State::Open)),
        ("SLACK_TOKEN", Some(State::Listed)),
        ("MCP_SERVER_API_KEY", Some(State::Listed)),
        ("\u{1b}_TOKEN", None),
    ] {
        assert_eq!(variables.request("work", name).map(|it| it.state), state, "{name}");
    }
}
