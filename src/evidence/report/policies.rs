//! The policies in force in a bundle, with their text.

use super::html::{Html, counted, html};
use crate::json::Json;
use crate::ledger::Record;
use crate::ledger::log::{Row, to_the_second};
use crate::limits::KIB;
use crate::policy::{PolicySnapshot, builtin};
use crate::text::cut;

const VERSIONS: usize = 20;
const FILES: usize = 100;
/// The text of all the files that are shown, together.
const TEXT_BYTES: usize = 256 * KIB;

/// Only markup is kept, so memory is bounded as the page is.
#[derive(Default)]
pub struct Policies {
    versions: Vec<Version>,
    /// The digests of the texts that are shown, each with the number of its version.
    shown: Vec<(String, usize)>,
    text_bytes: usize,
    /// The decisions under versions past the limit.
    unlisted: u64,
}

struct Version {
    digest: String,
    files: Html,
    decisions: u64,
    period: Option<(time::UtcDateTime, time::UtcDateTime)>,
}

impl Policies {
    pub fn learn_from(&mut self, record: Json<'_>) {
        if let Ok(snapshot) = record.to::<Record<'_>>().and_then(|record| record.snapshot()) {
            self.learn(snapshot);
        }
    }

    pub fn learn(&mut self, snapshot: PolicySnapshot) {
        let is_new = self.versions.iter().all(|version| version.digest != snapshot.digest);
        if !is_new || self.versions.len() == VERSIONS || snapshot.digest != snapshot.content_digest() {
            return;
        }
        let builtin = snapshot.sources.iter().filter(|(name, _)| name.starts_with(builtin::PREFIX));
        let sources = snapshot.own_sources().chain(builtin).take(FILES);
        let sources: Html = sources.map(|(name, text)| self.file(name, text)).collect();
        let data = snapshot.data.iter().take(FILES);
        let data = data.map(|(name, digest)| {
            html!(r#"<p class="file"><code>{}</code> has the digest <code>{}</code></p>"#, name, digest)
        });
        let more = snapshot.sources.len().saturating_sub(FILES) + snapshot.data.len().saturating_sub(FILES);
        let more = (more > 0).then(|| html!(r#"<p class="cut">Not shown: {}.</p>"#, counted(more as u64, "more file")));
        let files = [sources].into_iter().chain(data).chain(more).collect();
        self.versions.push(Version { digest: snapshot.digest, files, decisions: 0, period: None });
    }

    fn file(&mut self, name: &str, text: &str) -> Html {
        let digest = crate::json::sha256_hex(&[text]);
        if let Some((_, version)) = self.shown.iter().find(|(shown, _)| *shown == digest) {
            return html!(r#"<p class="file"><code>{}</code> has the text shown in version {}</p>"#, name, version);
        }
        let room = TEXT_BYTES.saturating_sub(self.text_bytes);
        self.text_bytes += text.len();
        let rest = if text.len() > room {
            html!(
                r#"<p class="cut">This text is cut. The bundle holds all {}.</p>"#,
                counted(text.len() as u64, "byte")
            )
        } else {
            self.shown.push((digest, self.versions.len() + 1));
            Html::default()
        };
        html!(
            "<details{}><summary><code>{}</code></summary><pre>{}</pre></details>{}",
            if name.starts_with(builtin::PREFIX) { "" } else { " open" },
            name,
            Html::lines(&cut(text, room)),
            rest
        )
    }

    pub fn decided(&mut self, row: &Row) {
        match self.versions.iter_mut().find(|version| Some(&version.digest) == row.policy.as_ref()) {
            Some(version) => {
                let (first, last) = version.period.unwrap_or((row.time, row.time));
                (version.decisions, version.period) =
                    (version.decisions + 1, Some((first.min(row.time), last.max(row.time))));
            }
            None => self.unlisted += u64::from(row.policy.is_some()),
        }
    }

    pub fn html(&self) -> Html {
        if self.versions.is_empty() && self.unlisted == 0 {
            return html!(r#"<p class="none">The bundle states no policy.</p>"#);
        }
        let versions = self.versions.iter().zip(1..).map(|(version, number)| {
            let period =
                version.period.map(|(first, last)| format!(", {} to {}", to_the_second(first), to_the_second(last)));
            html!(
                r#"<article><h3>Version {}</h3><p class="lead">{}{}<br>Digest <code>{}</code></p>{}</article>"#,
                number,
                counted(version.decisions, "decision"),
                period.unwrap_or_default(),
                version.digest,
                version.files
            )
        });
        let more = (self.unlisted > 0).then(|| {
            html!(r#"<p class="cut">Not shown: the policies of {}.</p>"#, counted(self.unlisted, "more decision"))
        });
        versions.chain(more).collect()
    }
}
