@id("named-hosts")
@reason("Only the hosts that web.cedar names may be fetched, over HTTPS.")
permit (principal, action == Action::"call", resource == Tool::"fetch/fetch")
when { context.args has url && context.args.url.scheme == "https" && context.args.url.port == 443 }
when {
  ["developer.mozilla.org", "doc.rust-lang.org", "docs.python.org", "docs.rs", "nodejs.org", "pkg.go.dev"]
    .contains(context.args.url.host)
};

// A URL can carry whatever the agent has read. Add here any other server that can send something out.
@id("ask-after-a-private-read")
@reason("The workspace has been read, so the user must confirm whatever is sent out.")
forbid (principal, action == Action::"call", resource in Server::"fetch")
when { context.history.private.before > 0 }
unless { context has confirmed };
