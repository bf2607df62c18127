//! `metamcp login` and `metamcp logout`.

use std::sync::Arc;

use serde_json::json;
use url::Url;

use super::flags::Context;
use super::runtime;
use crate::children::oauth;
use crate::config::{Config, Server};
use crate::core::error::{Error, Result};
use crate::core::output::{self, Answer};
use crate::json::json_line;
use crate::spelling::did_you_mean;

#[derive(clap::Args)]
pub struct Login {
    server: String,
    /// Only print the page to visit [otherwise it opens in the program that BROWSER names, or the system's browser]
    #[arg(long)]
    no_browser: bool,
    /// Where the browser comes back to, on loopback [default: http://127.0.0.1:PORT/callback, on a free port]
    #[arg(long, value_name = "URL")]
    redirect_uri: Option<Url>,
    /// Allow OAuth requests to private addresses, for a server or issuer inside your network
    #[arg(long)]
    private_issuer: bool,
}

impl Login {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let server = resolve(context, &self.server)?;
        let options = oauth::Options {
            redirect_uri: self.redirect_uri,
            private_issuer: self.private_issuer,
        };
        let show = |page: &Url| {
            output::remark(&format!("To sign in to `{}`, visit:\n\n{page}\n", server.name));
            if !self.no_browser && oauth::open_browser(page).is_err() {
                output::remark("No browser could be started, so open that page yourself.");
            }
        };
        let signed_in = runtime::block_on(async |stop| {
            let done = stop
                .run_until_cancelled(oauth::login(&server, options, &context.masker, show))
                .await;
            done.unwrap_or_else(|| Err(Error::new("the sign-in was interrupted, and nothing was stored")))
        })?;
        let scopes = if signed_in.scopes.is_empty() {
            "none named".to_owned()
        } else {
            signed_in.scopes.join(" ")
        };
        Answer::Yes.saying(&if context.flags.json {
            json_line(&signed_in)
        } else {
            format!(
                "Signed in to `{}`.\nIssuer: {}\nScopes: {scopes}\nTokens: {}",
                server.name,
                signed_in.issuer,
                signed_in.file.display()
            )
        })
    }
}

#[derive(clap::Args)]
pub struct Logout {
    server: String,
}

impl Logout {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let server = resolve(context, &self.server)?;
        let deleted = runtime::block_on(async |_| oauth::logout(&server).await)?;
        Answer::Yes.saying(&match (context.flags.json, deleted) {
            (true, _) => json_line(&json!({"server": server.name, "deleted": deleted})),
            (false, true) => format!("The tokens of `{}` are deleted.", server.name),
            (false, false) => format!("Nobody was signed in to `{}`.", server.name),
        })
    }
}

/// Resolves this server alone, so that the secrets of the others need not be at hand.
fn resolve(context: &Context, name: &str) -> Result<Arc<Server>> {
    let places = context.places()?;
    let mut config = Config::load(&places)?;
    let near = did_you_mean(name, config.entries.keys().map(String::as_str));
    config.entries.retain(|other, _| other == name);
    let mut servers = config.resolve(&places, &[], &*context.secrets, &context.masker)?;
    servers.active.remove(name).ok_or_else(|| {
        Error::new(format!("{} has no server `{name}`.{near}", config.path.display()))
            .help("name one of its entries, or pass --config")
    })
}
