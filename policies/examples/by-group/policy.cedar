// Access by group. Under OAuth, a caller's groups are the token's `groups` claim; otherwise they are given by --group.
// servers.json also requires a scope for `db`, whatever the group.

@id("support-tickets")
permit (principal in Group::"support", action == Action::"call", resource in Server::"tickets");

@id("analysts-read")
permit (principal in Group::"analysts", action == Action::"call", resource in Server::"db")
when { resource.effect == "read" };

// A forbid outranks every permit. A tool that does not read is destructive unless its `destructiveHint` is false.
@id("contractors-destroy-nothing")
@reason("Contractors may add things, but not change or delete them.")
forbid (principal in Group::"contractors", action == Action::"call", resource)
when { resource.destructive };
