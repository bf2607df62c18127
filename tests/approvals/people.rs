//! Approvers, whose keys sign apart from the code under test, and who can write the ledger as a hostile one could.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ed25519_dalek::Signer;
use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};

use crate::support::{Project, chain};

pub const FAR_OFF: &str = "2999-01-01T00:00:00.000Z";
pub const ORIGIN: &str = "https://console.test";

/// The keys follow from the name.
#[derive(Clone, Copy)]
pub struct Person(pub &'static str);

pub const ANA: Person = Person("ana");
pub const BOB: Person = Person("bob");
pub const EVE: Person = Person("eve");

#[derive(Clone, Copy, Debug)]
pub enum SshKind {
    Ed25519,
    P256,
    /// With the flags that the key puts in its signature.
    SkEd25519(u8),
    SkP256(u8),
}

/// SSH's strings, one after the other.
fn wire(parts: &[&[u8]]) -> Vec<u8> {
    let framed = parts
        .iter()
        .map(|part| [&(part.len() as u32).to_be_bytes(), *part].concat());
    framed.flatten().collect()
}

fn mpint(bytes: &[u8]) -> Vec<u8> {
    let digits = &bytes[bytes.iter().take_while(|byte| **byte == 0).count()..];
    [if digits[0] >= 0x80 { &[0][..] } else { &[] }, digits].concat()
}

impl SshKind {
    fn name(self) -> &'static str {
        match self {
            Self::Ed25519 => "ssh-ed25519",
            Self::P256 => "ecdsa-sha2-nistp256",
            Self::SkEd25519(_) => "sk-ssh-ed25519@openssh.com",
            Self::SkP256(_) => "sk-ecdsa-sha2-nistp256@openssh.com",
        }
    }
}

impl Person {
    fn ed25519(self) -> ed25519_dalek::SigningKey {
        ed25519_dalek::SigningKey::from_bytes(&Sha256::digest(self.0).into())
    }

    fn p256(self) -> p256::ecdsa::SigningKey {
        p256::ecdsa::SigningKey::from_slice(&Sha256::digest(self.0)).unwrap()
    }

    fn p256_point(self) -> Vec<u8> {
        self.p256().verifying_key().to_sec1_point(false).as_bytes().to_vec()
    }

    fn blob(self, kind: SshKind) -> Vec<u8> {
        let (name, ed25519) = (kind.name().as_bytes(), self.ed25519().verifying_key().to_bytes());
        match kind {
            SshKind::Ed25519 => wire(&[name, &ed25519]),
            SshKind::SkEd25519(_) => wire(&[name, &ed25519, b"ssh:"]),
            SshKind::P256 => wire(&[name, b"nistp256", &self.p256_point()]),
            SshKind::SkP256(_) => wire(&[name, b"nistp256", &self.p256_point(), b"ssh:"]),
        }
    }

    /// The line of a .pub file.
    pub fn ssh_key(self, kind: SshKind) -> String {
        format!("{} {} {}", kind.name(), BASE64_STANDARD.encode(self.blob(kind)), self.0)
    }

    pub fn ssh_signature(self, kind: SshKind, namespace: &str, statement: &Value) -> Value {
        let hash = Sha512::digest(chain::canonical(statement));
        let fields = wire(&[namespace.as_bytes(), b"", b"sha512"]);
        let mut signed = [b"SSHSIG", &fields[..], &wire(&[&hash])].concat();
        let mut trailer = Vec::new();
        if let SshKind::SkEd25519(flags) | SshKind::SkP256(flags) = kind {
            trailer = vec![flags, 0, 0, 0, 7];
            signed = [&Sha256::digest("ssh:")[..], &trailer, &Sha256::digest(&signed)].concat();
        }
        let raw = match kind {
            SshKind::Ed25519 | SshKind::SkEd25519(_) => self.ed25519().sign(&signed).to_vec(),
            SshKind::P256 | SshKind::SkP256(_) => {
                let signature: p256::ecdsa::Signature = self.p256().sign(&signed);
                let (r, s) = signature.split_bytes();
                wire(&[&mpint(&r), &mpint(&s)])
            }
        };
        let signature = [wire(&[kind.name().as_bytes(), &raw]), trailer].concat();
        let blob = [
            b"SSHSIG\0\0\0\x01",
            &wire(&[&self.blob(kind)])[..],
            &fields,
            &wire(&[&signature]),
        ]
        .concat();
        let encoded = BASE64_STANDARD.encode(blob);
        let lines: Vec<_> = encoded
            .as_bytes()
            .chunks(70)
            .map(|line| str::from_utf8(line).unwrap())
            .collect();
        let value = format!(
            "-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----\n",
            lines.join("\n")
        );
        json!({"format": "sshsig", "value": value})
    }

