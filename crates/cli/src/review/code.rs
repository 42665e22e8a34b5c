//! A server's package and its pin, as every screen shows them.

use serde_json::{Value, json};
use toolbound_deployment::code::{Code, Resolution};
use toolbound_deployment::{Deployment, Server};
use toolbound_regate::{Ecosystem, Pin};

use crate::executor::block_on;
use crate::terminal::page::{PLAIN, Page, counted};
use crate::terminal::progress::with_progress;
use crate::terminal::{BAD, CAUTION};

/// Asks the package manager what the server's bare command would run.
pub(crate) fn resolve(
    deployment: &Deployment,
    server: &Server,
    newest: bool,
) -> anyhow::Result<Option<Resolution>> {
    let what = format!("Resolving the code of {}", server.name());
    let (deployment, server) = (deployment.clone(), server.clone());
    block_on(async {
        let work = tokio::task::spawn_blocking(move || deployment.resolve_code(&server, newest));
        Ok(with_progress(what, work).await??)
    })
}

/// The server with the pin that it could gain, if it has none.
pub(crate) fn pinned_anew(
    deployment: &Deployment,
    server: &Server,
) -> anyhow::Result<Option<Server>> {
    if server.pin().is_some() {
        return Ok(None);
    }
    Ok(match resolve(deployment, server, false)? {
        Some(Resolution::Pinned(pin)) => Some(server.with_pin(Some(*pin))),
        _ => None,
    })
}

/// `name 1.2.3, with 4 other packages`.
pub(crate) fn release(pin: &Pin) -> String {
    match pin.packages().count() - 1 {
        0 => pin.to_string(),
        others => format!("{pin}, with {}", counted(others, "other package")),
    }
}

impl Page {
    /// `is_recorded` says whether the lock holds the pin already.
    pub(crate) fn code(&mut self, code: Option<&Code>, is_recorded: bool) {
        match code {
            Some(Code::Pinned(pin)) => {
                let label = if pin.ecosystem() == Ecosystem::Image { "image" } else { "package" };
                let state = if is_recorded { "pinned" } else { "approval pins it" };
                self.field(label, PLAIN, format_args!("{}: {state}", release(pin)));
            }
            Some(Code::Unpinned(why)) => {
                self.field("package", CAUTION, format_args!("not pinned: {why}"))
            }
            Some(Code::Refused(why)) => {
                self.field("package", BAD, format_args!("cannot start: {why}"))
            }
            None => {}
        }
    }
}

pub(crate) fn pin_json(pin: &Pin) -> Value {
    let (main, from) = (pin.main(), pin.ecosystem().as_str());
    json!({ "pinned": true, "from": from, "name": main.name, "version": main.version })
}

pub(crate) fn code_json(code: Option<&Code>) -> Option<Value> {
    Some(match code? {
        Code::Pinned(pin) => pin_json(pin),
        Code::Unpinned(why) => json!({ "pinned": false, "detail": why }),
        Code::Refused(why) => json!({ "pinned": true, "refusal": why }),
    })
}
