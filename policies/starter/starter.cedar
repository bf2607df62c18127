// A request is allowed if some permit applies and no forbid does. Four built-in guards also forbid: a write without
// --allow-writes, a write inside a `read` Method, a caller who lacks a server's scopes, and a tool that has changed
// since it was pinned.
//
// These permits trust what each server says of its own tools. To narrow them, name servers and tools:
//
//   @id("read-docs")
//   permit (principal, action == Action::"call", resource == Tool::"fs/read_text_file")
//   when { context.args has path && context.args.path like "/srv/docs/*" };

// A tool reads if servers.json says so, or else if its `readOnlyHint` is true.
@id("reads")
permit (principal, action == Action::"call", resource)
when { resource.effect == "read" };

// A tool of unknown effect is treated as one that writes. If it only reads, say so in servers.json:
//   {"SERVER": {"effects": {"TOOL": "read"}}}
@id("writes")
permit (principal, action == Action::"call", resource)
when { resource.effect != "read" && context.allowWrites };

// A Method is a reviewed file that states its own effects.
@id("methods")
permit (principal, action == Action::"run", resource);

// So its steps may use tools of unknown effect.
@id("method-steps")
permit (principal, action == Action::"call", resource)
when { context has method };
