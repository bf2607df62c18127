//! The policies in force in a bundle, with their text.

use maud::{Markup, html};
use time::UtcDateTime;

use super::html::{Text, counted, left_out, nothing};
use crate::audit::row::to_the_second;
use crate::core::digest::Digest;
use crate::core::limits::KIB;
use crate::core::policy::builtin;
use crate::core::policy::snapshot::PolicySnapshot;
use crate::core::text::cut;

const VERSIONS: usize = 20;
const FILES: usize = 100;
/// The text of all the files that are shown, together.
const TEXT_BYTES: usize = 256 * KIB;

/// Only markup is kept, so memory is bounded as the page is.
#[derive(Default)]
pub struct Policies {
    versions: Vec<Version>,
    /// The digests of the texts that are shown, each with the number of its version.
    shown: Vec<(Digest, usize)>,
    text_bytes: usize,
    /// The decisions under versions past the limit.
    unlisted: u64,
}

struct Version {
    digest: Digest,
    files: Markup,
    decisions: u64,
    period: Option<(UtcDateTime, UtcDateTime)>,
}

impl Policies {
    pub fn add(&mut self, snapshot: &PolicySnapshot) {
        let is_new = self.versions.iter().all(|version| version.digest != snapshot.digest);
        if !is_new || self.versions.len() == VERSIONS || snapshot.digest != snapshot.content_digest() {
            return;
        }
        let builtin = snapshot
            .sources
            .iter()
            .filter(|(name, _)| name.starts_with(builtin::PREFIX));
        let unlisted_files = snapshot.sources.len().saturating_sub(FILES) + snapshot.data.len().saturating_sub(FILES);
        let files = html! {
            @for (name, text) in snapshot.own_sources().chain(builtin).take(FILES) {
                (self.file(name, text))
            }
            @for (name, digest) in snapshot.data.iter().take(FILES) {
                p.file { code { (Text::new(name)) } " has the digest " code { (Text::new(digest)) } }
            }
            (left_out(unlisted_files as u64, "more file"))
        };
        self.versions.push(Version {
            digest: snapshot.digest.clone(),
            files,
            decisions: 0,
            period: None,
        });
    }

    fn file(&mut self, name: &str, text: &str) -> Markup {
        let digest = Digest::of(&[text]);
        if let Some((_, version)) = self.shown.iter().find(|(shown, _)| *shown == digest) {
            return html! { p.file { code { (Text::new(name)) } " has the text shown in version " (version) } };
        }
        let bytes_left = TEXT_BYTES.saturating_sub(self.text_bytes);
        let is_whole = text.len() <= bytes_left;
        self.text_bytes += text.len();
        if is_whole {
            self.shown.push((digest, self.versions.len() + 1));
        }
        html! {
            details open[!name.starts_with(builtin::PREFIX)] {
                summary { code { (Text::new(name)) } }
                pre { (Text::lines(&cut(text, bytes_left))) }
            }
            @if !is_whole {
                p.cut { "This text is cut. The bundle holds all " (counted(text.len() as u64, "byte")) "." }
            }
        }
    }

    /// Counts a decision that was made at `time` under the policy `digest`.
    pub fn count_decision(&mut self, digest: &Digest, time: UtcDateTime) {
        match self.versions.iter_mut().find(|version| version.digest == *digest) {
            Some(version) => {
                let (first, last) = version.period.unwrap_or((time, time));
                version.period = Some((first.min(time), last.max(time)));
                version.decisions += 1;
            }
            None => self.unlisted += 1,
        }
    }

    pub fn html(&self) -> Markup {
        if self.versions.is_empty() && self.unlisted == 0 {
            return nothing("The bundle states no policy.");
        }
        html! {
            @for (number, version) in (1_usize..).zip(&self.versions) {
                article {
                    h3 { "Version " (number) }
                    p.lead {
                        (counted(version.decisions, "decision"))
                        @if let Some((first, last)) = version.period {
                            ", " (to_the_second(first)) " to " (to_the_second(last))
                        }
                        br;
                        "Digest " code { (Text::new(&version.digest)) }
                    }
                    (version.files)
                }
            }
            @if self.unlisted > 0 {
                p.cut { "Not shown: the policies of " (counted(self.unlisted, "more decision")) "." }
            }
        }
    }
}
