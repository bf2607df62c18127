//! What is around every page.

use maud::{DOCTYPE, Markup, html};

use super::parts::Page;
use super::view::View;
use crate::audit::html::Text;
use crate::console::sessions::Visitor;

const TABS: [(&str, &str); 4] = [
    ("/", "Waiting"),
    ("/activity", "Activity"),
    ("/policy", "Policy"),
    ("/enrol", "Enrol"),
];

/// With no `view`, the visitor has not signed in, and is told nothing of the ledger.
pub fn frame(page: Page, view: Option<&View<'_>>) -> Markup {
    let waiting = view.map_or(0, |view| view.waiting.len());
    let is_live = view.is_some() && page.status.is_success();
    html! {
        (DOCTYPE)
        html.console lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { @if waiting > 0 { "(" (waiting) ") " } (Text::new(&page.title)) " · metamcp" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/report.css";
                link rel="stylesheet" href="/console.css";
                script type="module" src="/console.js" {}
            }
            body data-follows[is_live] {
                a.skip href="#main" { "Skip to the content" }
                header {
                    p.kicker { b { "metamcp" } " console" }
                    nav aria-label="Pages" {
                        @for (path, name) in TABS {
                            a href=(path) aria-current=[(path == page.tab).then_some("page")] {
                                (name)
                                @if path == "/" { span #count data-live { @if waiting > 0 { span.number { (waiting) } } } }
                            }
                        }
                    }
                    @if let Some(Visitor::Approver { name, .. }) = view.map(|view| view.visitor) {
                        form.visitor data-action="sign-out" { span.who { (Text::new(name)) } " " button { "Sign out" } }
                    }
                }
                main #main {
                    p #offline role="alert" hidden { "This page is no longer kept up to date. The console may have stopped, or your session ended." }
                    h1 { (Text::new(&page.title)) }
                    (page.body)
                }
                footer {
                    p {
                        "The console is a view of the ledger, and no proof. For that, export a bundle and run "
                        code { "metamcp verify" } "."
                    }
                }
            }
        }
    }
}
