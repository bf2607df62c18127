//! The top of the page: the verdict, the signer, and what was and was not checked.

use super::Report;
use super::html::{Html, counted, html};
use crate::evidence::verdict::{LISTED, Signed};

impl Report<'_> {
    /// The page's class in the style sheet, and its heading. Only a trusted signature earns the plain "Verified".
    pub(super) fn standing(&self) -> (&'static str, &'static str) {
        match (self.found.ok, self.found.signature) {
            (false, _) => ("failed", "Verification FAILED"),
            (true, Signed::Trusted) => ("trusted", "Verified"),
            (true, Signed::Unchecked) => ("doubtful", "Verified, but the signer was not checked"),
            (true, Signed::None) => ("doubtful", "Verified, but not signed"),
        }
    }

    pub(super) fn signer(&self) -> Html {
        match (&self.found.signer, self.found.signature) {
            (Some(key), Signed::Trusted) if self.found.ok => html!("Signed by the trusted key <code>{}</code>", key),
            (Some(key), _) if !self.found.ok => {
                html!("Do not rely on this bundle. Its manifest is signed by <code>{}</code>", key)
            }
            (None, _) if !self.found.ok => html!("Do not rely on this bundle. No good signature was found on it."),
            (Some(key), _) => {
                html!("Signed by <code>{}</code>. To check whose key that is, pass <code>--key</code>.", key)
            }
            (None, _) => html!("Anyone could have made this bundle."),
        }
    }

    /// The problems of a failed bundle, which is credited with no check; or the checks of a good one.
    pub(super) fn findings(&self) -> Html {
        let found = self.found;
        if !found.ok {
            let problems = found.problems.iter().map(|problem| html!("<li>{}</li>", problem));
            let more = (found.problems.len() == LISTED).then(|| html!("<li>Any further problems are not listed.</li>"));
            return html!(r#"<ul class="problems">{}</ul>"#, problems.chain(more).collect::<Html>());
        }
        let chain = format!("{} in one unbroken hash chain", counted(found.records, "record"));
        let replay = format!("{} made again, each with the recorded result", counted(found.replayed, "decision"));
        let checks = [
            ("Chain", true, &*chain, ""),
            ("Replay", found.manifest.is_some(), &replay, "the TypeScript MetaMCP recorded no decisions"),
            ("Signer", found.signature == Signed::Trusted, "one of the keys given", "no key was given (--key)"),
            (
                "Continuity",
                self.found.continued,
                "continues the earlier bundle, with no gap or rewrite",
                "no earlier bundle was given (--after)",
            ),
            (
                "Approval",
                self.found.approved,
                "every decision was made under an approved policy folder",
                "no approved folder was given (--policies)",
            ),
        ];
        let checks = checks.into_iter().map(|(name, made, result, lack)| match made {
            true => html!(r#"<li class="made"><b>{}</b><span>{}</span></li>"#, name, result),
            false => html!("<li><b>{}</b><span>not checked: {}</span></li>", name, lack),
        });
        html!(r#"<ul class="checks">{}</ul>"#, checks.collect::<Html>())
    }
}
