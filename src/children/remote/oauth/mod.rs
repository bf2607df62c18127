//! OAuth as a client of a remote server. Only `login` involves a person; a call uses and refreshes what that stored.

mod browser;
mod client;
mod common;
mod discovery;
mod login;
mod store;
mod tokens;

use self::store::Store;
use crate::config::{Endpoint, Remote, Server};
use crate::core::error::{Error, Result};

pub use self::browser::open_browser;
pub use self::login::{Options, login};
pub(super) use self::tokens::Tokens;

/// Whether `login` has stored tokens for `server`. It asks nobody whether they still work.
pub fn is_logged_in(server: &Server) -> Result<bool> {
    Ok(Store::new(&server.name, &remote(server)?.url)?.read()?.is_some())
}

/// Deletes the tokens of `server`, and says whether there were any.
pub async fn logout(server: &Server) -> Result<bool> {
    Store::new(&server.name, &remote(server)?.url)?.lock().await?.delete()
}

fn remote(server: &Server) -> Result<&Remote> {
    match &server.endpoint {
        Endpoint::Remote(remote) => Ok(remote),
        Endpoint::Unusable { why, .. } => Err(why.clone().at(format!("server `{}`", server.name))),
        Endpoint::Local(_) => Err(Error::new(format!(
            "`{}` is a local server, so it has no OAuth tokens",
            server.name
        ))
        .help("give it its credentials under `env`")),
    }
}
