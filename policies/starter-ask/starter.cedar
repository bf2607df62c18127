// A request is allowed if some permit applies and no forbid does. If it would be allowed only with `context.confirmed`, the
// gateway holds it and asks the user, through their own client. The built-in guards still apply, so a write also needs a
// gateway that was started with --allow-writes.
//
// A confirmation is the client's word. For a signed yes from someone else, enrol them in approvers.json and write:
//
//   @id("deploys-need-a-lead")
//   forbid (principal, action, resource == Tool::"ci/deploy")
//   unless { context has approval && context.approval.groups.contains("leads") && context.approval.by != principal };

// A tool reads if servers.json says so, or else if its `readOnlyHint` is true. So does a Method that declares it.
@id("reads")
permit (principal, action, resource)
when { resource.effect == "read" };

// A tool of unknown effect is treated as one that writes. If it only reads, say so in servers.json:
//   {"SERVER": {"effects": {"TOOL": "read"}}}
@id("writes-ask")
permit (principal, action, resource)
when { resource.effect != "read" && context.allowWrites && context has confirmed };

// A step cannot wait for a person, so a Method that writes asks once, before it starts.
@id("steps-of-a-confirmed-method")
permit (principal, action == Action::"call", resource)
when { context has method && context.method.effect != "read" };
