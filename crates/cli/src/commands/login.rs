//! Signing in to a remote server, for every guard that shares the state folder.

use std::io::{self, IsTerminal as _};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use toolbound_config::duration;
use toolbound_deployment::config::{Endpoint, Remote, Server};
use toolbound_deployment::remote::explained;
use toolbound_deployment::{Deployment, Error};
use toolbound_transport::http::oauth::{Login, LoginOptions};
use toolbound_transport::http::{self, Secret};
use toolbound_wire::Inert;

use crate::executor::block_on;
use crate::options::Global;
use crate::terminal::GOOD;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's name in the config
    name: String,
    /// A scope to ask for, beyond those that the server asks for. May be repeated
    #[arg(long)]
    scope: Vec<String>,
    /// Only print the page's URL
    #[arg(long)]
    no_browser: bool,
    /// How long to wait for the browser
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
    /// Forget the stored tokens instead
    #[arg(long, conflicts_with_all = ["scope", "no_browser", "timeout"])]
    logout: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<()> {
    let (deployment, name) = (global.deployment()?, Inert(&args.name));
    let server = deployment.config().server(&args.name, deployment.options())?;
    let (url, failed) = (&remote(&server)?.url, |error| failure(&args.name, &error));
    block_on(async {
        if args.logout {
            let had_tokens = deployment.tokens().remove(url).await.map_err(failed)?;
            let text = match had_tokens {
                true => format!("{GOOD}Signed out{GOOD:#} of {name}"),
                false => format!("There was no sign-in to {name}"),
            };
            return global.print(json!({ "name": args.name, "signed_out": had_tokens }), text);
        }
        let options = login_options(&deployment, &server, args.scope)?;
        let login = Login::begin(server.fetcher()?, deployment.tokens(), url.clone(), &options);
        let login = login.await.map_err(failed)?;
        let page = login.url().as_str();
        let text = format!("To sign in to {name}, open:\n\n{}\n", Inert(page));
        global.print(json!({ "open": page }), text)?;
        if !args.no_browser {
            open_browser(page);
        }
        login.finish(args.timeout).await.map_err(failed)?;
        let text = format!("{GOOD}Signed in{GOOD:#} to {name}. Running guards need no restart.");
        global.print(json!({ "name": args.name, "signed_in": true }), text)
    })
}

fn login_options(
    deployment: &Deployment,
    server: &Server,
    scopes: Vec<String>,
) -> Result<LoginOptions, Error> {
    let (name, headers) = (server.name(), &remote(server)?.headers);
    if headers.iter().any(|(header, _)| header.eq_ignore_ascii_case("authorization")) {
        let problem = "its `headers` set Authorization, so a sign-in would go unused";
        return Err(Error::server(name, problem));
    }
    let (written, mut options) = (deployment.config().oauth(name)?, LoginOptions::default());
    (options.issuer, options.client_id) = (written.issuer, written.client_id);
    options.client_secret = written.client_secret.map(Secret::new);
    options.client_metadata_url = written.client_metadata_url;
    options.scopes = [written.scopes, scopes].concat();
    options.redirect_port = written.redirect_port;
    options.omit_resource = written.omit_resource;
    Ok(options)
}

fn remote(server: &Server) -> Result<&Remote, Error> {
    match server.endpoint() {
        Endpoint::Url(remote) => Ok(remote),
        Endpoint::HostOnly(why) => Err(Error::server(server.name(), why)),
        Endpoint::Command(_) => Err(Error::server(
            server.name(),
            "only a server with a `url` has a sign-in; a command takes credentials from `env`",
        )),
    }
}

fn failure(name: &str, error: &http::Error) -> Error {
    let hint = match error.code() {
        "fetch.address-refused" | "fetch.not-https" => {
            "\nAn issuer that you name, as `oauth.issuer` in the server's table, may be at a private address or on this machine."
        }
        "oauth.client-needed" => {
            "\nRegister a native client whose redirect is http://127.0.0.1:PORT/callback, and set `oauth.client_id` and `oauth.redirect_port` in the server's table."
        }
        "oauth.denied" | "oauth.refused"
            if ["invalid_target", "invalid_resource"]
                .iter()
                .any(|it| error.to_string().ends_with(it)) =>
        {
            "\nIf the issuer takes no `resource`, set `oauth.omit_resource = true` and `oauth.scopes` in the server's table."
        }
        _ => "",
    };
    Error::server(name, format_args!("{}{hint}", explained(error)))
}

/// The URL is http or https, and goes through no shell.
fn open_browser(url: &str) {
    let usual: &[&str] = match std::env::consts::OS {
        "macos" => &["open"],
        "windows" => &["rundll32.exe", "url.dll,FileProtocolHandler"],
        _ => &["xdg-open"],
    };
    let usual = || io::stdout().is_terminal().then(|| usual.iter().map(Into::into).collect());
    let chosen = std::env::var_os("BROWSER").filter(|program| !program.is_empty());
    if let Some([program, args @ ..]) = chosen.map(|it| vec![it]).or_else(usual).as_deref() {
        let mut command = Command::new(program);
        command.args(args);
        command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let _the_url_is_on_the_screen = command.spawn();
    }
}
