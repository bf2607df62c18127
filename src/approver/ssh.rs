//! Signing through `ssh-keygen`, so that an agent, a passphrase and a security key all work, and no private key is used here.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use ssh_key::PrivateKey;

use crate::core::approval::approvers::{APPROVERS_FILE, Approver, Approvers};
use crate::core::approval::ssh::{NAMESPACE, SshKey};
use crate::core::approval::statement::{Signature, Statement};
use crate::core::error::{Error, ExitStatus, Result};
use crate::core::files;

/// The public key in `file`, which may be a .pub file or a private key. A passphrase does not hide the public half.
pub fn public_key(file: &Path) -> Result<SshKey> {
    let text = files::read_text(file)?;
    let line = match PrivateKey::from_openssh(&text) {
        Ok(private) => private.public_key().to_openssh().map_err(Error::new)?,
        Err(_) => text,
    };
    SshKey::try_from(line).map_err(|_| {
        Error::new(format!(
            "{} is not an Ed25519 or ECDSA P-256 key in OpenSSH's format",
            file.display()
        ))
        .help("name the private key, or its .pub file if an agent holds the key")
    })
}

/// The approver who is enrolled with `key`.
pub fn owner<'a>(key: &SshKey, approvers: &'a Approvers) -> Result<(&'a String, &'a Approver)> {
    let found = approvers
        .by_name
        .iter()
        .find(|(_, approver)| approver.keys.contains(key));
    found.ok_or_else(|| {
        Error::new(format!("this key is not in the policy folder's {APPROVERS_FILE}"))
            .help("have a reviewer add its .pub line under your name, or name the gateway's folder with --policies")
            .exit_with(ExitStatus::No)
    })
}

/// `ssh-keygen` asks for a passphrase or a touch on the terminal itself.
pub fn sign(statement: &Statement, key_file: &Path) -> Result<Signature> {
    let failed = |cause: std::io::Error| {
        Error::new(format!("cannot run ssh-keygen: {cause}")).help("install OpenSSH 8.2 or later")
    };
    let mut process = Command::new("ssh-keygen")
        .args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"])
        .arg(key_file)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(failed)?;
    // If it has ended without reading, its exit status tells of that.
    if let Some(mut stdin) = process.stdin.take() {
        let _ = stdin.write_all(statement.canonical().text().as_bytes());
    }
    let output = process.wait_with_output().map_err(failed)?;
    if !output.status.success() {
        return Err(Error::new("ssh-keygen did not sign, so nothing was recorded").help("see its message above"));
    }
    Ok(Signature::Sshsig {
        value: String::from_utf8_lossy(&output.stdout).into_owned(),
    })
}
