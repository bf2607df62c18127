//! `metamcp keygen`.

use std::path::PathBuf;

use serde_json::json;

use super::flags::Context;
use crate::core::bundle::signature::key_name;
use crate::core::error::Result;
use crate::core::output::Answer;
use crate::json::json_line;
use crate::ledger::keys;

#[derive(clap::Args)]
pub struct Keygen {
    /// The private key to write. The public key goes beside it, as NAME.pub.pem
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Keygen {
    pub fn run(self, context: &Context) -> Result<Answer> {
        let (key, public) = keys::generate(&self.out)?;
        let key = key_name(&key);
        let private = self.out.display().to_string();
        let public = public.display().to_string();
        Answer::Yes.saying(&if context.flags.json { json_line(&json!({"privateKeyFile": private, "publicKeyFile": public, "publicKey": key})) } else { format!("Wrote {private}. Keep it where the gateway cannot read it.\nWrote {public}, for auditors. Its key is {key}") })
    }
}
