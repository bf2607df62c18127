//! Downloading one of the model's files. Only `metamcp model fetch` does that.

use std::time::Duration;

use reqwest::redirect;
use url::Url;

use super::files::{ModelFile, REPOSITORY, REVISION};
use crate::core::error::{Error, Result};
use crate::core::progress::Progress;
use crate::web;

const HUB: &str = "https://huggingface.co";
/// How long the hub may be silent.
const SILENCE: Duration = Duration::from_secs(120);
const REDIRECTS: usize = 10;

/// Hugging Face, or the mirror that `HF_ENDPOINT` names.
pub fn hub() -> Result<Url> {
    let named = std::env::var("HF_ENDPOINT").unwrap_or_default();
    let address = if named.trim().is_empty() { HUB } else { named.trim() };
    web::parse_url(address)
        .ok_or_else(|| Error::new("HF_ENDPOINT is not an http or https URL").help(format!("write it as {HUB}")))
}

/// The content of `file`, once it has been checked against its digest.
pub async fn download(hub: &Url, file: &ModelFile) -> Result<Vec<u8>> {
    let mut url = hub.clone();
    let base = hub.path().trim_end_matches('/');
    url.set_path(&format!("{base}/{REPOSITORY}/resolve/{REVISION}/{}", file.path));
    let content = get(url, file.bytes).await;
    content
        .and_then(|content| file.check(&content).map(|()| content))
        .map_err(|error| {
            // The rest of the URL may hold a credential.
            let place = format!("{} from {}", file.path, hub.origin().ascii_serialization());
            let help = format!("try again, name a mirror in HF_ENDPOINT, or give a copy of {REPOSITORY} with --from");
            Error::new(format!("cannot fetch {place}: {}", error.message)).help(help)
        })
}

/// It stops reading soon after `bytes`.
async fn get(url: Url, bytes: usize) -> Result<Vec<u8>> {
    let failed = |error: reqwest::Error| Error::new(web::root_cause(&error.without_url()));
    // The hub keeps large files on other hosts. The digest, and not the host, says that a file is the right one.
    let client = web::client_for(&url)
        .redirect(redirect::Policy::limited(REDIRECTS))
        .connect_timeout(SILENCE)
        .read_timeout(SILENCE);
    let client = client.build().map_err(failed)?;
    let mut response = client.get(url).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(Error::new(format!("the answer is HTTP {}", response.status())));
    }
    let mut progress = Progress::new("Downloading", bytes as u64);
    let mut content = Vec::with_capacity(bytes);
    while content.len() <= bytes
        && let Some(chunk) = response.chunk().await.map_err(failed)?
    {
        content.extend_from_slice(&chunk);
        progress.update(content.len() as u64);
    }
    Ok(content)
}
