//! The demo's approver. Her key is made here and kept in memory, so that the demo needs no `ssh-keygen`.

use std::path::Path;

use serde_json::json;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use crate::approver::PendingRequests;
use crate::config::Places;
use crate::core::approval::ssh::NAMESPACE;
use crate::core::approval::statement::{Approval, ApproverVerdict, Signature};
use crate::core::error::{Error, Result};
use crate::policy::Policy;

pub const NAME: &str = "ana";

pub struct DemoApprover(PrivateKey);

impl DemoApprover {
    pub fn new() -> Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(Error::new)?;
        Ok(Self(Ed25519Keypair::from_seed(&seed).into()))
    }

    /// The text of `approvers.json`.
    pub fn enrolment(&self) -> Result<String> {
        let key = self.0.public_key().to_openssh().map_err(Error::new)?;
        Ok(json!({NAME: {"groups": ["leads"], "keys": [key]}}).to_string())
    }

    /// Does what `metamcp approve` does, to the request `id` of the gateway in `folder`. It gives the `seq` of the answer.
    pub fn approve(&self, folder: &Path, id: u64) -> Result<u64> {
        let places = Places::new(Some(&folder.join(".mcp.json")), None, None, None, None)?;
        let policy = Policy::load(places.policies.present())?;
        let requests = PendingRequests::new(&places);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(Error::new)?.block_on(async {
            let statement = requests
                .find(id, &policy)
                .await?
                .statement(NAME, ApproverVerdict::Approve, None)?;
            let signed = self
                .0
                .sign(NAMESPACE, HashAlg::Sha512, statement.canonical().text().as_bytes());
            let value = signed
                .and_then(|signed| signed.to_pem(LineEnding::LF))
                .map_err(Error::new)?;
            let approval = Approval {
                call: id,
                statement,
                signature: Signature::Sshsig { value },
            };
            requests.answer(approval, &policy).await
        })
    }
}
