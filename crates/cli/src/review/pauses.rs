//! Showing what is paused.

use serde_json::{Value, json};
use toolbound_declarations::rfc3339;
use toolbound_deployment::{Deployment, resume_command};
use toolbound_store::shared::Pause;

use crate::terminal::CAUTION;
use crate::terminal::page::Page;

impl Page {
    pub(crate) fn pauses(&mut self, pauses: &[Pause]) {
        for pause in pauses {
            let what = pause.tool().unwrap_or("the whole server");
            let (since, why) = (rfc3339::format(pause.at()), pause.reason());
            let colon = if why.is_empty() { "" } else { ": " };
            self.field("paused", CAUTION, format_args!("{what}, since {since}{colon}{why}"));
        }
    }

    pub(crate) fn resume_commands(&mut self, pauses: &[Pause], deployment: &Deployment) {
        let flag = deployment.config().config_flag();
        pauses.iter().for_each(|pause| self.command("to resume", resume_command(pause, &flag)));
    }
}

/// `fs/write_file`, or `fs`.
pub(crate) fn subject(pause: &Pause) -> String {
    Vec::from_iter([pause.server()].into_iter().chain(pause.tool())).join("/")
}

pub(crate) fn to_json(pauses: &[Pause]) -> Value {
    let one = |it: &Pause| json!({ "tool": it.tool(), "at": rfc3339::format(it.at()), "detail": it.reason() });
    pauses.iter().map(one).collect()
}
