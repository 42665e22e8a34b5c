use crate::options::Global;

#[derive(clap::Args)]
#[command(
    after_help = "For completion in an editor, save it beside the config, and start that with:
  #:schema ./toolbound.schema.json"
)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args, global: &Global) -> anyhow::Result<()> {
    let schema = toolbound_config::schema();
    let text = format!("{schema:#}");
    global.print(schema, text)
}
