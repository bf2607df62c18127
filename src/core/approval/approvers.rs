//! `approvers.json`: who may approve, and with which keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::consent::{ApprovalFacts, Consent};
use super::ssh::SshKey;
use super::statement::{Approval, Signature};
use super::webauthn::Passkey;
use crate::core::error::{Error, Result};
use crate::core::json::edited::parse_edited;

pub const APPROVERS_FILE: &str = "approvers.json";
/// Policy is asked about each approver in turn, to learn whether a denied call can be held.
const MAX_APPROVERS: usize = 1_000;
const NAME_BYTES: usize = 256;

#[derive(Debug, Default)]
pub struct Approvers {
    pub by_name: BTreeMap<String, Approver>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approver {
    pub groups: BTreeSet<String>,
    /// The names under which this person calls. By default, the approver's own.
    pub principals: Option<BTreeSet<String>>,
    pub keys: Vec<SshKey>,
    pub passkeys: Vec<Passkey>,
}

#[derive(Debug, thiserror::Error)]
pub enum SignatureError {
    #[error("`{0}` is not in {APPROVERS_FILE}")]
    NotEnrolled(String),
    #[error("the signature is by none of the keys that {APPROVERS_FILE} has for `{0}`")]
    NotTheirs(String),
}

impl Approvers {
    /// The approvers among a policy's `sources`.
    pub fn of(sources: &BTreeMap<String, String>) -> Result<Self> {
        let Some(text) = sources.get(APPROVERS_FILE) else {
            return Ok(Self::default());
        };
        let approvers = Self {
            by_name: parse_edited(text)?.view().to_strictly()?,
        };
        approvers.check()?;
        Ok(approvers)
    }

    fn check(&self) -> Result<()> {
        if self.by_name.len() > MAX_APPROVERS {
            return Err(Error::new(format!("it is over the limit of {MAX_APPROVERS} approvers")).help("remove some"));
        }
        let mut owners = HashMap::new();
        for (name, approver) in &self.by_name {
            if !(1..=NAME_BYTES).contains(&name.len()) {
                return Err(Error::new(format!("a name must be 1 to {NAME_BYTES} bytes")).help("rename that approver"));
            }
            let ssh_points = approver.keys.iter().map(|key| key.point.clone());
            for point in ssh_points.chain(approver.passkeys.iter().map(|passkey| passkey.public_key.point())) {
                if let Some(other) = owners.insert(point, name)
                    && other != name
                {
                    let error = Error::new(format!("`{other}` and `{name}` have the same key"));
                    return Err(error.help("give each key to one person, so that a signature names its signer"));
                }
            }
        }
        Ok(())
    }

    /// Checks the signature of `approval`, and gives what policy is told of it in a request by `caller`.
    pub fn verify(&self, approval: &Approval, caller: &str) -> Result<ApprovalFacts, SignatureError> {
        let name = &approval.statement.approver;
        let approver = self.by_name.get(name);
        let approver = approver.ok_or_else(|| SignatureError::NotEnrolled(name.clone()))?;
        let message = approval.statement.canonical();
        let presence = match &approval.signature {
            Signature::Sshsig { value } => approver.keys.iter().find_map(|key| key.verify(message.text(), value)),
            Signature::Webauthn(assertion) => {
                let has_signed = |passkey: &Passkey| passkey.has_signed(message.text(), assertion);
                approver.passkeys.iter().any(has_signed).then_some(true)
            }
        };
        let presence = presence.ok_or_else(|| SignatureError::NotTheirs(name.clone()))?;
        Ok(approver.facts(name, caller, presence))
    }

    /// Each approval that some enrolled key could give to a request by `caller`, with the approver's name.
    pub fn possible_approvals(&self, caller: &str) -> impl Iterator<Item = (&String, ApprovalFacts)> {
        self.by_name.iter().flat_map(move |(name, approver)| {
            let presences = approver.possible_presences();
            presences.map(move |presence| (name, approver.facts(name, caller, presence)))
        })
    }

    /// Who could approve a request by `caller`, going by which consents policy `allows`.
    ///
    /// An approval alone is tried first. An approval with a confirmation counts only where the confirmation is not enough.
    pub fn eligible(&self, caller: &str, allows: impl Fn(&Consent) -> bool) -> Vec<String> {
        let eligible = |confirmed| {
            let mut names = Vec::new();
            for (name, facts) in self.possible_approvals(caller) {
                let approval = Some(facts);
                if names.last() != Some(name) && allows(&Consent { confirmed, approval }) {
                    names.push(name.clone());
                }
            }
            names
        };
        let alone = eligible(false);
        if alone.is_empty() && !allows(&Consent::CONFIRMED) {
            eligible(true)
        } else {
            alone
        }
    }
}

impl Approver {
    pub fn facts(&self, name: &str, caller: &str, presence: bool) -> ApprovalFacts {
        let is_the_caller = self.principals.as_ref().is_some_and(|names| names.contains(caller));
        ApprovalFacts {
            by: if is_the_caller { caller } else { name }.to_owned(),
            groups: self.groups.clone(),
            presence,
        }
    }

    /// The values of `presence` that a signature of theirs can give. A security key can be told to sign without a touch.
    pub fn possible_presences(&self) -> impl Iterator<Item = bool> {
        let can_show_a_touch = !self.passkeys.is_empty() || self.keys.iter().any(SshKey::is_security_key);
        let can_show_none = !self.keys.is_empty();
        [can_show_a_touch.then_some(true), can_show_none.then_some(false)]
            .into_iter()
            .flatten()
    }
}
