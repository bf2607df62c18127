//! The two pages that anyone may see. Neither shows anything of the ledger or the policy.

use http::StatusCode;
use maud::html;

use super::parts::Page;
use crate::console::site::Site;
use crate::policy::Policy;

/// It stands in place of the page that was asked for, which is loaded once the visitor has signed in.
pub fn sign_in(site: &Site, policy: &Policy) -> Page {
    let mut approvers = policy.approvers.by_name.values();
    let has_passkeys = approvers.any(|approver| site.passkeys(approver).next().is_some());
    let body = html! {
        @if site.is_local {
            p.lead { "Open the link that " code { "metamcp console" } " printed when it started." }
        } @else {
            p.lead { "Only enrolled approvers may read this console." }
        }
        @if has_passkeys {
            form data-action="sign-in" {
                button.primary { "Sign in with a passkey" }
                p.status role="status" {}
            }
        }
        p { "No passkey here yet? " a href="/enrol" { "Enrol one" } "." }
    };
    Page {
        status: StatusCode::UNAUTHORIZED,
        ..Page::new("", "Sign in", body)
    }
}

/// The passkey is made and written out in the browser. The console is not told of it.
pub fn enrol() -> Page {
    let body = html! {
        p.lead {
            "This makes a passkey for this address, and gives the lines that enrol it. It can approve nothing until a "
            "reviewer has put them in " code { "approvers.json" } ", in the policy folder. The console changes no policy."
        }
        form.fields data-action="enrol" {
            label { "Your name as an approver" input name="name" required maxlength="64" autocomplete="username" autocapitalize="none"; }
            label { "Your groups, with commas between them" input name="groups" autocapitalize="none"; }
            label {
                "The names under which you call tools, if they differ"
                input name="principals" autocapitalize="none";
                small { "With these, a policy can tell that an approval is of your own call." }
            }
            div { button.primary { "Make a passkey" } }
            p.status role="status" {}
        }
        section #enrolment hidden {
            h2 { "For the reviewer" }
            p.lead {
                "If the file exists, add this entry to it, or this passkey to your entry. "
                "The reviewer should make sure that these lines came from you."
            }
            pre tabindex="0" {}
        }
    };
    Page::new("/enrol", "Enrol a passkey", body)
}
