// Anyone may deploy to staging. Any other deployment waits for a lead who is not the caller, and who has touched a key.

@id("deploy")
permit (principal, action == Action::"call", resource == Tool::"ci/deploy");

@id("production-needs-a-lead")
@reason("A lead other than the caller must approve, with a passkey or a security key.")
forbid (principal, action == Action::"call", resource == Tool::"ci/deploy")
unless { context.args has environment && context.args.environment == "staging" }
unless {
  context has approval && context.approval.groups.contains("leads") &&
  context.approval.by != principal && context.approval.presence
};
