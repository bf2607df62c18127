//! `metamcp` with no command.

use super::flags::Context;
use super::runtime;
use crate::cli::output::Answer;
use crate::error::Result;
use crate::gateway::Gateway;
use crate::serve;

#[derive(clap::Args)]
#[command(next_help_heading = "Serving")]
pub struct Serve {
    /// Keep the config, policies and Methods as they were at the start
    #[arg(long)]
    no_reload: bool,
}

impl Serve {
    pub fn run(&self, context: &Context) -> Result<Answer> {
        let (settings, asker) = (context.settings()?, context.asker("stdio")?);
        let watches = (!self.no_reload).then(|| settings.watch());
        let gateway = Gateway::new(settings)?;
        watches.map(|watches| gateway.keep_current(watches)).transpose()?;
        if gateway.state().policy.folder.path.is_none() {
            tracing::warn!(
                "no policy folder: the built-in default permits all that the guards leave, tools of unknown effect too; `metamcp policy init` is stricter"
            );
        }
        runtime::block_on(async |stop| {
            if let Err(refusal) = gateway.check_ledger().await {
                tracing::error!("{}", refusal.message);
            }
            serve::stdio::serve(gateway, asker, stop).await;
            Ok(Answer::Yes)
        })
    }
}
