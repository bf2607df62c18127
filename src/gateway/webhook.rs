//! Telling approvers that a request has opened. The notice holds no arguments, and grants nothing.

use std::time::Duration;

use serde::Serialize;
use tokio_util::task::TaskTracker;
use url::Url;

use crate::core::error::{Error, Result};
use crate::core::text::cut;
use crate::{readable, web};

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a gateway that is ending waits for the notices on their way.
const LAST_WAIT: Duration = Duration::from_secs(2);
const NAME_BYTES: usize = 200;

pub struct Webhook {
    url: Url,
    console: Option<Url>,
    sending: TaskTracker,
}

#[derive(Serialize)]
struct Notice {
    text: String,
    id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl Webhook {
    /// The error does not quote `url`, which is often a credential.
    pub fn new(url: &str, console: Option<Url>) -> Result<Self> {
        let url = web::parse_url(url.trim()).ok_or_else(|| {
            Error::new("METAMCP_APPROVAL_WEBHOOK is not an http or https URL").help("correct it, or unset it")
        })?;
        Ok(Self {
            url,
            console,
            sending: TaskTracker::new(),
        })
    }

    /// Sends a notice once, and does not wait. A failure is logged, and the request stays open.
    pub(super) fn announce(&self, id: u64, principal: &str, target: &str) {
        let url = self
            .console
            .as_ref()
            .and_then(|console| console.join(&format!("/calls/{id}")).ok());
        let mut text = format!(
            "Request {id}: {} needs an approval for {}.",
            code(principal),
            code(target)
        );
        text.extend(url.as_ref().map(|url| format!(" {url}")));
        let notice = Notice {
            text,
            id,
            url: url.map(String::from),
        };
        let hook = self.url.clone();
        self.sending.spawn(async move {
            if let Err(error) = post(hook, &notice).await {
                let cause = web::root_cause(&error.without_url());
                tracing::warn!("METAMCP_APPROVAL_WEBHOOK was not told of request {id}: {cause}");
            }
        });
    }

    pub(super) async fn finish(&self) {
        self.sending.close();
        let _ = tokio::time::timeout(LAST_WAIT, self.sending.wait()).await;
    }
}

async fn post(url: Url, notice: &Notice) -> reqwest::Result<()> {
    let client = web::client_for(&url).timeout(TIMEOUT).build()?;
    client.post(url).json(notice).send().await?.error_for_status().map(drop)
}

/// `name` as code in a chat message, in which it can neither link nor mention anyone.
fn code(name: &str) -> String {
    let name = readable::visible(&cut(name, NAME_BYTES));
    let escaped = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("`{}`", escaped.replace('`', "'"))
}