    /// An entry of `passkeys`.
    pub fn passkey(self, origin: &str) -> Value {
        let prefix = hex::decode("3059301306072a8648ce3d020106082a8648ce3d030107034200").unwrap();
        let key = BASE64_URL_SAFE_NO_PAD.encode([prefix, self.p256_point()].concat());
        json!({"id": BASE64_URL_SAFE_NO_PAD.encode(self.0), "publicKey": key, "rpId": rp_id(origin), "origin": origin})
    }

    /// What a browser at `origin` gives for `challenge`, unless `edit` changes the client's or the authenticator's data.
    pub fn assertion(self, origin: &str, challenge: &str, edit: impl FnOnce(&mut Value, &mut Vec<u8>)) -> Value {
        let mut client =
            json!({"type": "webauthn.get", "challenge": challenge, "origin": origin, "crossOrigin": false});
        let mut authenticator = [&Sha256::digest(rp_id(origin))[..], &[0x05, 0, 0, 0, 1]].concat();
        edit(&mut client, &mut authenticator);
        let client = client.to_string();
        let signature: p256::ecdsa::Signature = self
            .p256()
            .sign(&[&authenticator[..], &Sha256::digest(&client)].concat());
        json!({
            "authenticatorData": BASE64_URL_SAFE_NO_PAD.encode(authenticator),
            "clientDataJSON": BASE64_URL_SAFE_NO_PAD.encode(client),
            "signature": BASE64_URL_SAFE_NO_PAD.encode(signature.to_der()),
        })
    }

    pub fn passkey_signature(
        self,
        origin: &str,
        statement: &Value,
        edit: impl FnOnce(&mut Value, &mut Vec<u8>),
    ) -> Value {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(chain::canonical(statement)));
        let mut signature = self.assertion(origin, &challenge, edit);
        signature["format"] = json!("webauthn");
        signature
    }

    pub fn statement(self, held: &Value, verdict: &str) -> Value {
        json!({"type": "metamcp.approval.v1", "held": held["hash"], "verdict": verdict, "approver": self.0, "expires": FAR_OFF})
    }

    /// An `approval` record, without its place in the chain.
    pub fn signed(self, held: &Value, statement: Value) -> Value {
        let signature = self.ssh_signature(SshKind::Ed25519, "metamcp-approval", &statement);
        record(held, statement, signature)
    }

    pub fn approve(self, project: &Project, id: u64) {
        let held = &project.ledger()[id as usize];
        append(project, self.signed(held, self.statement(held, "approve")));
    }

    pub fn refuse(self, project: &Project, id: u64, note: &str) {
        let held = &project.ledger()[id as usize];
        let mut statement = self.statement(held, "refuse");
        statement["note"] = json!(note);
        append(project, self.signed(held, statement));
    }
}

fn rp_id(origin: &str) -> &str {
    origin.split("//").nth(1).unwrap().split(':').next().unwrap()
}

pub fn record(held: &Value, statement: Value, signature: Value) -> Value {
    json!({"type": "approval", "timestamp": held["timestamp"], "call": held["seq"], "statement": statement, "signature": signature})
}

/// Appends `record` under the ledger's lock, with no check of what it says.
pub fn append(project: &Project, mut record: Value) {
    let path = project.path(".metamcp/ledger.jsonl");
    let mut file = std::fs::File::options().append(true).open(path).unwrap();
    file.lock().unwrap();
    let last = project.ledger().pop().unwrap();
    record["seq"] = json!(last["seq"].as_u64().unwrap() + 1);
    record["prev"] = last["hash"].clone();
    record["timestamp"] = last["timestamp"].clone();
    record["hash"] = json!(chain::sha256(format!("\0{}", chain::canonical(&record))));
    file.write_all((chain::canonical(&record) + "\n").as_bytes()).unwrap();
}
