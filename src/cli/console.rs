//! `metamcp console`.

use serde_json::json;
use url::Url;

use super::flags::{Context, console_url};
use super::runtime;
use crate::console::{Server, Settings};
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::json::json_line;

#[derive(clap::Args)]
pub struct Console {
    /// The port. A passkey works only at the address where it was enrolled, so keep it the same
    #[arg(long, default_value_t = 8484)]
    port: u16,
    /// The address to listen on; beyond loopback it needs --url
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// The HTTPS address at which approvers reach it [env: METAMCP_CONSOLE_URL]
    #[arg(long)]
    url: Option<Url>,
}

impl Console {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let settings = Settings {
            places: context.places()?,
            host: self.host,
            port: self.port,
            url: self.url.map_or_else(console_url, |url| Ok(Some(url)))?,
        };
        runtime::block_on(async |stop| {
            let server = Server::bind(settings)?;
            let link = server.link();
            Answer::Yes.saying(&if context.flags.json {
                json_line(&json!({"url": link}))
            } else {
                format!("The console is at {link}")
            })?;
            server.serve(stop).await;
            Ok(Answer::Yes)
        })
    }
}
