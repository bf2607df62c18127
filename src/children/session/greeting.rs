//! Finding a child's protocol era, and opening the session in it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Greeting, Session};
use crate::children::link::{CallOptions, Fault, STATELESS, WITH_HANDSHAKE};
use crate::config::{Era, ServerTransport};
use crate::core::json::{Json, JsonBuf};

/// How long a remote child may ignore `server/discover`, and any child a ping.
const PROBE_LIMIT: Duration = Duration::from_secs(3);
/// How long a child gets to ask for its roots, and then to apply them.
const ROOTS_PAUSE: Duration = Duration::from_millis(200);
const UNSUPPORTED_REVISION: &str = "-32022";

fn client_info() -> Value {
    json!({"name": "metamcp", "version": env!("CARGO_PKG_VERSION")})
}

fn offers_stateless(revisions: Option<Json<'_>>) -> bool {
    revisions
        .into_iter()
        .flat_map(Json::items)
        .any(|revision| revision.as_str().as_deref() == Some(STATELESS))
}

impl Session {
    /// Finds the child's era, unless its entry names one, and gives the name that it calls itself.
    pub async fn greet(&mut self, options: &CallOptions<'_>) -> Result<String, Fault> {
        let greeted = match self.server.era {
            Some(Era::Handshake) => self.initialize(options).await,
            Some(Era::Stateless) => self.discover(options).await,
            None => return self.greet_in_either_era(options).await,
        };
        greeted.map_err(|fault| match fault {
            Fault::Refused(_) => Fault::NotSent(format!(
                "it refused the entry's `protocolVersion`, so change or remove that: {}",
                fault.words()
            )),
            other => other,
        })
    }

    /// A local child gets `initialize` first. One that is only stateless must refuse it, whereas older ones are known
    /// to ignore `server/discover` or die of it, so no timer has to guess whether a child is silent or slow to start.
    /// Over HTTP the newer era is tried first, since it leaves no session to expire.
    async fn greet_in_either_era(&mut self, options: &CallOptions<'_>) -> Result<String, Fault> {
        if self.server.transport() == ServerTransport::Http
            && let Ok(name) = self.discover(&CallOptions::new(PROBE_LIMIT, options.cancel)).await
        {
            return Ok(name);
        }
        self.meta.clear();
        match self.initialize(options).await {
            Err(refused @ Fault::Refused(_)) => self.discover(options).await.map_err(|_| refused),
            other => other,
        }
    }

    pub async fn initialize(&self, options: &CallOptions<'_>) -> Result<String, Fault> {
        let version = JsonBuf::of(&WITH_HANDSHAKE);
        let client = JsonBuf::of(&client_info());
        let capabilities = self.inbox.offer.capabilities();
        let params = [
            ("protocolVersion", version.view()),
            ("capabilities", capabilities.view()),
            ("clientInfo", client.view()),
        ];
        let result = self.request("initialize", &params, options).await?;
        let revision = result
            .view()
            .get_str("protocolVersion")
            .unwrap_or(WITH_HANDSHAKE.into());
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string();
        options.bound(self.link.begin(&revision, initialized)).await??;
        self.note_greeting(result.view());
        if self.inbox.offer.has_roots() {
            options.bound(self.let_roots_settle(options)).await?;
        }
        Ok(name_in(result.view().get("serverInfo")))
    }

    /// Some servers ask for their roots right after the handshake, and apply them a moment later without a sign. A call
    /// that came before that would find no folder. Each ping shows that the server has read all that went before it.
    async fn let_roots_settle(&self, options: &CallOptions<'_>) {
        self.ping(options).await;
        let asked = timeout(ROOTS_PAUSE, self.inbox.offer.roots_given.cancelled()).await;
        if asked.is_ok() {
            self.ping(options).await;
            sleep(ROOTS_PAUSE).await;
        }
    }

    /// Any reply will do, and so will none.
    async fn ping(&self, options: &CallOptions<'_>) {
        let briefly = CallOptions::new(PROBE_LIMIT, options.cancel);
        let _ = self.request("ping", &[], &briefly).await;
    }

    fn note_greeting(&self, result: Json<'_>) {
        let [instructions, capabilities] = result.pick(["instructions", "capabilities"]);
        let declared = |name: &&str| capabilities.and_then(|it| it.get(name)).is_some();
        let capabilities = ["tools", "resources", "prompts"].into_iter().filter(declared);
        *self.greeting() = Greeting {
            instructions: instructions.and_then(Json::as_str).map(Into::into),
            capabilities: capabilities.map(str::to_owned).collect(),
        };
    }

    async fn discover(&mut self, options: &CallOptions<'_>) -> Result<String, Fault> {
        self.meta = vec![
            ("io.modelcontextprotocol/protocolVersion", JsonBuf::of(&STATELESS)),
            ("io.modelcontextprotocol/clientInfo", JsonBuf::of(&client_info())),
            (
                "io.modelcontextprotocol/clientCapabilities",
                self.inbox.offer.capabilities(),
            ),
        ];
        let result = match self.request("server/discover", &[], options).await {
            // Replicas that are being upgraded may disagree.
            Err(Fault::Refused(error))
                if error.view().get("code").map(Json::text) == Some(UNSUPPORTED_REVISION)
                    && offers_stateless(error.view().follow(&["data", "supported"])) =>
            {
                self.request("server/discover", &[], options).await?
            }
            other => other?,
        };
        if !offers_stateless(result.view().get("supportedVersions")) {
            return Err(Fault::Lost(format!("it does not speak {STATELESS}")));
        }
        self.note_greeting(result.view());
        if result
            .view()
            .follow(&["capabilities", "tools", "listChanged"])
            .and_then(Json::as_bool)
            == Some(true)
        {
            let wanted = JsonBuf::of(&json!({"toolsListChanged": true}));
            let params = [("notifications", wanted.view())];
            self.link
                .subscribe(self.message(self.inbox.new_id(), "subscriptions/listen", &params, &[]));
        }
        Ok(name_in(
            result.view().follow(&["_meta", "io.modelcontextprotocol/serverInfo"]),
        ))
    }
}

fn name_in(info: Option<Json<'_>>) -> String {
    info.and_then(|info| info.get_str("name"))
        .unwrap_or_default()
        .into_owned()
}
