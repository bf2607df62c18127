//! The tokens on disk: one private file for each server, in the user's own config folder and never in a project.

use std::fs::{self, File};
use std::path::PathBuf;

use rmcp::transport::auth::OAuthTokenResponse;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::config::user_folder;
use crate::core::digest::Digest;
use crate::core::error::{Error, Result};
use crate::core::json::JsonBuf;
use crate::disk;
use crate::secrets::Masker;

/// A token is refreshed this long before it expires, or at half its life if that is later.
const EARLY_SECONDS: i64 = 30;

/// What one issuer has granted for one server. None of it is ever shown to another issuer.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub issuer: String,
    pub client_id: String,
    /// From dynamic registration. A secret that the config holds is not copied here.
    pub client_secret: Option<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// The time is in seconds since 1970.
    pub refresh_at: Option<i64>,
    pub scopes: Vec<String>,
    /// What the server has since said that a call needs. The next login asks for it.
    pub missing_scopes: Vec<String>,
    /// How the issuer was found, so that a refresh finds it in the same way.
    pub challenge: Option<String>,
    pub private_issuer: bool,
}

impl Grant {
    pub fn with_tokens(self, response: &OAuthTokenResponse) -> Result<Self> {
        #[derive(Deserialize)]
        struct Tokens {
            access_token: String,
            refresh_token: Option<String>,
            expires_in: Option<u64>,
        }
        let Tokens {
            access_token,
            refresh_token,
            expires_in,
        } = JsonBuf::of(response).view().to()?;
        let life = expires_in.and_then(|seconds| i64::try_from(seconds).ok());
        let refresh_at = life.map(|life| now().saturating_add(life - EARLY_SECONDS.min(life / 2)));
        Ok(Self {
            access_token,
            refresh_token,
            refresh_at,
            ..self
        })
    }

    pub fn is_due(&self) -> bool {
        self.refresh_token.is_some() && self.refresh_at.is_some_and(|due| due <= now())
    }

    pub fn teach(&self, masker: &Masker) {
        let credentials = [
            Some(&self.access_token),
            self.refresh_token.as_ref(),
            self.client_secret.as_ref(),
        ];
        for credential in credentials.into_iter().flatten() {
            masker.learn(credential);
        }
    }
}

fn now() -> i64 {
    time::UtcDateTime::now().unix_timestamp()
}

pub struct Store {
    pub path: PathBuf,
}

/// The right to change a store, which one process holds at a time.
pub struct Locked<'a> {
    store: &'a Store,
    _lock: File,
}

impl Store {
    /// The URL is part of the name, so a config that gives a known name another URL gets no token.
    pub fn new(server: &str, url: &Url) -> Result<Self> {
        let name = format!("{server}-{:.32}.json", Digest::of(&[url.as_str()]));
        Ok(Self {
            path: user_folder()?.join("oauth").join(name),
        })
    }

    /// It needs no lock, since the file is only ever replaced whole.
    pub fn read(&self) -> Result<Option<Grant>> {
        match fs::read(&self.path) {
            // The parser's own error may quote a token.
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map(Some)
                .map_err(|_| Error::new(format!("{} is damaged", self.path.display()))),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io("read", &self.path, &cause)),
        }
    }

    pub async fn lock(&self) -> Result<Locked<'_>> {
        let path = self.path.with_extension("lock");
        let locking = tokio::task::spawn_blocking(move || {
            let mut folder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
            let lock = folder
                .recursive(true)
                .create(disk::parent(&path))
                .and_then(|()| disk::private().write(true).create(true).open(&path));
            lock.and_then(|lock| lock.lock().map(|()| lock))
                .map_err(|cause| Error::io("lock", &path, &cause))
        });
        Ok(Locked {
            store: self,
            _lock: locking.await.map_err(Error::new)??,
        })
    }
}

impl Locked<'_> {
    pub fn write(&self, grant: &Grant) -> Result<()> {
        disk::replace(&self.store.path, JsonBuf::of(grant).text().as_bytes())
    }

    /// Says whether there was anything to delete.
    pub fn delete(&self) -> Result<bool> {
        match fs::remove_file(&self.store.path) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(Error::io("delete", &self.store.path, &cause)),
        }
    }
}
