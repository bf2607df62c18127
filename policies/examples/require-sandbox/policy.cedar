// Lets a tool be called only on a server that runs in a sandbox, and lets no sandbox have both network and writes.
//
// A remote server has no sandbox, so each one that is wanted is named here. `context.sandbox` does not say which folders and
// domains are allowed: review those in the config. A server that `npx` or `uvx` starts needs the network, for its registry.

@id("anything")
permit (principal, action, resource);

@id("needs-sandbox")
@reason("Local servers run in a sandbox here.")
forbid (principal, action == Action::"call", resource)
unless { context has sandbox || resource in Server::"github" };

@id("not-both")
@reason("A server may have the network or write files, and not both.")
forbid (principal, action == Action::"call", resource)
when { context has sandbox && context.sandbox.network && context.sandbox.writes };
