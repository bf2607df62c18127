@id("writes-an-hour")
@reason("At most 200 writes are made in an hour.")
forbid (principal, action == Action::"call", resource)
when { resource.effect != "read" && context.history.writes.after > 200 };
