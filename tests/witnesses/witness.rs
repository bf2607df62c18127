//! A witness on loopback, and the notes of a log, made apart from the code under test. `ct-merkle` checks the proofs.

use std::collections::HashMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ct_merkle::{ConsistencyProof, RootHash};
use ed25519_dalek::{Signer, SigningKey};
use sha2::{Digest, Sha256};

use crate::support::{eventually, read_request};

/// A key that signs notes.
#[derive(Clone)]
pub struct NoteSigner {
    pub name: String,
    pub r#type: u8,
    pub key: SigningKey,
}

pub struct Witness {
    pub signer: NoteSigner,
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// By origin, the size and root that it has cosigned last.
    pub seen: HashMap<String, (u64, Vec<u8>)>,
    /// In place of the protocol's: a status and a body.
    pub answer: Option<(u16, String)>,
    pub hangs: bool,
    pub seconds_ahead: i64,
    pub requests: usize,
}

impl NoteSigner {
    /// The key follows from the name.
    pub fn witness(name: &str) -> Self {
        let key = SigningKey::from_bytes(&Sha256::digest(name).into());
        Self {
            name: format!("witness.test/{name}"),
            r#type: 4,
            key,
        }
    }

    fn typed_key(&self) -> Vec<u8> {
        [&[self.r#type], self.key.verifying_key().as_bytes().as_slice()].concat()
    }

    fn id(&self) -> Vec<u8> {
        Sha256::digest([self.name.as_bytes(), b"\n", &self.typed_key()].concat())[..4].to_vec()
    }

    pub fn verifier_key(&self) -> String {
        format!(
            "{}+{}+{}",
            self.name,
            hex::encode(self.id()),
            BASE64.encode(self.typed_key())
        )
    }

    fn line(&self, prefix: &[u8], message: &str) -> String {
        let signature = [&self.id(), prefix, &self.key.sign(message.as_bytes()).to_bytes()].concat();
        format!("— {} {}\n", self.name, BASE64.encode(signature))
    }

    pub fn note(&self, text: &str) -> String {
        format!("{text}\n{}", self.line(&[], text))
    }

    pub fn cosign(&self, text: &str, seconds_ahead: i64) -> String {
        let time = time::UtcDateTime::now().unix_timestamp() + seconds_ahead;
        self.line(&time.to_be_bytes(), &format!("cosignature/v1\ntime {time}\n{text}"))
    }
}

impl Witness {
    pub fn start(name: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let witness = Self {
            signer: NoteSigner::witness(name),
            url: format!("http://{}/prefix/", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let (signer, state) = (witness.signer.clone(), witness.state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let (signer, state) = (signer.clone(), state.clone());
                std::thread::spawn(move || serve(&stream, &signer, &state));
            }
        });
        witness
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn serve(mut stream: &TcpStream, signer: &NoteSigner, state: &Mutex<State>) {
    let Some((head, body)) = read_request(stream) else {
        return;
    };
    assert!(head.starts_with("post /prefix/add-checkpoint "), "{head}");
    state.lock().unwrap().requests += 1;
    eventually("the witness goes on", || !state.lock().unwrap().hangs);
    let (status, reply) = {
        let mut state = state.lock().unwrap();
        state
            .answer
            .clone()
            .unwrap_or_else(|| add_checkpoint(&body, signer, &mut state))
    };
    let _ = write!(
        stream,
        "HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{reply}",
        reply.len()
    );
}

fn add_checkpoint(body: &str, signer: &NoteSigner, state: &mut State) -> (u16, String) {
    let [proof, text, _] = body.split("\n\n").collect::<Vec<_>>()[..] else {
        panic!("{body}")
    };
    let [origin, size, root] = text.lines().collect::<Vec<_>>()[..] else {
        panic!("{body}")
    };
    let (size, root) = (size.parse().unwrap(), BASE64.decode(root).unwrap());
    let (old_size, old_root) = state.seen.get(origin).cloned().unwrap_or_default();
    if proof.lines().next() != Some(&format!("old {old_size}")) {
        return (409, format!("{old_size}\n"));
    }
    let hashes: Vec<_> = proof
        .lines()
        .skip(1)
        .flat_map(|line| BASE64.decode(line).unwrap())
        .collect();
    let tree = |root: &[u8], size| RootHash::<Sha256>::new(root.try_into().unwrap(), size);
    let is_consistent = match old_size {
        0 => hashes.is_empty(),
        _ if old_size == size => hashes.is_empty() && old_root == root,
        _ => {
            let proof = ConsistencyProof::try_from_bytes(hashes).unwrap();
            tree(&root, size)
                .verify_consistency(&tree(&old_root, old_size), &proof)
                .is_ok()
        }
    };
    if !is_consistent {
        return (422, String::new());
    }
    state.seen.insert(origin.to_owned(), (size, root));
    (200, signer.cosign(&format!("{text}\n"), state.seconds_ahead))
}
