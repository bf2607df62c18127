// Always in force. No permit overrides a forbid.

@id("guard-writes")
@reason("It writes, and the gateway was started without --allow-writes.")
forbid (principal, action, resource)
when { !context.allowWrites && ["write", "mixed"].contains(resource.effect) };

@id("guard-method-effects")
@reason("A Method whose effects are `read` cannot use a tool that writes; declare it `write` or `mixed`.")
forbid (principal, action == Action::"call", resource)
when { context has method && context.method.effect == "read" && resource.effect == "write" };

@id("guard-scopes")
@reason("The caller lacks a scope that servers.json requires for this server.")
forbid (principal, action == Action::"call", resource)
unless { principal.scopes.containsAll(resource.server.scopes) };

@id("guard-pins")
@reason("The tool is new or has changed since its server was pinned; a reviewer can see how with `metamcp pin --check`.")
forbid (principal, action == Action::"call", resource)
when { resource.pin == "changed" };
