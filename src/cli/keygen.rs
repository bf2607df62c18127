//! `metamcp keygen`.

use std::path::PathBuf;

use serde_json::json;

use super::flags::Context;
use crate::core::bundle::signature::key_name;
use crate::core::error::{Error, Result};
use crate::core::output::Answer;
use crate::core::tlog::note::is_a_key_name;
use crate::json::json_line;
use crate::ledger::keys;
use crate::ledger::tlog::log_line;

#[derive(clap::Args)]
pub struct Keygen {
    /// The private key to write. The public key goes beside it, as NAME.pub.pem
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Also print the trust file's line for a log of this name, as in example.com/metamcp/prod
    #[arg(long, value_name = "NAME")]
    origin: Option<String>,
}

impl Keygen {
    pub fn run(self, context: &Context) -> Result<Answer> {
        if self
            .origin
            .as_deref()
            .is_some_and(|origin| !is_a_key_name(origin) || origin.starts_with('#'))
        {
            let error = Error::new("an origin cannot be empty, start with `#`, or hold a space or a `+`");
            return Err(error.help("write it as a URL with no scheme, as in example.com/metamcp/prod"));
        }
        let (key, public) = keys::generate(&self.out)?;
        let log = self.origin.as_ref().map(|origin| log_line(origin, key));
        let key = key_name(&key);
        let private = self.out.display().to_string();
        let public = public.display().to_string();
        if context.flags.json {
            let mut done = json!({"privateKeyFile": private, "publicKeyFile": public, "publicKey": key});
            if let Some((done, log)) = done.as_object_mut().zip(log) {
                done.insert("log".to_owned(), log.into());
            }
            return Answer::Yes.saying(&json_line(&done));
        }
        let log = log.map(|line| format!("\nPut this line in the trust file, and give it to each witness:\n{line}"));
        Answer::Yes.saying(&format!(
            "Wrote {private}. Keep it where no server or agent can read it.\nWrote {public}, for auditors. Its key is {key}{}",
            log.unwrap_or_default()
        ))
    }
}
